//! A plan and a traffic split in, route objects out.
//!
//! Each provider is one file with a `Driver`, and is registered in `provider.rs`.

mod apisix;
mod application;
mod contour;
mod cookies;
mod copy;
mod desired;
mod gateway_api;
mod gloo;
mod grpc_status;
mod health;
mod istio;
mod knative;
mod kubernetes;
mod kuma;
mod measured;
mod nginx;
mod provider;
pub(crate) mod recognition;
mod replicas;
mod rules;
mod skipper;
mod smi;
mod support;
mod traefik;

pub use self::cookies::{Cookies, Token};
use self::desired::Desired;
pub use self::desired::{Source, Surroundings};
pub(crate) use self::gateway_api::tell_backends_apart;
pub(crate) use self::gateway_api::{
    LISTENER_SET, gateway_kinds, gateway_of_listeners, own_routes, resolved_parents,
};
use self::health::Inspector;
pub(crate) use self::health::{Environment, Health, Inspection, Neighbour, Parent, Progress};
pub(crate) use self::istio::DESTINATION_RULE;
pub(crate) use self::measured::{Measured, sources, sources_of_primary, tells_sides_by_pod_name};
pub(crate) use self::provider::all_route_kinds;
pub(crate) use self::recognition::{carrier, recognize};
pub(crate) use self::support::{Feature, Router};
use self::support::{Support, other_fields};
use crate::api::ServiceSpec;

use crate::object::{Kind, Object};
pub use crate::plan::provider::Provider;
pub use crate::plan::routing::{MatchId, Routing};
pub use crate::plan::settings::RouterOptions as Options;
use crate::plan::{Plan, SourceField, SpecError};
use crate::query::source;

/// What a routing asks of the cluster.
#[derive(Debug, Default)]
pub struct Rendered {
    /// In the order to write them: the one that carries the weights is last.
    pub objects: Vec<Object>,
    /// Objects that Serin wrote for another routing, and that would now misdirect traffic.
    pub unwanted: Vec<(Kind, String)>,
    /// What is wrong with the user's source object. The rest can then only withdraw the canary's
    /// traffic.
    pub fault: Option<String>,
}

impl Rendered {
    fn of(objects: impl IntoIterator<Item = Object>) -> Self {
        Self {
            objects: objects.into_iter().collect(),
            ..Self::default()
        }
    }

    fn without(kind: Kind, name: String) -> Self {
        Self {
            unwanted: vec![(kind, name)],
            ..Self::default()
        }
    }
}

/// Everything that is particular to one provider.
struct Driver {
    kinds: &'static [Kind],
    /// The field that names an object of the user's to build on, and that object's kind.
    source: Option<(SourceField, Kind)>,
    /// Refuses what the router cannot express, and says what it makes of the rest.
    check: fn(&ServiceSpec) -> Result<Support, SpecError>,
    render: fn(&Desired) -> Rendered,
    inspector: Inspector,
    /// Where Prometheus may have one side's requests, the best place first.
    series: fn(&Plan, &Measured) -> Vec<source::Source>,
}

/// The objects that make the plan's router send requests as `routing` says.
pub fn render(plan: &Plan, routing: Routing, surroundings: &Surroundings) -> Rendered {
    (plan.driver().render)(&Desired {
        plan,
        routing,
        surroundings,
    })
}

/// Whether the apex Service must select the target's pods. Without a route, that is the only way to
/// give them the traffic. And ingress-nginx answers 503 when the apex Service has no pods, before it
/// looks at the canary's weight.
pub fn apex_leads_to_target(plan: &Plan, routing: Routing) -> bool {
    let needs_apex = plan.provider.kinds().is_empty() || plan.provider == Provider::Nginx;
    routing == Routing::Released || routing == Routing::CANARY && needs_apex
}
