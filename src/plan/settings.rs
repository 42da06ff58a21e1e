//! The controller's flags that affect a plan.

use std::time::Duration;

use super::Conventions;
use crate::messages::Chat;

/// Controller-wide flags that affect a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The router of a Canary that names none.
    pub mesh_provider: String,
    /// The Prometheus of a Canary that names none.
    pub metrics_server: String,
    /// The limit on a gate that holds live traffic and sets none of its own.
    pub gate_deadline: Duration,
    /// The same for `confirm-rollout`.
    pub start_gate_deadline: Duration,
    /// For a Canary without `spec.rolloutDeadline`.
    pub rollout_deadline: Option<Duration>,
    /// A gate's `timeout` bounds each request only, as in Flagger.
    pub gate_timeout_per_request: bool,
    /// The flags that only one router reads.
    pub routers: RouterOptions,
    /// How workloads are read and copied.
    pub workloads: Conventions,
    /// Whether a Canary may refer only to its own namespace.
    pub no_cross_namespace_refs: bool,
    /// Gets the alerts of Canaries that name no receiver.
    pub chat: Option<Chat>,
    /// Gets the Events of Canaries without an `event` hook.
    pub event_webhook: Option<url::Url>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mesh_provider: "istio".into(),
            metrics_server: "http://prometheus:9090".into(),
            gate_deadline: Duration::from_hours(1),
            start_gate_deadline: Duration::from_hours(168),
            rollout_deadline: None,
            gate_timeout_per_request: false,
            routers: RouterOptions::default(),
            workloads: Conventions::default(),
            no_cross_namespace_refs: false,
            chat: None,
            event_webhook: None,
        }
    }
}

/// Controller-wide flags that only one router reads.
#[derive(Clone, Debug, PartialEq)]
pub struct RouterOptions {
    /// For Contour. Empty for none.
    pub ingress_class: String,
    /// For NGINX.
    pub annotations_prefix: String,
}

impl Default for RouterOptions {
    fn default() -> Self {
        Self {
            ingress_class: String::new(),
            annotations_prefix: "nginx.ingress.kubernetes.io".into(),
        }
    }
}
