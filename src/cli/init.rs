//! `serin init`: reads an app, and prints a Canary for it.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::check::{Lookup, adoption, files};
use super::connection::is_name;
use super::installed::{Installed, TypedFlags};
use super::manifests::{self, Manifest};
use super::output::{is_screen, print};
use super::{Connection, Exit, complain};
use crate::adoption::proposal::{self, Proposal, Setting};
use crate::api::{ACCEPT_LOSS_ANNOTATION, Loss, LossReason, TargetKind};
use crate::object::{Kind, Object};
use crate::plan::Provider;
use crate::text::excerpt;

#[derive(Args)]
pub struct Init {
    /// The app's Deployment, StatefulSet, DaemonSet or Knative Service (ksvc)
    #[arg(value_name = "KIND/NAME", value_parser = workload)]
    workload: (TargetKind, String),
    /// Read the app from these files or folders, or from - for standard input, and not from the cluster
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: TypedFlags,
}

/// Takes the kinds as kubectl does, and as `kubectl get -o name` prints them.
fn workload(text: &str) -> Result<(TargetKind, String), &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("deployment", text));
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => TargetKind::Deployment,
        "statefulset" | "statefulsets" | "sts" => TargetKind::StatefulSet,
        "daemonset" | "daemonsets" | "ds" => TargetKind::DaemonSet,
        "ksvc" | "kservice" | "service.serving.knative.dev" => TargetKind::KnativeService,
        _ => return Err("the kind must be deployment, statefulset, daemonset or ksvc"),
    };
    is_name(name)
        .then(|| (kind, name.into()))
        .ok_or("a name has only lower-case letters, digits, '-' and '.'")
}

impl Init {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (kind, name) = self.workload;
        let client = if self.files.is_empty() {
            Some(connection.client().await?)
        } else {
            None
        };
        let chosen = client
            .as_ref()
            .map(kube::Client::default_namespace)
            .or(connection.chosen_namespace());
        let mut given = Vec::new();
        for file in files::under(&self.files)? {
            given.extend(
                manifests::read(&file, chosen.unwrap_or("default"))
                    .with_context(|| manifests::shown(&file))?,
            );
        }
        let own = given.iter().find(|it| {
            it.is(kind.into())
                && it.name == name
                && chosen.is_none_or(|chosen| it.namespace == chosen)
        });
        let namespace = own
            .map(|it| it.namespace.as_str())
            .or(chosen)
            .unwrap_or("default")
            .to_owned();
        let names_namespace = chosen.is_some()
            || own.is_some_and(|it| it.object["metadata"]["namespace"].is_string());
        let settings = Installed::find(&self.flags, client.as_ref())
            .await?
            .settings(&namespace, &[].into());
        let mut lookup = Lookup::new(given.iter(), client);

        let Some(target) = lookup.object(kind.into(), &namespace, &name).await? else {
            return Err(not_found(&lookup, kind, &namespace, &name).await);
        };
        let holding = kind
            .read(&target, &settings.workloads)
            .map_err(|problem| anyhow!("{kind} {name}: {problem}"))?;
        let mut objects = Vec::new();
        for kind in proposal::kinds() {
            objects.extend(
                lookup
                    .within(kind, &namespace)
                    .await?
                    .iter()
                    .map(|object| Object::of(kind, object)),
            );
        }
        let default_provider = Provider::named(&settings.mesh_provider);
        let setting = Setting {
            kind,
            target: &target,
            pods: &holding.workload,
            objects,
            default_provider,
        };
        let mut proposal = setting.propose().map_err(anyhow::Error::msg)?;

        let plan = proposal
            .add_checks(&namespace, &name, &settings)
            .and_then(|()| proposal.plan(&namespace, &name, &settings));
        let plan = plan.with_context(|| format!("no Canary fits {kind} {name}"))?;
        let spec: Value = proposal.spec.iter().cloned().collect();
        let canary = Manifest::new(
            json!({ "metadata": { "name": name }, "spec": spec }),
            &namespace,
        );
        let losses = adoption::losses(&mut lookup, &canary, &plan, &settings).await?;
        if !is_screen() {
            losses
                .iter()
                .for_each(|loss| complain(&format!("{}.", loss.message)));
        }
        print(&manifest(
            &name,
            names_namespace.then_some(&*namespace),
            &proposal,
            &losses,
        )?)
    }
}

async fn not_found(
    lookup: &Lookup<'_>,
    kind: TargetKind,
    namespace: &str,
    name: &str,
) -> anyhow::Error {
    let others = lookup
        .within(kind.into(), namespace)
        .await
        .unwrap_or_default();
    let nearest = others
        .iter()
        .map(ResourceExt::name_any)
        .min_by_key(|other| strsim::levenshtein(other, name));
    let remedy = match (nearest, &lookup.client) {
        (Some(other), _) => format!("did you mean {other}?"),
        (None, Some(_)) => "choose another namespace with -n, or check that you may read it".into(),
        (None, None) => "name the files that have it with -f".into(),
    };
    anyhow!("found no {kind} {name} in namespace {namespace}; {remedy}")
}

/// What the user has to see to stands above it, in comments.
fn manifest(
    name: &str,
    namespace: Option<&str>,
    proposal: &Proposal,
    losses: &[Loss],
) -> anyhow::Result<String> {
    let comment = |text: &String| {
        let layout = textwrap::Options::new(80)
            .initial_indent("# - ")
            .subsequent_indent("#   ");
        textwrap::fill(
            &excerpt(text, 1000),
            layout.word_splitter(textwrap::WordSplitter::NoHyphenation),
        ) + "\n"
    };
    let field = |key: &str, value: &Value| {
        anyhow::Ok(textwrap::indent(
            &serde_saphyr::to_string(&json!({ key: value }))?,
            "  ",
        ))
    };
    let told = losses.iter().map(|loss| format!("{}.", loss.message));
    let mut text: String = told
        .chain(proposal.advice.clone())
        .map(|text| comment(&text))
        .collect();
    text += &format!(
        "apiVersion: {}\nkind: Canary\nmetadata:\n",
        Kind::CANARY.api_version()
    );
    text += &field("name", &name.into())?;
    if let Some(namespace) = namespace {
        text += &field("namespace", &namespace.into())?;
    }
    let acceptable = losses
        .iter()
        .filter(|loss| loss.reason != LossReason::Unusable);
    let acceptable: String = acceptable
        .map(|loss| format!("  #     {}\n", loss.object))
        .collect();
    if !acceptable.is_empty() {
        text += &format!(
            "  # To accept what is lost in place of mending it:\n  # annotations:\n  #   {ACCEPT_LOSS_ANNOTATION}: >-\n{acceptable}"
        );
    }
    text += "spec:\n";
    for (key, value) in &proposal.spec {
        text += &field(key, value)?;
    }
    Ok(text)
}
