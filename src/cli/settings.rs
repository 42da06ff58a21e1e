//! The controller's flags that decide what a Canary means.

use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;

use crate::plan::{self, Settings};
use crate::router;
use crate::workload::Conventions;

#[derive(Args, Clone)]
#[command(next_help_heading = "Controller settings")]
pub struct PlanFlags {
    /// The router of Canaries without spec.provider
    #[arg(long, value_name = "NAME", default_value = "istio")]
    mesh_provider: String,
    /// The Prometheus of Canaries without spec.metricsServer
    #[arg(long, value_name = "URL", default_value = "http://prometheus:9090")]
    metrics_server: String,
    /// The limit on a confirm-traffic-increase or confirm-promotion gate that sets none
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = limit)]
    gate_deadline: Duration,
    /// The limit on a confirm-rollout gate that sets none
    #[arg(long, value_name = "DURATION", default_value = "168h", value_parser = limit)]
    start_gate_deadline: Duration,
    /// The limit on a whole rollout of a Canary without spec.rolloutDeadline [default: none]
    #[arg(long, value_name = "DURATION", value_parser = limit)]
    rollout_deadline: Option<Duration>,
    /// Read a gate's timeout as Flagger does: as the limit on one request, not on the whole wait
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    gate_timeout_per_request: bool,
    /// The ingressClassName of Contour's HTTPProxies
    #[arg(long, value_name = "NAME", default_value = "")]
    ingress_class: String,
    /// The prefix of NGINX's annotations
    #[arg(long, value_name = "PREFIX", default_value_t = router::Options::default().annotations_prefix)]
    ingress_annotations_prefix: String,
    /// The labels that may tell a workload's pods from its primary's, in order of preference
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_values_t = Conventions::default().selector_labels)]
    selector_labels: Vec<String>,
    /// The starts of the label keys that the primary and config copies take; * for all
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',')]
    include_label_prefix: Vec<String>,
    /// Start a rollout when a ConfigMap or Secret changes, and give the primary copies
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set, value_parser = BoolishValueParser::new())]
    enable_config_tracking: bool,
    /// Refuse a templateRef, providerRef or upstreamRef to another namespace
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set, value_parser = BoolishValueParser::new())]
    no_cross_namespace_refs: bool,
}

impl From<PlanFlags> for Settings {
    fn from(flags: PlanFlags) -> Self {
        let listed = |entries: Vec<String>| {
            let entries = entries.iter().map(|entry| entry.trim().to_owned());
            entries.filter(|entry| !entry.is_empty()).collect()
        };
        Self {
            workloads: Conventions {
                selector_labels: listed(flags.selector_labels),
                copied_prefixes: listed(flags.include_label_prefix),
                tracks_config: flags.enable_config_tracking,
            },
            no_cross_namespace_refs: flags.no_cross_namespace_refs,
            chat: None,
            event_webhook: None,
            mesh_provider: flags.mesh_provider,
            metrics_server: flags.metrics_server,
            gate_deadline: flags.gate_deadline,
            start_gate_deadline: flags.start_gate_deadline,
            rollout_deadline: flags.rollout_deadline,
            gate_timeout_per_request: flags.gate_timeout_per_request,
            routers: router::Options {
                ingress_class: flags.ingress_class,
                annotations_prefix: flags.ingress_annotations_prefix,
            },
        }
    }
}

pub fn limit(text: &str) -> Result<Duration, String> {
    match plan::parse_duration(text) {
        Ok(Duration::ZERO) => Err("must be longer than zero".into()),
        parsed => parsed,
    }
}
