//! `serin run`.

use std::path::Path;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing::warn;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::connection::{self, client_of};
use super::receivers::Receivers;
use super::settings::PlanFlags;
use super::{Connection, Exit};
use crate::controller::{self, Installation, Options};
use crate::outbound::http::{Allowed, Destinations};
use crate::plan::Settings;

/// A container may start with 1,024, which is fewer than the calls that may run at once.
const OPEN_FILES: u64 = 16_384;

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

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Debug,
    #[value(alias = "")]
    Info,
    #[value(alias = "warning")]
    Warn,
    #[value(aliases = ["fatal", "panic"])]
    Error,
}

impl Run {
    pub async fn run(self, connection: &Connection, ignored: &[String]) -> anyhow::Result<Exit> {
        log_as_json(self.log_level);
        for flag in ignored {
            warn!("--{flag} is a flag of Flagger's that means nothing to Serin; remove it");
        }
        if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
            warn!(%error, "cannot raise the limit on open files");
        }
        let options = Options {
            namespace: connection.chosen_namespace().map(String::from),
            port: self.port,
            settings: Settings {
                chat: self.receivers.chat()?,
                event_webhook: self.receivers.event_webhook()?,
                ..self.plan.clone().into()
            },
        };
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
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
            cluster_name: given(self.cluster_name),
            clock: controller::Clock::default(),
        })
    }
}

fn log_as_json(level: LogLevel) {
    let level = match level {
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    // Only our own lines: those of libraries can hold URLs and bodies with credentials.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let format = tracing_subscriber::fmt::layer().json().flatten_event(true);
    let format = format
        .with_span_list(false)
        .with_target(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(format)
        .with(filter)
        .init();
}
