//! `serin tester`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use regex::Regex;
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::server::{self, LogLevel};
use super::{Connection, Exit};
use crate::api::duration::parse_duration;
use crate::messages::SecretData;
use crate::outbound::hooks::Credentials;
use crate::outbound::http::{Allowed, Destinations};
use crate::tester::{self, Options};

#[derive(Args)]
pub struct Tester {
    /// The port to listen on
    #[arg(long, default_value_t = 9090)]
    port: u16,
    /// The address to listen on [default: all]
    #[arg(long, value_name = "IP")]
    listen: Option<IpAddr>,
    /// Stop any task after this long
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    timeout: Duration,
    /// Run any command that a caller sends, if this image has its tools
    #[arg(long)]
    allow_shell: bool,
    /// A mounted Secret whose token or signingKey callers must use
    #[arg(long, value_name = "FOLDER")]
    credentials: Option<PathBuf>,
    /// Refuse a call whose namespace does not match
    #[arg(long, value_name = "REGEX")]
    namespace_regexp: Option<Regex>,
    /// Send only to these addresses, CIDRs, hosts and *.domains [default: all but link-local ones]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    allowed_destinations: Vec<Allowed>,
    /// The most requests a second, over all tasks
    #[arg(long, value_name = "RATE", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    max_rate: u32,
    /// The most tasks at once
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    max_tasks: u32,
    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
}

impl Tester {
    pub async fn run(self, connection: &Connection, ignored: &[String]) -> anyhow::Result<Exit> {
        server::prepare(self.log_level, ignored);
        if self.allow_shell && self.credentials.is_none() {
            warn!("whoever reaches this port can run any command here; set --credentials");
        }
        let options = Options {
            timeout: self.timeout,
            namespaces: self.namespace_regexp,
            allow_shell: self.allow_shell,
            destinations: Destinations(self.allowed_destinations).into(),
            credentials: self
                .credentials
                .as_deref()
                .map(credentials)
                .transpose()?
                .unwrap_or_default(),
            max_rate: self.max_rate,
            max_tasks: self.max_tasks,
        };
        let cluster = connection.client().await;
        let cluster = cluster
            .inspect_err(|error| warn!("load will not stop when its rollout ends: {error:#}"));
        let everywhere = vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
        let addresses = self.listen.map_or(everywhere, |ip| vec![ip]).into_iter();
        let addresses = Vec::from_iter(addresses.map(|ip| SocketAddr::new(ip, self.port)));
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener.with_context(|| {
            format!("cannot serve on port {}; choose another --port", self.port)
        })?;
        let shutdown = server::shutdown()?;
        info!(version = env!("CARGO_PKG_VERSION"), address = %listener.local_addr()?, "started");
        tokio::select! {
            ended = tester::serve(listener, options, cluster.ok()) => ended?,
            () = shutdown => info!("shutting down"),
        }
        Ok(Exit::Success)
    }
}

fn credentials(folder: &Path) -> anyhow::Result<Credentials> {
    let read = || -> std::io::Result<SecretData> {
        let mut secret = SecretData::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            if entry.path().is_file() {
                secret.insert(
                    entry.file_name().to_string_lossy().into(),
                    std::fs::read(entry.path())?,
                );
            }
        }
        Ok(secret)
    };
    let flag = format!("--credentials {}", folder.display());
    let secret = read().with_context(|| format!("cannot read {flag} as a folder"))?;
    Credentials::from_secret(&secret).map_err(|problem| anyhow!("{flag} {problem}"))
}
