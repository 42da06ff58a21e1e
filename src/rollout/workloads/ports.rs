//! A release that moves the port. The Canary and the target are edited in either order, and each
//! side's Service stays on the port that its own pods show.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::Revisions;
use crate::plan::Plan;
use crate::rollout::context::Context;
use crate::workload::{Ports, Role};

/// One for each kept promotion, and one for a release that failed.
const KEPT_PORTS: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TargetPorts {
    /// The values that `targetPort` has had, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    target_ports: Vec<IntOrString>,
    /// The primary is rewritten from one port to another. Its Service can lead to only one, so it
    /// cannot serve meanwhile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    moves_port: bool,
}

impl TargetPorts {
    pub(super) fn known(&self) -> &[IntOrString] {
        &self.target_ports
    }

    pub(super) fn add_earlier(&mut self, ports: Vec<IntOrString>) {
        self.target_ports.extend(ports);
    }

    pub(super) fn is_moving(&self) -> bool {
        self.moves_port
    }

    pub fn target_port(&self, plan: &Plan, ports: &Ports) -> IntOrString {
        ports.choose(plan, &self.target_ports)
    }

    fn port_of(&self, cx: &Context, role: Role) -> Option<IntOrString> {
        Some(self.target_port(cx.plan, &cx.side(role).found()?.ports))
    }

    pub(super) fn observe(&mut self, plan: &Plan, revisions: &Revisions) {
        let (present, known) = (plan.target_port(), &mut self.target_ports);
        // Until the primary has served, an edit is a correction.
        known.retain(|port| *port != present && revisions.promoted().is_some());
        known.insert(0, present);
        known.truncate(KEPT_PORTS);
    }

    /// Whether pods with these ports listen elsewhere than the primary's.
    pub fn would_move(&self, cx: &Context, ports: &Ports) -> bool {
        self.port_of(cx, Role::Primary)
            .is_some_and(|port| port != self.target_port(cx.plan, ports))
    }

    /// Call this before the primary is given the target's revision.
    pub fn begin_promotion(&mut self, cx: &Context) {
        let target = cx.observed.target.found();
        self.moves_port = target.is_some_and(|target| self.would_move(cx, &target.ports));
    }

    pub fn end_move(&mut self) {
        self.moves_port = false;
    }

    /// Pods that have left the primary's port for one that the Canary does not name are ready, and
    /// would answer no request.
    pub(super) fn canary_listens(&self, cx: &Context) -> Result<(), String> {
        let Some((target, primary)) = cx.observed.target.found().zip(cx.observed.primary.found())
        else {
            return Ok(());
        };
        let [port, primarys] = [target, primary].map(|side| self.target_port(cx.plan, &side.ports));
        let is_declared =
            primary.ports.declared.contains(&primarys) && !target.ports.declared.is_empty();
        if is_declared && !target.ports.has(&port) {
            Err(format!(
                "its pods do not declare port {}; set spec.service.targetPort to theirs",
                shown(&port)
            ))
        } else {
            Ok(())
        }
    }

    /// What status says while the primary's Service is not on the spec's port.
    pub fn note(&self, cx: &Context) -> Option<String> {
        let wanted = cx.plan.target_port();
        let kept = self
            .port_of(cx, Role::Primary)
            .filter(|port| *port != wanted)?;
        let (primary, kept, wanted) = (cx.plan.primary_title(), shown(&kept), shown(&wanted));
        Some(format!(
            "{primary} is reached on port {kept} until it runs a revision that declares port {wanted}."
        ))
    }
}

fn shown(port: &IntOrString) -> String {
    serde_json::json!(port).to_string()
}
