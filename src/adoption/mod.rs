//! Putting a Canary on an app that has its own objects: what is kept, what would be lost, and how
//! it is all given back. The controller and the commands both judge by this.

mod app;
pub mod attachments;
mod own_route;
pub mod proposal;
mod record;
pub mod route;
pub mod selectors;
pub mod service;
pub mod workload;

use std::collections::BTreeMap;

pub use self::app::App;
pub use self::own_route::{own_route_fault, users_route};
pub use self::record::{APPLIED_ANNOTATION, give_back, is_adoptable, is_recorded, take_over};
use crate::api::{ACCEPT_LOSS_ANNOTATION, Loss, LossReason};

/// The losses that a Canary with these annotations has not accepted, with the gravest first.
pub fn unaccepted(mut losses: Vec<Loss>, annotations: &BTreeMap<String, String>) -> Vec<Loss> {
    losses.retain(|loss| {
        loss.reason == LossReason::Unusable || !is_accepted(&loss.object, annotations)
    });
    losses.dedup();
    losses.sort_by_key(|loss| {
        (
            !loss.blocks,
            loss.reason != LossReason::Unusable,
            loss.reason == LossReason::LosesPods,
        )
    });
    losses
}

/// `object` is like `Service/shop`.
pub fn is_accepted(object: &str, annotations: &BTreeMap<String, String>) -> bool {
    let list = annotations
        .get(ACCEPT_LOSS_ANNOTATION)
        .map_or("", String::as_str);
    let mut entries = list.split(|c: char| c == ',' || c.is_whitespace());
    entries.any(|entry| entry.eq_ignore_ascii_case(object))
}
