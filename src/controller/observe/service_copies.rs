//! The two sides of a Service target, as objects to keep in place.

use super::generated::{Generated, read_unclaimed};
use super::{Reader, Subject};
use crate::controller::cache::summary::Body;
use crate::object::Kind;
use crate::workload::services::Role;
use crate::workload::{Snapshot, service_target};

/// `None` leaves that Service as it is. The apex is the target itself.
pub async fn of(reader: &mut Reader, subject: &Subject<'_>, role: Role) -> Option<Generated> {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    let target = reader.read(Kind::SERVICE, &plan.target).await;
    let target = target.found()?.plain()?;
    let name = role.name(plan);
    let live = read_unclaimed(reader, Kind::SERVICE, &name, owner).await;
    let (revision, spec) = match role {
        Role::Apex => return None,
        Role::Canary => {
            let held = service_target::snapshot(&target.spec);
            let copied = live.found().and_then(|copy| copy.plain()?.revision());
            // A newer revision must not inherit the traffic of the one before.
            if copied.is_some_and(|id| id != held.revision.id) && memory.canary_has_traffic() {
                return None;
            }
            (held.revision.id, held.template.spec().clone())
        }
        Role::Primary => {
            let id = memory.primary_revision()?;
            let name = Snapshot::name(&owner.name, id);
            let stored = reader.read_own(Kind::SNAPSHOT, &name, owner).await;
            let Body::Snapshot { service_spec, .. } = &stored.found()?.body else {
                return None;
            };
            (id.clone(), service_spec.clone()?)
        }
    };
    let metadata = [&target.labels, &target.annotations];
    let object = service_target::copy(name, &revision, &spec, metadata);
    Some(Generated::adopting(reader, object, live))
}
