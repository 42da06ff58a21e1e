//! The target is the canary, and the primary is a copy of it that Serin writes from a snapshot.

use super::{Scaling, Sides};

pub struct CopiedWorkload(pub Scaling);

impl Sides for CopiedWorkload {
    fn scaling(&self) -> Scaling {
        self.0
    }

    fn copies_pods(&self) -> bool {
        true
    }

    fn canary_replicas(&self, wanted: u32) -> u32 {
        match self.0 {
            Scaling::Replicas => wanted.max(1),
            _ => 1,
        }
    }
}
