//! The sides divide one set of numbered pods. The canary has the highest, which run the target's template.

use super::{InPlace, Scaling, Sides};

pub struct Ordinals(pub &'static InPlace);

impl Sides for Ordinals {
    fn scaling(&self) -> Scaling {
        Scaling::Ordinals
    }

    fn in_place(&self) -> Option<&'static InPlace> {
        Some(self.0)
    }

    fn canary_replicas(&self, wanted: u32) -> u32 {
        wanted.max(1)
    }

    /// Kubernetes promotes a revision by itself once it has every pod.
    fn canary_part(&self, all: u32, share: u32) -> Option<u32> {
        Some(share.min(all.saturating_sub(1)))
    }

    fn canary_obstacle(&self, replicas: u32) -> Option<&'static str> {
        (replicas < 2)
            .then_some("the primary keeps its one pod to roll back to; scale it to two replicas")
    }

    fn full_size(&self, primary: Option<u32>, canary: Option<u32>) -> Option<u32> {
        primary
            .into_iter()
            .chain(canary)
            .reduce(u32::saturating_add)
    }

    fn runs_snapshots(&self) -> bool {
        false
    }

    fn undo_obstacle(&self) -> Option<&'static str> {
        Some(
            "A StatefulSet runs no earlier revision without an edit of its template; push that revision instead.",
        )
    }
}
