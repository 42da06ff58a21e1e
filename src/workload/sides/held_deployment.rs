//! The target is the primary, and holds a new template back. The canary is a Deployment of Serin's.

use super::{HandBack, Scaling, Sides};

pub struct HeldDeployment;

impl Sides for HeldDeployment {
    fn scaling(&self) -> Scaling {
        Scaling::Replicas
    }

    fn canary_replicas(&self, wanted: u32) -> u32 {
        wanted.max(1)
    }

    fn hand_back(&self) -> HandBack {
        HandBack::RestoreTemplate
    }
}
