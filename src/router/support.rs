//! What each router can express, of `spec.service` and of a strategy.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::Provider;
use crate::api::{RouteRef, ServiceSpec};
use crate::json;
use crate::plan::{SpecError, Strategy};

/// The fields of `spec.service` that shape the Services, whatever the router.
const SHARED_FIELDS: &[&str] = &[
    "name",
    "port",
    "ports",
    "portName",
    "targetPort",
    "appProtocol",
    "trafficDistribution",
    "portDiscovery",
    "headless",
    "apex",
    "primary",
    "canary",
    "unmanagedMetadata",
];

/// Something that a strategy can ask of a route. Displays as a verb with its object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Weights,
    /// By `exact` and `regex`.
    HeaderMatch,
    QueryMatch,
    SourceMatch,
    PrefixMatch,
    SuffixMatch,
    WeightedMatch,
    Mirror,
    MirrorWeight,
    Affinity,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Weights => "divide requests by weight",
            Self::HeaderMatch => "route by what a request holds",
            Self::QueryMatch => "match query parameters",
            Self::SourceMatch => "match the caller's labels",
            Self::PrefixMatch => "match a prefix",
            Self::SuffixMatch => "match a suffix",
            Self::WeightedMatch => "divide the matching requests by weight",
            Self::Mirror => "mirror requests",
            Self::MirrorWeight => "mirror only some requests",
            Self::Affinity => "pin clients by cookie",
        })
    }
}

/// What a router makes of a `spec.service`.
pub struct Support {
    /// Names the route in messages, such as "an Istio TCP route".
    pub route: &'static str,
    /// The fields that it reads, beside [`SHARED_FIELDS`].
    pub reads: &'static [&'static str],
    /// Paths below those fields that are set but have no effect.
    pub ignored: Vec<String>,
    pub features: &'static [Feature],
    /// Refuses a strategy that has only those features, and still does not fit into the route.
    pub limits: fn(Provider, &ServiceSpec, &Strategy) -> Result<(), SpecError>,
}

impl Support {
    /// Of a route that holds weights and nothing else.
    pub fn weights_only(route: &'static str) -> Self {
        Self {
            route,
            reads: &[],
            ignored: Vec::new(),
            features: &[Feature::Weights],
            limits: |_, _, _| Ok(()),
        }
    }
}

/// A provider, and what it can do with one `spec.service`.
pub struct Router {
    pub provider: Provider,
    support: Support,
}

impl Router {
    /// Refuses a `spec.service` that the provider cannot route.
    pub fn new(
        provider: Provider,
        service: &ServiceSpec,
        own_routes: &[RouteRef],
    ) -> Result<Self, SpecError> {
        let support = (provider.driver_for(service, own_routes).check)(service)?;
        Ok(Self { provider, support })
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.support.features.contains(&feature)
    }

    /// Refuses the `field` that needs a feature which is missing.
    pub fn require(&self, feature: Feature, field: &str, remedy: &str) -> Result<(), SpecError> {
        if self.has(feature) {
            return Ok(());
        }
        let (provider, route) = (self.provider, self.support.route);
        let problem = format!("{provider} cannot {feature} with {route}; {remedy}");
        Err(SpecError::new(field, problem))
    }

    pub fn check(&self, service: &ServiceSpec, strategy: &Strategy) -> Result<(), SpecError> {
        (self.support.limits)(self.provider, service, strategy)
    }

    /// Names the fields that have no effect.
    pub fn warning(&self, service: &ServiceSpec) -> Option<SpecError> {
        let Support { route, reads, .. } = self.support;
        let mut ignored = other_fields(service, &[SHARED_FIELDS, reads].concat());
        ignored.extend_from_slice(&self.support.ignored);
        ignored.sort();
        ignored.dedup();
        (!ignored.is_empty()).then(|| {
            let fields = ignored.join(", ");
            let problem =
                format!("these fields have no effect on {route} and can be removed: {fields}");
            SpecError::new("spec.service", problem)
        })
    }
}

/// The fields of `object` that are set and not among `known`, by their names in the API.
pub fn other_fields(object: &impl Serialize, known: &[&str]) -> Vec<String> {
    let Ok(Value::Object(fields)) = serde_json::to_value(object) else {
        return Vec::new();
    };
    // A key with an empty value is still a condition: it asks for a header or label to exist.
    let has_keys = |value: &Value| {
        value
            .as_object()
            .is_some_and(|map| map.values().any(|v| !v.is_null()))
    };
    fields
        .into_iter()
        .filter(|(name, value)| {
            !known.contains(&name.as_str()) && (json::is_set(value) || has_keys(value))
        })
        .map(|(name, _)| name)
        .collect()
}
