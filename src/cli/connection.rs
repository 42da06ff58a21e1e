//! Reaching the cluster, with kubectl's flags.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, anyhow};
use clap::Args;
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::remote::Remote;
pub(super) use crate::text::is_name;
use crate::text::with_causes;
use crate::view::Invocation;

#[derive(Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The namespace [default: the context's; for run and dashboard, all]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig to use. Without it: $KUBECONFIG, ~/.kube/config, or the pod's service account
    #[arg(long, global = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    kubeconfig: Option<OsString>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
}

impl Connection {
    pub fn chosen_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        client_of(self.config().await?)
    }

    /// The Canary of this name in the chosen namespace.
    pub async fn canary(&self, name: &str) -> anyhow::Result<Remote> {
        let client = self.client().await?;
        let namespace = client.default_namespace().to_owned();
        Ok(Remote::new(client, &namespace, name))
    }

    /// Its default namespace is the chosen one, or else the context's.
    pub async fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.stored_config().await?;
        if let Some(namespace) = self.chosen_namespace() {
            config.default_namespace = namespace.into();
        }
        if let Some(user) = &self.impersonate {
            config.auth_info.impersonate = Some(user.clone());
        }
        Ok(with_user_agent(config))
    }

    async fn stored_config(&self) -> anyhow::Result<Config> {
        let options = in_context(self.context.clone());
        let file = self.kubeconfig.as_ref().filter(|path| !path.is_empty());
        match (file, &self.context) {
            (Some(path), context) => {
                from_file("--kubeconfig", path.as_ref(), context.clone()).await
            }
            (None, Some(context)) => Config::from_kubeconfig(&options)
                .await
                .map_err(flat)
                .with_context(|| format!("cannot use --context {context}")),
            (None, None) => Config::infer().await.map_err(|error| {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                let cause = cause.unwrap_or_default();
                anyhow!("no cluster is configured ({cause}); set KUBECONFIG or --kubeconfig")
            }),
        }
    }

    /// `None` in a pod, which has no kubeconfig.
    pub fn context_name(&self) -> Option<String> {
        let file = match self.kubeconfig.as_ref().filter(|path| !path.is_empty()) {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        self.context.clone().or(file.ok()?.current_context)
    }

    /// So that a suggested command goes to the same cluster as this one.
    pub fn invocation(&self) -> Invocation {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [
            ("--context", self.context.as_deref()),
            ("--kubeconfig", kubeconfig.as_deref()),
            ("--as", self.impersonate.as_deref()),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value?)));
        Invocation::new(super::program(), given)
    }
}

pub fn client_of(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).map_err(|error| {
        anyhow!(
            "cannot set up the Kubernetes client: {}",
            with_causes(&error)
        )
    })
}

pub async fn from_file(flag: &str, path: &Path, context: Option<String>) -> anyhow::Result<Config> {
    let problem = || format!("cannot use {flag} {}", path.display());
    let file = Kubeconfig::read_from(path)
        .map_err(flat)
        .with_context(problem)?;
    let config = Config::from_custom_kubeconfig(file, &in_context(context)).await;
    config
        .map(with_user_agent)
        .map_err(flat)
        .with_context(problem)
}

/// So that the API server's audit log can name the program.
fn with_user_agent(mut config: Config) -> Config {
    let agent = HeaderValue::from_static(concat!("serin/", env!("CARGO_PKG_VERSION")));
    config.headers.retain(|(name, _)| name != USER_AGENT);
    config.headers.push((USER_AGENT, agent));
    config
}

fn in_context(context: Option<String>) -> KubeConfigOptions {
    KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    }
}

/// These errors quote their causes, which a chain would repeat.
fn flat(error: KubeconfigError) -> anyhow::Error {
    anyhow!(with_causes(&error))
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || is_name(text) {
        Ok(text.into())
    } else {
        Err("a namespace has only lower-case letters, digits and '-'")
    }
}

/// Takes `shop`, and `canary/shop` as `kubectl get -o name` prints it.
pub fn canary_name(text: &str) -> Result<String, &'static str> {
    let name = match text.split_once('/') {
        Some(("canary" | "canaries" | "canary.flagger.app" | "canaries.flagger.app", name)) => name,
        Some(_) => return Err("give the Canary's name alone, and its namespace with -n"),
        None => text,
    };
    if is_name(name) {
        Ok(name.into())
    } else {
        Err("a name has only lower-case letters, digits, '-' and '.'")
    }
}
