//! Which series have one side's requests.

use super::Provider;
use crate::plan::{CANARY_MARK, PRIMARY_MARK, Plan};
use crate::query::source::Source;
use crate::workload::Role;

/// The names under which proxies and Prometheus know one side.
pub(crate) struct Measured {
    pub role: Role,
    pub workload: String,
    pub service: String,
}

impl Measured {
    pub fn of(plan: &Plan, role: Role) -> Self {
        let (workload, service) = match role {
            Role::Canary => (plan.canary_workload(), plan.canary_service()),

            Role::Primary => (plan.primary_name(), plan.primary_service()),
        };
        Self {
            role,
            workload,
            service,
        }
    }

    /// Stands for what tells this side from the other within one workload.
    pub fn mark(&self) -> &'static str {
        match self.role {
            Role::Canary => CANARY_MARK,
            Role::Primary => PRIMARY_MARK,
        }
    }
}

/// The best first. On a Linkerd mesh they are Linkerd's, whatever routes.
pub(crate) fn sources(plan: &Plan, mesh_provider: &str, side: &Measured) -> Vec<Source> {
    let mut sources = (reporter(plan, mesh_provider).driver().series)(plan, side);
    for source in sources
        .iter_mut()
        .filter(|it| plan.serves_grpc() && !it.has_grpc_status)
    {
        source.unjudged.clone_from(&source.requests);
    }
    sources
}

pub(crate) fn tells_sides_by_pod_name(plan: &Plan, mesh_provider: &str) -> bool {
    use Provider::{Apisix, Kubernetes, Replicas};
    matches!(
        reporter(plan, mesh_provider),
        Apisix | Kubernetes | Replicas
    )
}

fn reporter(plan: &Plan, mesh_provider: &str) -> Provider {
    if mesh_provider.contains("linkerd") {
        Provider::Linkerd
    } else {
        plan.provider
    }
}

/// The primary's series, with or without a canary. While nothing is split, a route of the user's
/// reaches it through the apex Service.
pub(crate) fn sources_of_primary(plan: &Plan, mesh_provider: &str) -> Vec<Source> {
    let side = Measured::of(plan, Role::Primary);
    let own = sources(plan, mesh_provider, &side);
    if plan.own_routes.is_empty() {
        return own;
    }
    let by_apex = Measured {
        service: plan.apex.clone(),
        ..side
    };
    let both = own.into_iter().zip(sources(plan, mesh_provider, &by_apex));
    both.map(|(own, by_apex)| own.or(by_apex)).collect()
}
