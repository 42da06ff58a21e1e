//! One of the three Services, with all that it keeps of the user's own.

use super::generated::{Generated, read_unclaimed};
use super::{Reader, Subject};
use crate::adoption::attachments;
use crate::adoption::service::{self, Remembered};
use crate::object::{Kind, Object};
use crate::workload::Workload;
use crate::workload::services::{self, Origin, Role};

pub async fn read(
    reader: &mut Reader,
    subject: &Subject<'_>,
    role: Role,
    workload: &Workload,
) -> Generated {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    let live = read_unclaimed(reader, Kind::SERVICE, &role.name(plan), owner).await;
    let apex = users_apex(reader, subject).await;
    let origin = match live.found() {
        _ if role == Role::Apex && apex.is_some() => Origin::Adopted,
        None => Origin::New,
        Some(live) if live.is_made_for(owner) => Origin::Generated,
        Some(_) => Origin::Adopted,
    };
    let port = memory.target_port(plan, &workload.side.ports);
    let object = services::leading_to(&port, plan, role, &workload.into(), origin);
    if let Some(live) = live.found().filter(|it| plan.is_held && it.is_users())
        && let Some(users) = live.object(Kind::SERVICE, &object.name)
    {
        let mut narrowed = service::narrowed(&users, workload);
        service::follow_ports(&mut narrowed, &object, workload);
        let mut service = Generated::amending(narrowed, live.clone());
        service.keeps_old_port = port != plan.target_port();
        return service;
    }
    let mut service = Generated::adopting(reader, object, live);
    match (role, &apex) {
        (_, None) => {}
        (Role::Apex, Some(_)) if service.users().is_some() => {}
        (Role::Apex, Some(apex)) => service::make_again(&mut service.object, apex, workload),
        (Role::Primary | Role::Canary, Some(apex)) => {
            service::share_ports(&mut service.object, apex, plan, workload);
            if service.users().is_none() {
                attachments::share_settings(&mut service.object, apex, plan);
            }
        }
    }
    if let Some(apex) = apex.filter(|_| role == Role::Primary) {
        Remembered::of(&apex).store_on(&mut service.object);
    }
    if let Some(users) = service.users() {
        service::keep(&mut service.object, &users, workload);
    }
    service
}

/// The user's own apex Service as it is, or as it was before it was deleted.
async fn users_apex(reader: &mut Reader, subject: &Subject<'_>) -> Option<Object> {
    let plan = subject.plan;
    let apex = reader.read(Kind::SERVICE, &plan.apex).await;
    if let Some(apex) = apex.found().filter(|apex| apex.is_users()) {
        return apex.object(Kind::SERVICE, &plan.apex);
    }
    let primary = reader.read(Kind::SERVICE, &plan.primary_service()).await;
    Remembered::among(&primary.found()?.plain()?.annotations, &plan.apex)
}
