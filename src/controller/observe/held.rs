//! Reads a Deployment that is released in place, and shows it and its canary as two sides.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::{Api, DynamicObject, ListParams};
use serde_json::json;

use super::{Reader, Subject, workloads};
use crate::controller::cache::replica_sets::Tracked;
use crate::controller::cache::summary::{Body, Summary};
use crate::digest;
use crate::object::{Kind, primary_name};
use crate::plan::Plan;
use crate::rollout::{Memory, Seen};
use crate::workload::held::{self, Enforcement, Held, ReplicaSet, manifests};
use crate::workload::{ConfigRef, Owner, RevisionId, TEMPLATE_HASH_LABEL, Workload};

/// What reading the sides takes from the Canary's state.
#[derive(Default)]
pub struct Tracking {
    wanted: Option<RevisionId>,
    is_quiet: bool,
    is_shrunk: bool,
    pub sets: Option<Arc<Tracked>>,
}

impl Tracking {
    pub fn follow(&mut self, memory: &Memory) {
        self.wanted = memory.primary_revision().cloned();
        (self.is_quiet, self.is_shrunk) = (memory.is_quiet(), memory.primary_is_short());
    }
}

pub struct Sides {
    pub held: Held,
    pub live: Arc<Summary>,
    pub primary: Workload,
    pub canary: Workload,
}

/// What is around the two Deployments is left out of `held`. [`read`] adds it.
pub async fn sides(reader: &mut Reader, plan: &Plan, owner: &Owner) -> Seen<Sides> {
    let live = match reader.read(Kind::DEPLOYMENT, &plan.target).await {
        Seen::Found(live) => live,
        other => return other.and_then(|_| Seen::Missing),
    };
    let Body::Workload(whole) = &live.body else {
        return Seen::Missing;
    };
    let own = reader
        .read_own(Kind::DEPLOYMENT, &plan.canary_workload(), owner)
        .await;
    let copy = reader
        .read(Kind::DEPLOYMENT, &primary_name(&plan.target))
        .await;
    let copy = copy.and_then(|it| match it.is_made_for(owner) && !it.deleting {
        true => workloads::workload(it),
        false => Seen::Missing,
    });
    let (own, copy) = match (own.and_then(workloads::workload), copy) {
        (Seen::Unknown(why), _) | (_, Seen::Unknown(why)) => return Seen::Unknown(why),
        both => both,
    };
    let mut held = Held {
        deployment: whole.side.clone(),
        revision: held::revision_of(&whole.side.template).id,
        is_marked: whole.is_marked,
        sets: None,
        canary: own.found().map(|it| {
            it.side
                .revision
                .clone()
                .unwrap_or_else(|| String::new().into())
        }),
        enforcement: Err(String::new()),
        selected_hashes: BTreeSet::new(),
        is_apart: false,
        template_config: None,
        running_config: None,
        former_copy: copy.found().map(|it| it.side.desired),
    };
    if reader.held.is_quiet && held.shows_all_in_status(reader.held.wanted.as_ref()) {
        reader.held.sets = None;
    } else {
        match Box::pin(replica_sets(reader, plan, whole, &live.uid)).await {
            Ok(sets) => held.sets = Some(sets),
            Err(why) => return Seen::Unknown(why),
        }
    }
    let wanted = reader.held.wanted.as_ref();
    let mut primary = Workload {
        side: held.primary(wanted, reader.held.is_shrunk),
        ..Workload::clone(whole)
    };
    if let Some(set) = held.running(wanted).and_then(|it| held.set_of(it)) {
        (primary.pod_mark, primary.ports) = (set.template.clone(), set.container_ports.clone());
        primary.configs = set.configs.iter().map(|it| (it.clone(), true)).collect();
    }
    let current = own
        .found()
        .filter(|_| held.canary.as_ref() == Some(&held.revision));
    let canary = Workload {
        side: held.canary(own.found().map(|it| &it.side)),
        selector: manifests::canary_selector(whole.selector.clone(), owner),
        ports: own.found().unwrap_or(whole).ports.clone(),
        pod_mark: current.map(|it| it.pod_mark.clone()).unwrap_or_default(),
        configs: [].into(),
        ..Workload::clone(whole)
    };
    Seen::Found(Sides {
        held,
        live,
        primary,
        canary,
    })
}

async fn replica_sets(
    reader: &mut Reader,
    plan: &Plan,
    whole: &Workload,
    uid: &str,
) -> Result<Vec<ReplicaSet>, String> {
    let (key, shared) = (reader.key(Kind::DEPLOYMENT, &plan.target), &reader.shared);
    let tracked = reader
        .held
        .sets
        .get_or_insert_with(|| shared.watches.replica_sets.track(&key));
    if let Some(sets) = tracked.of(uid) {
        return Ok(sets);
    }
    let api: Api<DynamicObject> = shared.kube.api(Kind::REPLICA_SET, Some(&key.namespace));
    let params = ListParams::default().labels_from(&whole.selector.labels().into_iter().collect());
    let listed = shared
        .kube
        .send("list the ReplicaSets of", &key, api.list(&params))
        .await;
    reader.must_poll |= listed.is_err();
    let listed = listed.map_err(|error| error.to_string())?;
    tracked.listed(&listed.items, listed.metadata.resource_version.as_deref());
    tracked
        .of(uid)
        .ok_or_else(|| format!("the ReplicaSets of {key} are being listed"))
}

pub async fn read(reader: &mut Reader, subject: &Subject<'_>) -> Option<Box<Held>> {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    plan.is_held.then_some(())?;
    let Seen::Found(Sides {
        mut held,
        live,
        primary,
        ..
    }) = sides(reader, plan, owner).await
    else {
        return None;
    };
    held.enforcement = enforcement(reader, plan).await;
    if let Body::Workload(whole) = &live.body {
        held.template_config = config_digest(reader, whole.configs.keys()).await;
    }
    if reader.shared.settings.workloads.tracks_config {
        held.running_config = config_digest(reader, primary.configs.keys()).await;
    }
    let wanted = memory.selection().hash();
    held.is_apart = wanted.is_some();
    held.selected_hashes.extend(wanted.map(String::from));
    let routing = memory.routing();
    for name in [plan.primary_service(), plan.apex.clone()]
        .iter()
        .filter(|_| plan.has_service)
    {
        let service = reader.read(Kind::SERVICE, name).await;
        let selector = service
            .found()
            .and_then(|it| it.plain())
            .map(|it| &it.spec["selector"]);
        let hash = selector.and_then(|it| it[TEMPLATE_HASH_LABEL].as_str());
        let is_shared =
            *name == plan.apex && routing.is_some_and(|it| memory.apex_reaches_canary(plan, it));
        held.is_apart &= hash == wanted || is_shared;
        held.selected_hashes.extend(hash.map(String::from));
    }
    Some(held.into())
}

/// Nothing reports a new policy, so this is asked again while there is none.
pub async fn enforcement(reader: &mut Reader, plan: &Plan) -> Result<Enforcement, String> {
    let (shared, key) = (&reader.shared, reader.key(Kind::DEPLOYMENT, &plan.target));
    let answer = Box::pin(shared.enforcement.last(&shared.kube, &key)).await;
    reader.must_poll |= !matches!(answer, Ok(Enforcement::Mutating | Enforcement::Validating));
    answer.map_err(|error| error.to_string())
}

/// `None` if some cannot be read, or if there is none.
async fn config_digest(
    reader: &mut Reader,
    configs: impl Iterator<Item = &ConfigRef>,
) -> Option<String> {
    let mut checksums = Vec::new();
    for config in configs {
        checksums.push(match reader.read(config.kind(), config.name()).await {
            Seen::Found(summary) => json!(summary.body),
            Seen::Missing => json!(null),
            Seen::Unknown(_) => return None,
        });
    }
    (!checksums.is_empty()).then(|| digest::of_json(&json!(checksums)))
}
