//! A Deployment that is released in place: its ReplicaSets, what Kubernetes does with them, and the
//! admission policies. `primary` has its pods. `target` has its template, and the canary's pods.

use super::{Cluster, Deployment, Release, Role};
use crate::plan::Plan;
use crate::rollout::{Action, Memory, Observed, Seen};
use crate::router::Routing;
use crate::time::Timestamp;
use crate::workload::held::{Enforcement, Held, ReplicaSet, Step};
use crate::workload::{RevisionId, Side};

/// What a Deployment that is released in place has beside its pods.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldDeployment {
    /// Which admission policy the cluster has.
    pub enforcement: Enforcement,
    /// Whether it has the label that the policies look for.
    pub is_marked: bool,
    /// Its `spec.paused`.
    pub paused: bool,
    /// Its ReplicaSets, oldest first.
    pub sets: Vec<Set>,
    /// The version of the config that both sides read.
    pub config: u32,
    /// The hash that the primary's Services select, if any.
    pub selected_hash: Option<String>,
    sets_made: i64,
}

/// A ReplicaSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Set {
    /// What its pods run.
    pub release: Release,
    /// The pods that it asks for.
    pub replicas: u32,
    /// Whether the Canary controls it.
    pub is_aside: bool,
    number: i64,
}

impl Set {
    /// The `pod-template-hash` of its pods.
    pub fn hash(&self) -> String {
        self.release.template.to_string()
    }
}

impl HeldDeployment {
    fn add(&mut self, release: Release, replicas: u32) {
        self.sets_made += 1;
        let (is_aside, number) = (false, self.sets_made);
        self.sets.push(Set {
            release,
            replicas,
            is_aside,
            number,
        });
    }

    fn controlled(&mut self) -> impl Iterator<Item = &mut Set> {
        self.sets.iter_mut().filter(|set| !set.is_aside)
    }

    /// As the Deployment controller does. A rolling update starts all new pods at once.
    fn sync(&mut self, template: Release, deployment: &Deployment) {
        let desired = deployment.replicas;
        if !self.paused {
            assert!(
                !self
                    .sets
                    .iter()
                    .any(|set| set.is_aside && set.release == template),
                "a second ReplicaSet of one template"
            );
            if self.controlled().all(|set| set.release != template) {
                self.add(template, 0);
            }
            let stops_all = deployment.strategy.stops_all(desired);
            let mut needed = desired.saturating_sub(ready(deployment, template));
            for set in self.controlled() {
                set.replicas = match set.release {
                    release if release == template => desired,
                    _ if stops_all => 0,
                    release => set
                        .replicas
                        .min(needed)
                        .min(deployment.living_pods(release)),
                };
                needed -= if set.release == template {
                    0
                } else {
                    set.replicas
                };
            }
            return;
        }
        let active: u32 = self
            .controlled()
            .map(|set| u32::from(set.replicas > 0))
            .sum();
        if active > 1 {
            // It shares its replicas and its surge out among them, in proportion.
            let all: u32 = self.controlled().map(|set| set.replicas).sum();
            for set in self.controlled().filter(|_| all > 2 * desired) {
                set.replicas = set.replicas * 2 * desired / all;
            }
        } else if let Some(set) = self
            .controlled()
            .max_by_key(|set| (set.replicas > 0, set.release == template, set.number))
        {
            set.replicas = desired;
        }
    }
}

fn ready(deployment: &Deployment, release: Release) -> u32 {
    super::deployment::count(deployment.ready_pods().filter(|pod| pod.release == release))
}

impl Cluster {
    /// Makes the target a Deployment that runs by itself, and that Serin has yet to mark.
    pub(super) fn hold_target(&mut self) {
        let Some(target) = &mut self.target else {
            return;
        };
        let mut primary = target.clone().in_role(Role::Primary);
        primary.sets = Some(Vec::new());
        target.empty();
        target.sets = Some(Vec::new());
        self.primary = Some(primary);
        self.held = Some(HeldDeployment {
            enforcement: Enforcement::Mutating,
            is_marked: false,
            paused: false,
            sets: Vec::new(),
            config: 1,
            selected_hash: None,
            sets_made: 0,
        });
    }

    /// Deletes such a Deployment with its ReplicaSets, and applies its manifest again.
    pub fn recreate_held(&mut self) {
        if let Some((held, primary)) = self.held.as_mut().zip(self.primary.as_mut()) {
            (held.is_marked, held.paused) = (false, false);
            held.sets.clear();
            primary.pods.clear();
            primary.note_write(true);
        }
    }

    /// As `kubectl rollout pause` does.
    pub fn pause_held(&mut self) {
        if let Some((held, primary)) = self
            .held
            .as_mut()
            .zip(self.primary.as_mut())
            .filter(|(held, _)| held.is_marked)
        {
            primary.note_write(!std::mem::replace(&mut held.paused, true));
        }
    }

    /// Whether the policies let a new template in.
    pub fn admits(&self, release: Release) -> bool {
        let is_new = self.target.iter().any(|target| target.release != release);
        let is_refused = |held: &HeldDeployment| {
            held.is_marked && !held.paused && held.enforcement == Enforcement::Validating
        };
        !is_new || !self.held.as_ref().is_some_and(is_refused)
    }

    pub(super) fn push_held(&mut self, release: Release) {
        let is_admitted = self.admits(release);
        if let (Some(held), Some(target), Some(primary)) =
            (&mut self.held, &mut self.target, &mut self.primary)
            && is_admitted
            && target.release != release
        {
            held.paused |= held.is_marked && held.enforcement == Enforcement::Mutating;
            target.release = release;
            primary.note_write(true);
        }
    }

    /// Whether anything changed.
    pub(super) fn settle_held(&mut self) -> bool {
        let (Some(held), Some(target), Some(primary)) =
            (&mut self.held, &mut self.target, &mut self.primary)
        else {
            return false;
        };
        let before = (held.clone(), primary.sets.clone(), target.sets.clone());
        if primary.is_observed() {
            held.sync(target.release, primary);
        }
        primary.sets = Some(
            held.sets
                .iter()
                .map(|set| (set.release, set.replicas))
                .collect(),
        );
        let active = held
            .sets
            .iter()
            .filter(|set| !set.is_aside && set.replicas > 0);
        let running = active
            .map(|set| set.release)
            .next_back()
            .filter(|_| held.paused);
        primary.release = running.unwrap_or(if held.paused {
            primary.release
        } else {
            target.release
        });
        // The canary's own Deployment surges. Its present template is the first.
        let (replicas, present) = (target.replicas, target.canary_release());
        let mut needed = replicas.saturating_sub(present.map_or(0, |it| ready(target, it)));
        for (release, pods) in target.sets.iter_mut().flatten() {
            *pods = if Some(*release) == present {
                replicas
            } else {
                needed.min(*pods)
            };
            needed -= if Some(*release) == present { 0 } else { *pods };
        }
        before != (held.clone(), primary.sets.clone(), target.sets.clone())
    }

    /// The hash that the Services should select, if they do not.
    pub(super) fn due_selection(
        &self,
        memory: &Memory,
        routing: Option<Routing>,
    ) -> Option<super::Write> {
        let hash = memory
            .selection()
            .hash()
            .filter(|_| routing != Some(Routing::Released));
        let is_due = routing.is_some() && self.held.as_ref()?.selected_hash.as_deref() != hash;
        is_due.then(|| super::Write::Selector(hash.map(String::from)))
    }

    /// Puts the two sides of such a Deployment in the place of those that were `observed`.
    pub(super) fn observe_held(&self, memory: &Memory, observed: &mut Observed) {
        let (Some(state), Some(target), Some(primary)) = (&self.held, &self.target, &self.primary)
        else {
            return;
        };
        let Seen::Found(whole) = &observed.primary else {
            observed.target = observed.primary.clone();
            observed.live = Err("cannot read the primary".into());
            return;
        };
        let sets = Vec::from_iter(state.sets.iter().map(|set| self.replica_set(set, primary)));
        let revision = target.release.revision();
        let own = || sets.iter().filter(|set| !set.is_aside);
        let wanted = memory.selection().hash();
        let config = Some(state.config.to_string()).filter(|_| !self.config_is_unreadable);
        let mut held = Held {
            deployment: Side {
                template: revision.template,
                images: target.release.images(),
                ports: self.ports_of(target.release),
                paused: state.paused,
                total: own().map(|set| set.pods).sum(),
                updated: own()
                    .filter(|set| set.revision == revision.id)
                    .map(|set| set.pods)
                    .sum(),
                ..whole.clone()
            },
            revision: revision.id,
            is_marked: state.is_marked,
            sets: None,
            canary: target.canary_release().map(|it| it.revision().id),
            enforcement: Ok(state.enforcement),
            selected_hashes: wanted
                .map(String::from)
                .into_iter()
                .chain(state.selected_hash.clone())
                .collect(),
            is_apart: wanted.is_some() && wanted == state.selected_hash.as_deref(),
            template_config: config.clone(),
            running_config: config,
            former_copy: None,
        };
        let wanted = memory.primary_revision();
        held.sets = Some(sets).filter(|_| !memory.is_quiet() || !held.shows_all_in_status(wanted));
        let running = held.running(wanted);
        let running = state
            .sets
            .iter()
            .find(|set| Some(&set.release.revision().id) == running);
        observed.primary = Seen::Found(Side {
            diagnosis: primary
                .side_of(running.map_or(primary.release, |set| set.release))
                .diagnosis,
            ..held.primary(wanted, memory.primary_is_short())
        });
        let own = target.canary_release().map(|release| Side {
            ports: self.ports_of(release),
            diagnosis: target.side_of(target.release).diagnosis,
            ..target.side_of(release)
        });
        observed.target = Seen::Found(held.canary(own.as_ref()));
        observed.held = Some(held.into());
    }

    fn replica_set(&self, set: &Set, primary: &Deployment) -> ReplicaSet {
        let (revision, side) = (set.release.revision(), primary.side_of(set.release));
        let ready = ready(primary, set.release);
        ReplicaSet {
            name: set.number.to_string(),
            version: format!("{set:?} {ready}"),
            hash: set.hash(),
            revision: revision.id,
            template: revision.template,
            images: side.images,
            ports: self.ports_of(set.release),
            container_ports: Vec::new(),
            configs: Vec::new(),
            created: Timestamp::from_micros(set.number),
            is_aside: set.is_aside,
            replicas: set.replicas,
            pods: side.updated,
            ready,
            available: ready,
        }
    }

    /// Carries out an action that means something else for such a Deployment. Whether it was one.
    pub(super) fn write_held(&mut self, action: &Action) -> bool {
        let stored = |id: &RevisionId| self.snapshots.get(id).map(|(release, _)| *release);
        let (snapshot, is_current) = match action {
            Action::WriteCanary { revision, .. }
            | Action::RestoreTemplate(revision)
            | Action::Hold(Step::Create(revision)) => (stored(revision), true),
            Action::Hold(Step::SetAside(seen) | Step::Return(seen) | Step::Shrink(seen, _)) => {
                let mut sets = self
                    .held
                    .iter()
                    .flat_map(|held| &held.sets)
                    .zip(std::iter::repeat(self.primary.as_ref()));
                (
                    None,
                    sets.any(|(set, primary)| {
                        primary.is_some_and(|it| self.replica_set(set, it) == **seen)
                    }),
                )
            }
            _ => (None, true),
        };
        let (Some(held), Some(target), Some(primary)) =
            (&mut self.held, &mut self.target, &mut self.primary)
        else {
            return false;
        };
        let mut change = |seen: &ReplicaSet, change: &dyn Fn(&mut Set)| {
            let sets = held
                .sets
                .iter_mut()
                .filter(|set| set.number.to_string() == seen.name);
            sets.for_each(change);
        };
        match (action, snapshot) {
            _ if !is_current => {}
            (Action::Hold(Step::SetAside(seen)), _) => change(seen, &|set| set.is_aside = true),
            (Action::Hold(Step::Return(seen)), _) => change(seen, &|set| set.is_aside = false),
            (Action::Hold(Step::Shrink(seen, 0)), _) => {
                held.sets.retain(|set| set.number.to_string() != seen.name)
            }
            (Action::Hold(Step::Shrink(seen, replicas)), _) => {
                change(seen, &|set| set.replicas = *replicas)
            }
            (Action::Hold(Step::Create(_)), Some(release))
                if held.sets.iter().all(|set| set.release != release) =>
            {
                held.add(release, primary.replicas)
            }
            (Action::Hold(Step::Mark { paused, generation }), _) => {
                if generation.is_none_or(|seen| seen == primary.side().generation) {
                    primary.note_write(held.paused != *paused);
                    (held.is_marked, held.paused) = (true, *paused);
                }
            }
            (Action::WriteCanary { replicas, .. }, Some(release)) => {
                let sets = target.sets.get_or_insert_default();
                let kept = sets.extract_if(.., |(other, _)| *other == release).next();
                sets.insert(0, kept.unwrap_or((release, 0)));
                target.scale(*replicas);
                target.note_write(true);
            }
            (Action::DropCanary, _) => target.delete_canary(),
            (Action::RestoreTemplate(_), Some(release)) => {
                primary.note_write(target.release != release);
                target.release = release;
            }
            (Action::DeletePod { uid, .. }, _) => primary.delete_pod(uid),
            (Action::Dismantle, _) => {
                primary.note_write(held.paused);
                (held.is_marked, held.paused, held.selected_hash) = (false, false, None);
                held.sets.iter_mut().for_each(|set| set.is_aside = false);
                target.delete_canary();
                self.canary.has_finalizer = false;
                self.snapshots.clear();
            }
            _ => return false,
        }
        true
    }

    /// The pods of the user's own workload.
    pub(super) fn users_workload(&self, plan: &Plan) -> Option<&Deployment> {
        if plan.is_held {
            self.primary.as_ref()
        } else {
            self.target.as_ref()
        }
    }
}

impl Deployment {
    /// The template of the canary's own Deployment, if that exists beside a held one.
    pub fn canary_release(&self) -> Option<Release> {
        Some(self.sets.as_ref()?.first()?.0)
    }

    /// Deletes that Deployment.
    pub fn delete_canary(&mut self) {
        self.empty();
        self.sets = Some(Vec::new());
    }
}
