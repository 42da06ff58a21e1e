//! Reading a pod's status, together with the Events that tell what status leaves out.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::trouble::is_kubelet_catching_up;
use super::{Exit, Trouble};
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::workload::redaction::{SecretValues, written_credential};

/// Several times what is shown, since it is cleaned later.
const MAX_WARNING_BYTES: usize = 1024;
const MAX_PROBES: usize = 8;
/// With which a container ends when the kubelet stops it: by itself, by SIGKILL or by SIGTERM.
const STOPPED: [i32; 3] = [0, 137, 143];

/// The parts of a pod that a diagnosis reads.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Pod {
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Resources,
    /// Makes an init container a sidecar.
    restart_policy: Option<String>,
    readiness_probe: Option<Probe>,
    startup_probe: Option<Probe>,
    /// Those that are written out in its variables, and so are in no Secret.
    #[serde(rename = "env", deserialize_with = "credentials_among")]
    credentials: Vec<String>,
}

fn credentials_among<'de, D: Deserializer<'de>>(variables: D) -> Result<Vec<String>, D::Error> {
    let variables = Option::<Vec<Value>>::deserialize(variables)?;
    let credentials = variables.iter().flatten().filter_map(written_credential);
    Ok(credentials.map(String::from).collect())
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Resources {
    requests: BTreeMap<String, String>,
    limits: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    failure_threshold: u32,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    started: bool,
    restart_count: u32,
    state: States,
    last_state: States,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct States {
    waiting: Option<State>,
    running: Option<State>,
    terminated: Option<State>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    reason: String,
    message: String,
    exit_code: i32,
    started_at: Option<Timestamp>,
}

/// What one pod's Warning Events have said.
#[derive(Debug, Default)]
pub struct Warnings {
    mount: Option<String>,
    /// By container: how often the probe has failed, and its last message.
    probes: BTreeMap<(String, ProbeKind), (u32, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ProbeKind {
    Readiness,
    Startup,
    Liveness,
}

impl Warnings {
    pub(crate) const REASONS: [&str; 3] = ["Unhealthy", "FailedMount", "FailedAttachVolume"];

    /// Takes an Event with one of [`Self::REASONS`]. `field_path` is like `spec.containers{app}`.
    pub fn add(&mut self, field_path: &str, message: &str, count: u32) {
        let message = excerpt(message, MAX_WARNING_BYTES);
        let kind = match message.split_once(" probe ") {
            Some(("Readiness", _)) => ProbeKind::Readiness,
            Some(("Startup", _)) => ProbeKind::Startup,
            Some(("Liveness", _)) => ProbeKind::Liveness,
            _ => {
                // The kubelet follows the cause with a summary that only says "timed out".
                let is_summary = message.starts_with("Unable to attach") && self.mount.is_some();
                if field_path.is_empty() && !is_summary && !is_kubelet_catching_up(&message) {
                    self.mount = Some(message);
                }
                return;
            }
        };
        let container = field_path.split(['{', '}']).nth(1).unwrap_or_default();
        let key = (excerpt(container, MAX_WARNING_BYTES), kind);
        if self.probes.len() < MAX_PROBES || self.probes.contains_key(&key) {
            let known = self.probes.entry(key).or_default();
            // Each wording has a count of its own.
            *known = (count.max(known.0.saturating_add(1)), message);
        }
    }

    /// For a pod that has become ready. Only a liveness probe can still explain its next end.
    pub(crate) fn outlive(&mut self) {
        self.mount = None;
        self.probes
            .retain(|(_, kind), _| *kind == ProbeKind::Liveness);
    }

    fn probe(&self, container: &str, kind: ProbeKind) -> Option<&(u32, String)> {
        self.probes.get(&(container.into(), kind))
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.holds("Ready")
    }

    /// Whether a container was ready, and has failed a probe or ended by itself. For a lost node,
    /// Kubernetes changes only the condition `Ready`.
    pub fn has_turned_unready(&self) -> bool {
        let since = self
            .condition("ContainersReady")
            .filter(|found| found.status == "False" && !self.holds("DisruptionTarget"))
            .and_then(|found| found.last_transition_time);
        let status = &self.status;
        status
            .container_statuses
            .iter()
            .chain(&status.init_container_statuses)
            .filter(|container| !container.ready)
            .flat_map(|container| [&container.state, &container.last_state])
            .filter_map(|states| states.running.as_ref().or(states.terminated.as_ref()))
            .filter(|run| !run.reason.ends_with("Unknown"))
            .any(|run| run.started_at.is_some() && since > run.started_at)
    }

    pub(crate) fn troubles(&self, warnings: &Warnings) -> Vec<Trouble> {
        let scheduling = self.condition("PodScheduled");
        if let Some(refusal) = scheduling.filter(|found| found.reason == "Unschedulable") {
            return vec![Trouble::unschedulable(&refusal.message, &self.requests())];
        }
        let (spec, status) = (&self.spec, &self.status);
        let groups = [
            (&spec.init_containers, &status.init_container_statuses, true),
            (&spec.containers, &status.container_statuses, false),
        ];
        let mut troubles = Vec::new();
        for (containers, statuses, is_init) in groups {
            for status in statuses.iter().filter(|status| !status.ready) {
                let container = containers.iter().find(|found| found.name == status.name);
                troubles.extend(container.and_then(|container| {
                    let runs_once = is_init && container.restart_policy.is_none();
                    let mut trouble = self.trouble(container, status, runs_once, warnings)?;
                    if !container.credentials.is_empty() {
                        let credentials = SecretValues::of(&container.credentials);
                        trouble.said = trouble.said.map(|said| said.without(&credentials));
                    }
                    Some(trouble)
                }));
            }
        }
        if troubles.is_empty() && !self.holds("PodReadyToStartContainers") {
            troubles.extend(warnings.mount.as_deref().map(Trouble::mount_failure));
        }
        troubles
    }

    fn trouble(
        &self,
        container: &Container,
        status: &ContainerStatus,
        runs_once: bool,
        warnings: &Warnings,
    ) -> Option<Trouble> {
        let (name, state) = (container.name.as_str(), &status.state);
        let waiting = state.waiting.as_ref();
        if let Some(held) =
            waiting.and_then(|why| Trouble::held_back(name, &why.reason, &why.message))
        {
            return Some(held);
        }
        let Some(end) = self.unmended_end(status) else {
            let (kind, probe) = if status.started {
                (ProbeKind::Readiness, &container.readiness_probe)
            } else {
                (ProbeKind::Startup, &container.startup_probe)
            };
            let (failures, said) = warnings.probe(name, kind)?;
            let is_failing = *failures >= probe.as_ref()?.failure_threshold;
            return is_failing.then(|| Trouble::failing_probe(name, said));
        };
        let exit = Exit {
            container: name,
            code: end.exit_code,
            message: &end.message,
            count: status
                .restart_count
                .saturating_add(state.running.is_none().into()),
        };
        let killers = [ProbeKind::Liveness, ProbeKind::Startup];
        let killer = killers.iter().find_map(|kind| warnings.probe(name, *kind));
        let trouble = match (end.reason.as_str(), killer) {
            ("OOMKilled", _) => {
                let limit = container.resources.limits.get("memory");
                Trouble::out_of_memory(exit, limit.map(String::as_str))
            }
            ("StartError" | "ContainerCannotRun", _) => Trouble::start_failure(exit),
            _ if runs_once => (exit.code != 0).then(|| Trouble::init_failure(exit))?,
            (_, Some((_, said))) if STOPPED.contains(&exit.code) => {
                Trouble::killed_by_probe(exit, said)
            }
            _ => Trouble::crash(exit),
        };
        // The kubelet does not know how a container ended if its node went down.
        let has_failed =
            exit.code != 0 && !end.reason.ends_with("Unknown") && !self.holds("DisruptionTarget");
        let was_ready =
            has_failed && end.started_at.is_some() && self.unready_since() > end.started_at;
        Some(Trouble {
            was_ready,
            ..trouble
        })
    }

    fn unready_since(&self) -> Option<Timestamp> {
        self.condition("Ready")?.last_transition_time
    }

    /// How the container last ended, unless the pod has been ready since.
    fn unmended_end<'a>(&self, status: &'a ContainerStatus) -> Option<&'a State> {
        let restarted = status.state.running.as_ref().and_then(|run| run.started_at);
        let was_ready = restarted.is_some() && self.unready_since() > restarted;
        let ends = [&status.state, &status.last_state].into_iter();
        ends.filter_map(|state| state.terminated.as_ref())
            .next()
            .filter(|_| !was_ready)
    }

    /// Such as `cpu 500m + 250m, memory 1Gi`.
    fn requests(&self) -> String {
        let mut amounts = BTreeMap::<_, Vec<_>>::new();
        for (containers, note) in [
            (&self.spec.containers, ""),
            (&self.spec.init_containers, " (init)"),
        ] {
            for (resource, amount) in containers
                .iter()
                .flat_map(|found| &found.resources.requests)
            {
                amounts
                    .entry(resource)
                    .or_default()
                    .push(format!("{amount}{note}"));
            }
        }
        let each = amounts
            .iter()
            .map(|(resource, amounts)| format!("{resource} {}", amounts.join(" + ")));
        each.collect::<Vec<_>>().join(", ")
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status
            .conditions
            .iter()
            .find(|found| found.kind == kind)
    }

    fn holds(&self, kind: &str) -> bool {
        self.condition(kind)
            .is_some_and(|found| found.status == "True")
    }
}
