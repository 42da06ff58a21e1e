//! The ports that pods listen on, and the three Services that lead to them.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Cluster, Deployment, Release};
use crate::plan::{Plan, Routing};
use crate::rollout::Memory;
use crate::workload::Ports;

/// Where the three Services lead.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Services {
    /// The port of the primary's pods that its Service uses.
    pub primary_port: Option<IntOrString>,
    /// The same for the canary.
    pub canary_port: Option<IntOrString>,
    /// Whether the apex Service selects the target's pods.
    pub apex_leads_to_target: bool,
}

impl Cluster {
    pub(super) fn ports_of(&self, release: Release) -> Ports {
        let port = self.ports.get(&release.template).copied();
        Ports {
            declared: Vec::from_iter(port.map(IntOrString::Int)),
            probed: Vec::new(),
            probes: Default::default(),
        }
    }

    /// What the Services should be, if they are not. Without [`Self::ports`] they are not played.
    pub(super) fn due_services(
        &self,
        plan: &Plan,
        memory: &Memory,
        routing: Option<Routing>,
    ) -> Option<Services> {
        if self.ports.is_empty() {
            return None;
        }
        let port = |side: &Option<Deployment>| {
            Some(memory.target_port(plan, &self.ports_of(side.as_ref()?.release)))
        };
        let wanted = Services {
            primary_port: port(&self.primary),
            canary_port: port(&self.target),
            apex_leads_to_target: routing
                .is_none_or(|routing| memory.apex_leads_to_target(plan, routing)),
        };
        (wanted != self.services).then_some(wanted)
    }
}
