//! The driver of each provider.

use super::{
    Driver, Kind, Provider, apisix, contour, gateway_api, gloo, istio, knative, kubernetes, kuma,
    nginx, replicas, skipper, smi, traefik,
};
use crate::api::{RouteKind, RouteRef, ServiceSpec};
use crate::plan::{Plan, SourceField};

/// Beside those that a provider's name alone selects.
const VARIANTS: [&Driver; 2] = [&gateway_api::GRPC, &gateway_api::OWN_ROUTES];

pub(super) fn all_drivers() -> impl Iterator<Item = &'static Driver> {
    Provider::ALL
        .iter()
        .map(|provider| provider.driver())
        .chain(VARIANTS)
}

/// Every kind that some route is made of.
pub fn all_route_kinds() -> impl Iterator<Item = Kind> {
    all_drivers().flat_map(|driver| driver.kinds).copied()
}

impl Plan {
    pub(super) fn driver(&self) -> &'static Driver {
        self.provider.driver_for(&self.service, &self.own_routes)
    }

    /// The kinds that its route is made of.
    pub(crate) fn route_kinds(&self) -> &'static [Kind] {
        self.driver().kinds
    }
}

impl Provider {
    pub(crate) fn is_gateway_api(self) -> bool {
        matches!(self, Self::GatewayApiV1 | Self::GatewayApiV1beta1)
    }

    pub(super) fn driver_for(
        self,
        service: &ServiceSpec,
        own_routes: &[RouteRef],
    ) -> &'static Driver {
        match service.route_kind {
            _ if !own_routes.is_empty() => &gateway_api::OWN_ROUTES,
            Some(RouteKind::Grpc) if self.is_gateway_api() => &gateway_api::GRPC,
            _ => self.driver(),
        }
    }

    pub(super) fn driver(self) -> &'static Driver {
        match self {
            Self::Apisix => &apisix::DRIVER,
            Self::Contour => &contour::DRIVER,
            Self::GatewayApiV1 => &gateway_api::V1,
            Self::GatewayApiV1beta1 => &gateway_api::V1BETA1,
            Self::Gloo => &gloo::DRIVER,
            Self::Istio => &istio::DRIVER,
            Self::Knative => &knative::DRIVER,
            Self::Kubernetes => &kubernetes::DRIVER,
            Self::Kuma => &kuma::DRIVER,
            Self::Linkerd => &smi::LINKERD,
            Self::Nginx => &nginx::DRIVER,
            Self::Osm => &smi::OSM,
            Self::Replicas => &replicas::DRIVER,
            Self::Skipper => &skipper::DRIVER,
            Self::SmiV1alpha1 => &smi::V1ALPHA1,
            Self::SmiV1alpha2 => &smi::V1ALPHA2,
            Self::SmiV1alpha3 => &smi::V1ALPHA3,
            Self::Traefik => &traefik::DRIVER,
        }
    }

    /// `--mesh-provider` may go on to name Gloo's namespace, or the mesh behind SMI.
    pub(crate) fn qualified(name: &str) -> Option<(Self, Option<&str>)> {
        if let Some(provider) = Self::named(name) {
            return Some((provider, None));
        }
        let (name, qualifier) = name.rsplit_once(':')?;
        let takes_one = name == "gloo" || name.starts_with("smi:");
        Some((Self::named(name).filter(|_| takes_one)?, Some(qualifier)))
    }

    /// Every kind that this provider writes.
    pub fn kinds(self) -> &'static [Kind] {
        self.driver().kinds
    }

    pub(crate) fn source(self) -> Option<(SourceField, Kind)> {
        self.driver().source
    }

    /// Why a name is none of [`Self::ALL`].
    pub(crate) fn why_not(name: &str) -> &'static str {
        match name {
            "appmesh" | "appmesh:v1beta2" => {
                "is not supported: AWS ended App Mesh on 30 September 2026"
            }

            _ => "is not a known provider",
        }
    }
}
