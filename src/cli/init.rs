//! `serin init`: reads an app, and prints a Canary for it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::check::{Lookup, Queries, adoption, files};
use super::connection::is_name;
use super::installed::{Installed, TypedFlags};
use super::manifests::{self, Manifest};
use super::output::{is_screen, print};
use super::{Connection, Exit, complain};
use crate::adoption::proposal::SYNC_WAVE;
use crate::adoption::proposal::{self, Proposal, Setting};
use crate::api::{ACCEPT_LOSS_ANNOTATION, Loss, LossReason, SignalName, TargetKind, TargetRef};
use crate::object::{Kind, Object};
use crate::plan::{Provider, Settings};
use crate::text::excerpt;
use crate::workload::{OWNER_LABEL, PodTemplate, held};

/// What common libraries call a request's endpoint.
const ENDPOINT_LABELS: [&str; 6] = [
    "path",
    "route",
    "http_route",
    "handler",
    "uri",
    "grpc_method",
];

#[derive(Args)]
pub struct Init {
    /// The app's Deployment, StatefulSet, DaemonSet or Knative Service (ksvc)
    #[arg(value_name = "KIND/NAME", value_parser = workload, required_unless_present = "all")]
    workload: Option<(TargetKind, String)>,
    /// Print a Canary for each such workload of the namespace or the files that has none
    #[arg(long, conflicts_with = "workload")]
    all: bool,
    /// Release a Deployment through a copy and not in place, which also tries changes of its config first
    #[arg(long)]
    copy: bool,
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
        let chosen = chosen.map(String::from);
        let installed = Installed::find(&self.flags, client.as_ref()).await?;
        let mut proposer = Proposer {
            queries: client
                .is_some()
                .then(|| Queries::new(installed.namespace.clone()))
                .transpose()?,
            lookup: Lookup::new(given.iter(), client),
            installed,
            surroundings: HashMap::new(),
            wants_copy: self.copy,
        };
        let place = |kind: TargetKind, name: &str| {
            let own = given.iter().find(|it| {
                it.is(kind.into())
                    && it.name == name
                    && chosen.iter().all(|chosen| it.namespace == *chosen)
            });
            own.map(|it| {
                (
                    it.namespace.as_str(),
                    it.object["metadata"]["namespace"].is_string(),
                )
            })
        };
        if let Some((kind, name)) = &self.workload {
            let (namespace, is_named) =
                place(*kind, name).unwrap_or((chosen.as_deref().unwrap_or("default"), false));
            let Some(target) = proposer
                .lookup
                .object((*kind).into(), namespace, name)
                .await?
            else {
                return Err(not_found(&proposer.lookup, *kind, namespace, name).await);
            };
            return print(
                &proposer
                    .canary(*kind, &target, is_named || chosen.is_some())
                    .await?,
            );
        }
        let targets =
            without_canary(&proposer.lookup, chosen.as_deref().unwrap_or_default()).await?;
        ensure!(
            !targets.is_empty(),
            "found no workload that lacks a Canary; choose a namespace with -n, or name files with -f"
        );
        let (mut documents, mut exit) = (Vec::new(), Exit::Success);
        for (kind, target) in &targets {
            let is_named = chosen.is_some()
                || place(*kind, &target.name_any()).is_some_and(|(_, is_named)| is_named);
            match proposer.canary(*kind, target, is_named).await {
                Ok(document) => documents.push(document),
                Err(error) => {
                    complain(&format!("{error:#}"));
                    exit = Exit::Error;
                }
            }
        }
        print(&documents.join("---\n")).map(|_| exit)
    }
}

/// The user's own workloads in this namespace, or in all of the files if it is empty.
async fn without_canary(
    lookup: &Lookup<'_>,
    namespace: &str,
) -> anyhow::Result<Vec<(TargetKind, DynamicObject)>> {
    let released = |canary: &DynamicObject| {
        let target = TargetRef::deserialize(&canary.data["spec"]["targetRef"]).ok()?;
        Some((
            canary.namespace(),
            Kind::from(target.resolved_kind()),
            target.name,
        ))
    };
    let canaries = lookup.within(Kind::CANARY, namespace).await?;
    let released: HashSet<_> = canaries.iter().filter_map(released).collect();
    let mut targets = Vec::new();
    for kind in TargetKind::all_that_run_pods().chain([TargetKind::KnativeService]) {
        // An operator would undo what Serin writes into a workload of its own.
        let is_free = |it: &DynamicObject| {
            it.owner_references().is_empty()
                && !it.labels().contains_key(OWNER_LABEL)
                && !released.contains(&(it.namespace(), kind.into(), it.name_any()))
        };
        let found = lookup.within(kind.into(), namespace).await?;
        targets.extend(found.into_iter().filter(is_free).map(|it| (kind, it)));
    }
    Ok(targets)
}

struct Proposer<'a> {
    lookup: Lookup<'a>,
    /// `None` without a cluster.
    queries: Option<Queries>,
    installed: Installed,
    /// By namespace, the objects that tell how its apps are reached and scaled.
    surroundings: HashMap<String, Vec<Object>>,
    wants_copy: bool,
}

impl Proposer<'_> {
    /// As YAML.
    async fn canary(
        &mut self,
        kind: TargetKind,
        target: &DynamicObject,
        names_namespace: bool,
    ) -> anyhow::Result<String> {
        let (name, namespace) = (target.name_any(), target.namespace().unwrap_or_default());
        let settings = self.installed.settings(&namespace, &[].into());
        let unusable = |problem| anyhow!("{kind} {name}: {problem}");
        let mut is_held = kind == TargetKind::Deployment && !self.wants_copy;
        let mut why_copied = None;
        if is_held {
            let held = held::manifests::read(target, &settings.workloads).map_err(unusable)?;
            why_copied = self
                .obstacle_to_hold(&held.template, &namespace, &name)
                .await;
            is_held = why_copied.is_none();
        }
        let holding = match is_held {
            true => held::manifests::read(target, &settings.workloads),
            false => kind.read(target, &settings.workloads),
        };
        let holding = holding.map_err(unusable)?;
        let setting = Setting {
            kind,
            target,
            pods: &holding.workload,
            objects: self.surroundings(&namespace).await?,
            default_provider: Provider::named(&settings.mesh_provider),
            is_held,
        };
        let mut proposal = setting.propose().map_err(anyhow::Error::msg)?;
        proposal.advice.extend(why_copied);
        let unfit = || format!("no Canary fits {kind} {name}");
        proposal
            .add_checks(&namespace, &name, &settings)
            .with_context(unfit)?;
        proposal.add_watch(&namespace, &name, &settings);
        self.add_signals(&mut proposal, (&namespace, &name), &settings)
            .await;
        let plan = proposal
            .plan(&namespace, &name, &settings)
            .with_context(unfit)?;
        let spec: Value = proposal.spec.iter().cloned().collect();
        let canary = Manifest::new(
            json!({ "metadata": { "name": name }, "spec": spec }),
            &namespace,
        );
        let losses = adoption::losses(&mut self.lookup, &canary, &plan, &settings).await?;
        if !is_screen() {
            losses
                .iter()
                .for_each(|loss| complain(&format!("{}.", loss.message)));
        }
        manifest(target, names_namespace, &proposal, &losses)
    }

    /// Turns on each of the guard's signals that the cluster can feed, and says what the others lack.
    async fn add_signals(
        &mut self,
        proposal: &mut Proposal,
        (namespace, name): (&str, &str),
        settings: &Settings,
    ) {
        let Some(queries) = &mut self.queries else {
            return;
        };
        let is_guarded = proposal
            .plan(namespace, name, settings)
            .is_ok_and(|it| it.guard.is_some());
        let reads_logs = self.installed.reads_logs(namespace, &[].into());
        let by = if is_guarded {
            &ENDPOINT_LABELS[..]
        } else {
            &[]
        };
        for (signal, values) in [
            (SignalName::Logs, &["enforce"][..]),
            (SignalName::Memory, &["enforce"]),
            (SignalName::By, by),
        ] {
            let mut lack = None;
            for value in values {
                let changed = proposal.with(&json!({ "guard": { signal.to_string(): value } }));
                // The guard must not begin to compare requests that were found unfit for it.
                let Some(plan) = changed
                    .plan(namespace, name, settings)
                    .ok()
                    .filter(|it| it.guard.is_some() == is_guarded)
                else {
                    break;
                };
                let Some(added) = plan
                    .signals
                    .iter()
                    .flat_map(|it| &it.all)
                    .find(|it| it.name() == signal)
                else {
                    break;
                };
                match queries
                    .lack(&self.lookup, &plan, &added.source, reads_logs)
                    .await
                {
                    Ok(None) => {
                        (*proposal, lack) = (changed, None);
                        break;
                    }
                    Ok(Some(why)) => lack = lack.or(Some(why)),
                    Err(_) => lack = Some("the metrics server could not be asked from here".into()),
                }
            }
            proposal
                .advice
                .extend(lack.map(|why| format!("guard.{signal} is left out, because {why}.")));
        }
    }

    /// Why a Deployment is better released through a copy, as a sentence.
    async fn obstacle_to_hold(
        &mut self,
        template: &PodTemplate,
        namespace: &str,
        name: &str,
    ) -> Option<String> {
        if let Some(config) = proposal::hashed_config(template) {
            return Some(format!(
                "The primary is a copy, because the name of {config} seems to carry a hash. In place, the old pods \
                 would lose it when a release replaces it."
            ));
        }
        adoption::lacks_policies(&mut self.lookup, namespace, name).await.then(|| {
            "The primary is a copy, because the cluster lacks the admission policies that inPlace needs. From \
             Kubernetes 1.30 on, `serin crds --apply` installs them.".into()
        })
    }

    async fn surroundings(&mut self, namespace: &str) -> anyhow::Result<&[Object]> {
        if !self.surroundings.contains_key(namespace) {
            let mut objects = Vec::new();
            for kind in proposal::kinds() {
                let found = self.lookup.within(kind, namespace).await?;
                objects.extend(found.iter().map(|object| Object::of(kind, object)));
            }
            self.surroundings.insert(namespace.into(), objects);
        }
        Ok(self.surroundings.get(namespace).map_or(&[], Vec::as_slice))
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
    target: &DynamicObject,
    names_namespace: bool,
    proposal: &Proposal,
    losses: &[Loss],
) -> anyhow::Result<String> {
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
    text += &field("name", &target.name_any().into())?;
    if let Some(namespace) = target.namespace().filter(|_| names_namespace) {
        text += &field("namespace", &namespace.into())?;
    }
    // Argo CD must wait for both at once: each is healthy only with the other.
    let wave = target.annotations().get(SYNC_WAVE);
    if let Some(wave) = wave {
        text += &field("annotations", &json!({ SYNC_WAVE: wave }))?;
    }
    let acceptable = losses
        .iter()
        .filter(|loss| loss.reason != LossReason::Unusable);
    let acceptable: String = acceptable
        .map(|loss| format!("  #     {}\n", loss.object))
        .collect();
    if !acceptable.is_empty() {
        let heading = if wave.is_some() {
            ""
        } else {
            "  # annotations:\n"
        };
        text += &format!(
            "  # To accept what is lost in place of mending it:\n{heading}  #   {ACCEPT_LOSS_ANNOTATION}: >-\n{acceptable}"
        );
    }
    text += "spec:\n";
    for (key, value) in &proposal.spec {
        text += &field(key, value)?;
    }
    Ok(text)
}

/// One item of a list in YAML comments.
pub(super) fn comment(text: &str) -> String {
    let layout = textwrap::Options::new(80)
        .initial_indent("# - ")
        .subsequent_indent("#   ");
    textwrap::fill(
        &excerpt(text, 1000),
        layout.word_splitter(textwrap::WordSplitter::NoHyphenation),
    ) + "\n"
}
