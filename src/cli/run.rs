//! `serin run`.

use std::path::Path;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};

use super::connection::{self, client_of};
use super::receivers::Receivers;
use super::server::{self, LogLevel};
use super::settings::PlanFlags;
use super::{Connection, Exit};
use crate::api::Cloud;
use crate::controller::{self, DashboardUrl, Installation, Options};
use crate::outbound::http::{Allowed, Destinations};
use crate::plan::Settings;

#[derive(Args)]
pub struct Run {
    /// The port of /healthz, /readyz and /metrics
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// The cluster's name in alerts
    #[arg(
        long,
        value_name = "NAME",
        default_value = "",
        hide_default_value = true
    )]
    cluster_name: String,
    /// Where people reach `serin dashboard`. Each alert then links to its Canary's page
    #[arg(long, value_name = "URL")]
    dashboard_url: Option<DashboardUrl>,
    /// Keep the last lines of a crashed container's log in the rollout's record
    #[arg(long)]
    record_crash_logs: bool,
    /// Let analysis.guard.logs read the logs of a Canary's pods during a rollout
    #[arg(long)]
    read_logs: bool,
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    enable_leader_election: bool,
    /// The namespace of that Lease [default: --namespace, or else the pod's]
    #[arg(long, value_name = "NAME", value_parser = connection::namespace)]
    leader_election_namespace: Option<String>,
    /// Manage only the Canaries in these namespaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = connection::namespace)]
    namespaces: Vec<String>,
    /// Manage only the Canaries with these labels, such as shard=a
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Call only these addresses, CIDRs, hosts and *.domains [default: all but link-local ones]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    allowed_destinations: Vec<Allowed>,
    /// Let MetricTemplates without a key use the controller's own identity in these clouds: aws, google
    #[arg(long, value_name = "CLOUDS", value_delimiter = ',', value_parser = |text: &str| text.parse::<Cloud>().map_err(|_| "write aws or google"))]
    cloud_identity: Vec<Cloud>,
    /// The API server's URL, in place of the kubeconfig's
    #[arg(
        long,
        value_name = "URL",
        default_value = "",
        hide_default_value = true
    )]
    master: String,
    /// The kubeconfig of the cluster that has the routes, if that is another
    #[arg(
        long,
        value_name = "FILE",
        default_value = "",
        hide_default_value = true
    )]
    kubeconfig_service_mesh: String,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    receivers: Receivers,
}

impl Run {
    pub async fn run(self, connection: &Connection, ignored: &[String]) -> anyhow::Result<Exit> {
        server::prepare(self.log_level, ignored);
        let options = Options {
            namespace: connection.chosen_namespace().map(String::from),
            port: self.port,
            settings: Settings {
                chat: self.receivers.chat()?,
                event_webhook: self.receivers.event_webhook()?,
                ..self.plan.clone().into()
            },
        };
        let shutdown = server::shutdown()?;
        let mut config = connection.config().await?;
        if !self.master.is_empty() {
            let url = self.master.parse();
            config.cluster_url = url.map_err(|_| anyhow::anyhow!("--master must be a URL"))?;
        }
        let installation = self.installation(&config).await?;
        controller::run_in(installation, client_of(config)?, options, shutdown).await?;
        Ok(Exit::Success)
    }

    async fn installation(self, config: &kube::Config) -> anyhow::Result<Installation> {
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let mut mesh = None;
        if let Some(path) = given(self.kubeconfig_service_mesh) {
            let config = connection::from_file("--kubeconfig-service-mesh", Path::new(&path), None);
            mesh = Some(client_of(config.await?)?);
        }
        let mut anonymous = config.clone();
        anonymous.auth_info = Default::default();
        let lease = self.leader_election_namespace.and_then(given);
        let lease = lease.unwrap_or_else(|| config.default_namespace.clone());
        Ok(Installation {
            namespaces: self.namespaces.into_iter().filter_map(given).collect(),
            selector: self.selector.and_then(given),
            lease_namespace: self.enable_leader_election.then_some(lease),
            mesh,
            anonymous: Some(client_of(anonymous)?),
            destinations: Destinations(self.allowed_destinations),
            cloud_identities: self.cloud_identity,
            cluster_name: given(self.cluster_name),
            dashboard: self.dashboard_url,
            records_crash_logs: self.record_crash_logs,
            reads_logs: self.read_logs,
            clock: controller::Clock::default(),
        })
    }
}
