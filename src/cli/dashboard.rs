//! `serin dashboard`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::Args;
use openidconnect::IssuerUrl;
use tokio::net::TcpListener;
use tracing::{info, warn};
use url::Url;

use super::connection::{client_of, namespace};
use super::output::print;
use super::server::{self, LogLevel};
use super::{Connection, Exit, complain};
use crate::object::Kind;
use crate::remote::{Objects, Permission};
use crate::time::Timestamp;
use crate::web::{self, Access, Agent, Demo, Local, Oidc, OidcSettings, Options, Shared, Source};

#[derive(Args)]
pub struct Dashboard {
    /// The port to listen on; 0 takes any free one
    #[arg(long, default_value_t = 8686)]
    port: u16,
    /// Offer no commands, and refuse any that are sent
    #[arg(long)]
    read_only: bool,
    /// Show a dozen made-up Canaries, with no cluster
    #[arg(long, conflicts_with = "sign_in")]
    demo: bool,
    /// The name that the pages give the cluster [default: the kubeconfig's context]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The least severe lines to log [default: info with --sign-in, and otherwise error]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LogLevel>,
    #[command(flatten)]
    sharing: Sharing,
}

#[derive(Args)]
#[command(next_help_heading = "Serving other people")]
struct Sharing {
    /// Listen on every address, and have each visitor sign in with their own credentials
    #[arg(long)]
    sign_in: bool,
    /// Let anyone who reaches the port look at every Canary without signing in
    #[arg(long, requires = "sign_in")]
    allow_anonymous: bool,
    /// Show only these namespaces [default: the one of -n, or all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "sign_in", value_parser = namespace)]
    namespaces: Vec<String>,
    /// The address at which browsers reach the dashboard, such as https://serin.example.com
    #[arg(long, value_name = "URL", requires = "sign_in", value_parser = site)]
    url: Option<Url>,
    /// An OpenID Connect provider that the API server trusts
    #[arg(long, value_name = "URL", requires_all = ["url", "oidc_client_id"], value_parser = issuer)]
    oidc_issuer: Option<IssuerUrl>,
    /// The client ID, which the API server must accept as an audience
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// The client's secret, unless it is a public client
    #[arg(
        long,
        value_name = "SECRET",
        env = "SERIN_OIDC_CLIENT_SECRET",
        hide_env_values = true
    )]
    oidc_client_secret: Option<String>,
    /// The scopes to ask for beside openid. They must bring the claims that the API server reads
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "email,profile"
    )]
    oidc_scopes: Vec<String>,
    /// A further parameter for the provider's sign-in page, such as access_type=offline. May be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "oidc_issuer", value_parser = parameter)]
    oidc_parameter: Vec<(String, String)>,
    /// Send the API server the access token in place of the ID token, as AKS needs
    #[arg(long, requires = "oidc_issuer")]
    oidc_send_access_token: bool,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, =, and a value")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn site(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("give a URL that begins with https://")?;
    match url.path() {
        "/" => Ok(url),
        _ => Err("the dashboard cannot be served below a path; give it a host name of its own"),
    }
}

fn issuer(text: &str) -> Result<IssuerUrl, &'static str> {
    let issuer = IssuerUrl::new(text.trim().into())
        .ok()
        .filter(|issuer| issuer.url().scheme() == "https");
    issuer.ok_or("give the issuer's https:// URL, exactly as the API server has it")
}

impl Dashboard {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let is_shared = self.sharing.sign_in;
        let usual_level = if is_shared {
            LogLevel::Info
        } else {
            LogLevel::Error
        };
        server::prepare(self.log_level.unwrap_or(usual_level), &[]);
        let addresses: &[IpAddr] = if is_shared {
            &[Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()]
        } else {
            &[Ipv4Addr::LOCALHOST.into()]
        };
        let addresses: Vec<_> = addresses
            .iter()
            .map(|ip| SocketAddr::new(*ip, self.port))
            .collect();
        let listener = TcpListener::bind(&addresses[..]).await;
        let listener = listener.with_context(|| {
            format!("cannot serve on port {}; choose another --port", self.port)
        })?;
        let port = listener.local_addr()?.port();

        let (source, access) = if is_shared {
            self.sharing.open(connection).await?
        } else if self.demo {
            let demo = Arc::new(Demo::new(Timestamp::now())?);
            let local = Local::new(Agent::in_demo(Arc::clone(&demo)), port);
            (Source::Demo(demo), Access::Local(local))
        } else {
            open_locally(connection, port).await?
        };
        let shutdown = server::shutdown()?;
        if let Access::Local(local) = &access {
            let url = local.url_with_token();
            print(&format!(
                "The dashboard is at {url}\nPress Ctrl-C to stop it.\n"
            ))?;
        }
        info!(version = env!("CARGO_PKG_VERSION"), port, "started");
        let options = Options {
            source,
            access,
            is_read_only: self.read_only,
            cluster_name: self.cluster_name.or_else(|| {
                if self.demo {
                    Some("demo".into())
                } else {
                    connection.context_name()
                }
            }),
        };
        tokio::select! {
            ended = web::serve(listener, options) => ended?,
            () = shutdown => info!("shutting down"),
        }
        Ok(Exit::Success)
    }
}

/// Watches all namespaces if the user may, and otherwise the context's.
async fn open_locally(connection: &Connection, port: u16) -> anyhow::Result<(Source, Access)> {
    let client = connection.client().await?;
    let agent = Agent::of(client.clone(), Arc::default()).await?;
    let may_watch = |namespace: Option<&str>| {
        agent.may(Permission {
            verb: "watch",
            kind: Kind::CANARY,
            namespace: namespace.map(String::from),
            name: None,
        })
    };
    let is_chosen = connection.chosen_namespace().is_some();
    let namespace = (is_chosen || !may_watch(None).await?).then(|| client.default_namespace());
    if let Some(namespace) = namespace {
        let user = &agent.user;
        ensure!(
            may_watch(Some(namespace)).await?,
            "{user} may not watch Canaries in namespace {namespace}; choose another with -n"
        );
        if !is_chosen {
            complain(&format!(
                "{user} may not watch all namespaces, so only {namespace} is shown"
            ));
        }
    }
    let canaries = Objects::new(client.clone(), Kind::CANARY, namespace);
    Ok((
        Source::Cluster(vec![canaries]),
        Access::Local(Local::new(agent, port)),
    ))
}

impl Sharing {
    async fn open(self, connection: &Connection) -> anyhow::Result<(Source, Access)> {
        if self.url.as_ref().is_some_and(|url| url.scheme() == "http") {
            warn!(
                "--url is not https, so visitors' tokens and cookies cross the network unencrypted"
            );
        }
        let oidc = match (self.oidc_issuer, self.oidc_client_id, self.url) {
            (Some(issuer), Some(client_id), Some(dashboard)) => Some(Oidc::new(OidcSettings {
                issuer,
                client_id,
                // A Secret that was made from a file usually ends with a line break.
                client_secret: self.oidc_client_secret.map(|secret| secret.trim().into()),
                scopes: self.oidc_scopes,
                parameters: self.oidc_parameter.into_iter().collect(),
                sends_access_token: self.oidc_send_access_token,
                dashboard,
            })?),
            _ => None,
        };
        let config = connection.config().await?;
        let client = client_of(config.clone())?;
        let chosen = self
            .namespaces
            .iter()
            .map(String::as_str)
            .chain(connection.chosen_namespace());
        let chosen = BTreeSet::from_iter(chosen.filter(|name| !name.is_empty()).map(Some));
        let scopes = if chosen.is_empty() {
            [None].into()
        } else {
            chosen
        };
        let canaries = scopes
            .into_iter()
            .map(|scope| Objects::new(client.clone(), Kind::CANARY, scope))
            .collect();
        let shared = Shared::new(config, oidc, self.allow_anonymous);
        Ok((Source::Cluster(canaries), Access::Shared(shared.into())))
    }
}
