//! Reads what a decision needs, through the cache. Nothing in this folder writes.

pub mod endpoints;
pub mod environment;
pub mod generated;
pub mod held;
pub mod in_place;
pub mod network;
mod pod_lists;
mod policies;
mod quoting;
mod reader;
mod recent;
pub mod route_objects;
mod service_copies;
mod service_objects;
mod survey;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::reader::Reader;
pub use self::workloads::workload;
use super::cache::summary::{Body, CanaryBody, Summary};
use crate::object::{Kind, canary_name, primary_name};
use crate::plan::Plan;
use crate::rollout::{Live, Memory, Observed, Seen, StoredSnapshot};
use crate::workload::autoscaler::Range;
use crate::workload::config::Checksums;
use crate::workload::{Owner, RestorePoint, Revision, RevisionId, Snapshot, Workload};

/// The Canary that a reconcile is about.
pub struct Subject<'a> {
    pub canary: &'a Summary,
    pub body: &'a CanaryBody,
    pub plan: &'a Plan,
    pub owner: &'a Owner,
    pub memory: &'a Memory,
}

impl Subject<'_> {
    /// A Flagger that still runs answers a mark of Serin's on its route by writing all of it again,
    /// with the weight 0. It shows itself on the Services first.
    pub fn spares_route(&self, reader: &Reader) -> bool {
        let now = reader.shared.clock.now();
        self.memory.is_newly_inherited(self.plan.interval, now)
            && self.memory.canary_has_traffic()
            && !self.canary.deleting
    }

    /// Those of each earlier `spec.service.name`.
    pub fn former_services(&self) -> impl Iterator<Item = String> + use<> {
        let apexes = self.memory.former_apexes(self.plan).into_iter();
        apexes.flat_map(|apex| [canary_name(&apex), primary_name(&apex), apex])
    }
}

pub async fn observe(
    reader: &mut Reader,
    subject: &Subject<'_>,
    write_error: Option<String>,
) -> Observed {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    reader.deadline = memory.status().next_deadline();
    let stored_target = reader.read(plan.target_kind.into(), &plan.target).await;
    // An uninstall in the foreground keeps the target for as long as its pods take to end.
    let is_uninstalled =
        subject.canary.deleting && stored_target.found().is_some_and(|it| it.deleting);
    let target = if is_uninstalled {
        Seen::Missing
    } else {
        reader.target(plan, owner).await
    };
    let live = match target.require(plan.target_kind, &plan.target) {
        Ok(target) => live(reader, target).await,
        Err(why) => Err(why),
    };
    let scaler = match &plan.autoscaler {
        Some(source) => reader
            .read(source.kind.into(), &source.name)
            .await
            .and_then(|scaler| {
                let range = scaler
                    .plain()
                    .map(|body| Range::of(source.kind, &body.spec));
                range.map_or(Seen::Missing, Seen::Found)
            }),
        None => Seen::Missing,
    };
    let former_scaler = match memory.former_scaler(plan) {
        Some((kind, name)) => reader.read(kind.into(), name).await,
        None => Seen::Missing,
    };
    let mut snapshots = BTreeMap::new();
    for revision in memory.snapshots() {
        let is_primarys = memory.primary_revision() == Some(revision);
        snapshots.insert(
            revision.clone(),
            snapshot(reader, owner, revision, live.as_ref().ok(), is_primarys).await,
        );
    }
    let primary = reader.primary(plan, owner).await;
    let users = if plan.is_held { &primary } else { &target };
    let target_pods = match users.found().filter(|_| memory.needs_target_pods()) {
        Some(users) => Some(pod_lists::ages(reader, plan, users).await),
        None => None,
    };
    let (route, route_status) = Box::pin(network::route(reader, subject)).await;
    let survey = Box::pin(survey::survey(reader, subject, target.found())).await;
    let misplaced_pod = match plan.sides().in_place() {
        Some(driver) => in_place::sides(reader, plan, driver)
            .await
            .found()
            .and_then(|sides| sides.misplaced.clone()),
        None => None,
    };
    let (policies, place) = Box::pin(policies::read(reader, subject)).await;
    Observed {
        survey,
        policies,
        place,
        misplaced_pod,
        held: Box::pin(held::read(reader, subject)).await,
        sides_note: stored_target.found().and_then(|it| in_place::note_on(it)),
        target_is_older: stored_target
            .found()
            .is_some_and(|it| it.created < subject.canary.created),
        generation: subject.canary.generation,
        deleting: subject.canary.deleting,
        has_finalizer: subject.body.has_finalizer(),
        requests: subject.body.requests(),
        target: reader.side(plan, &plan.canary_workload(), target).await,
        primary: reader.side(plan, &plan.primary_name(), primary).await,
        target_pods,
        live,
        route,
        route_status,
        sole_rules: route_objects::sole_rules(reader, plan).await,
        scaler,
        has_former_scaler: match former_scaler {
            Seen::Found(scaler) => scaler.is_made_for(owner),
            Seen::Missing => false,
            Seen::Unknown(_) => true,
        },
        snapshots,
        restore_point: RestorePoint::among(&subject.body.annotations),
        restore_point_of_primary: restore_point_of_primary(reader, subject).await,
        write_error,
    }
}

/// A deleted Canary leaves it on the primary. A backup has it on the primary's Service.
async fn restore_point_of_primary(
    reader: &mut Reader,
    subject: &Subject<'_>,
) -> Option<RestorePoint> {
    let &Subject { plan, owner, .. } = subject;
    let primary = (plan.target_kind.into(), plan.primary_name());
    let service = (Kind::SERVICE, plan.primary_service());
    let places = plan
        .sides()
        .copies_pods()
        .then_some(primary)
        .into_iter()
        .chain(plan.has_service.then_some(service));
    // What has only an earlier Canary and target of these names as owners is about to be collected.
    let is_present =
        |uid: &String| *uid == owner.uid || owner.target.iter().any(|target| target.uid == *uid);
    let stays =
        |it: &&Arc<Summary>| it.owner_uids.is_empty() || it.owner_uids.iter().any(is_present);
    for (kind, name) in places {
        let seen = reader.read_own(kind, &name, owner).await;
        let point = seen.found().filter(stays).and_then(|it| it.restore_point());
        if point.is_some() {
            return point;
        }
    }
    None
}

async fn live(reader: &mut Reader, target: &Workload) -> Result<Live, String> {
    let (mut checksums, mut missing_config) = (Checksums::new(), None);
    for (config, is_needed) in &target.configs {
        match reader.read(config.kind(), config.name()).await {
            Seen::Found(summary) => {
                if let Body::Config(Some(checksum)) = &summary.body {
                    checksums.insert(config.clone(), checksum.clone());
                }
            }
            Seen::Missing if *is_needed => missing_config = Some(config.clone()),
            Seen::Missing => {}
            Seen::Unknown(why) => return Err(why),
        }
    }
    Ok(Live {
        revision: Revision::new(target.side.template.clone(), checksums),
        images: target.side.images.clone(),
        missing_config,
    })
}

/// The target may no longer use all of these.
async fn live_configs(reader: &mut Reader, revision: &Revision) -> Option<Checksums> {
    let mut checksums = Checksums::new();
    for config in revision.configs.keys() {
        match reader.read(config.kind(), config.name()).await {
            Seen::Found(summary) => {
                if let Body::Config(Some(checksum)) = &summary.body {
                    checksums.insert(config.clone(), checksum.clone());
                }
            }
            Seen::Missing => {}
            Seen::Unknown(_) => return None,
        }
    }
    Some(checksums)
}

async fn snapshot(
    reader: &mut Reader,
    owner: &Owner,
    id: &RevisionId,
    live: Option<&Live>,
    is_primarys: bool,
) -> Seen<StoredSnapshot> {
    let stored = match reader
        .read_own(Kind::SNAPSHOT, &Snapshot::name(&owner.name, id), owner)
        .await
    {
        Seen::Found(stored) => stored,
        Seen::Missing => return Seen::Missing,
        Seen::Unknown(why) => return Seen::Unknown(why),
    };
    let Body::Snapshot {
        revision,
        images,
        ports,
        spec_fingerprint,
        inherited,
        ..
    } = &stored.body
    else {
        return Seen::Missing;
    };
    let live_configs = if is_primarys {
        live_configs(reader, revision).await
    } else {
        None
    };
    let (mut complete, mut mendable) = (true, false);
    let copies = (!inherited).then(|| Snapshot::copies(&owner.name, revision));
    for (config, name) in copies.into_iter().flatten() {
        let copy = reader.read(config.kind(), &name).await;
        let is_there = copy
            .found()
            .is_some_and(|copy| copy.owner_uids.contains(&stored.uid));
        let source = live.and_then(|live| live.revision.configs.get(&config));
        complete &= is_there;
        mendable |=
            !is_there && (copy.found().is_some() || source == revision.configs.get(&config));
    }
    Seen::Found(StoredSnapshot {
        revision: revision.clone(),
        images: images.clone(),
        ports: ports.clone(),
        complete,
        mendable,
        live_configs,
        spec_fingerprint: spec_fingerprint.clone(),
    })
}
