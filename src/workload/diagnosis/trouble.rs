//! The words for each problem: what was found, and what to do.

use super::Shortage;
use crate::api::ProblemReason as Reason;
use crate::text::excerpt;
use crate::workload::redaction::{Quote, SecretValues, Untrusted};

const MAX_QUOTE_BYTES: usize = 250;
const MAX_NAME_BYTES: usize = 63;
/// A container may crash once or twice while what it depends on starts.
const LASTING_EXITS: u32 = 3;

/// One problem of one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub(crate) reason: Reason,
    pub(crate) container: Option<String>,
    pub(crate) exit_code: Option<i32>,
    /// A sentence that is safe to show.
    pub(crate) finding: String,
    /// What the pod or Kubernetes said of it. The finding lacks this until it has been cleaned.
    pub(crate) said: Option<Untrusted>,
    /// Waiting will not mend it.
    pub(crate) is_lasting: bool,
    /// Its container failed while the pod was ready.
    pub(crate) was_ready: bool,
    /// Set if the pod would fit where other pods made room.
    pub(crate) shortage: Option<Shortage>,
}

/// How a container last ended.
#[derive(Clone, Copy)]
pub struct Exit<'a> {
    /// The container's name.
    pub container: &'a str,
    /// Its exit code.
    pub code: i32,
    /// Its termination message.
    pub message: &'a str,
    /// How often it has ended.
    pub count: u32,
}

impl Trouble {
    pub(in crate::workload) fn of_pod(reason: Reason, what: &str, said: &str) -> Self {
        Self {
            reason,
            container: None,
            exit_code: None,
            finding: format!("{what}."),
            said: Some(Untrusted::new(said)).filter(|said| said.size() > 0),
            is_lasting: false,
            was_ready: false,
            shortage: None,
        }
    }

    /// Ends the finding with the clean form of [`Self::said`].
    pub(crate) fn quote(&mut self, quote: &Quote) {
        let said = excerpt(quote.as_str(), MAX_QUOTE_BYTES).replace('"', "'");
        let what = self.finding.trim_end_matches('.');
        let said = said.trim_end_matches('.');
        if self.said.take().is_some() && !said.is_empty() {
            self.finding = format!("{what}: \"{said}\".");
        }
    }

    /// For a simulated pod, which has no Secrets.
    pub(crate) fn quoted_without_secrets(mut self) -> Self {
        if let Some(said) = &self.said {
            self.quote(&said.cleaned(&SecretValues::default()));
        }
        self
    }

    /// `what` completes "Container NAME".
    fn of_container(reason: Reason, container: &str, what: &str, said: &str) -> Self {
        let container = excerpt(container, MAX_NAME_BYTES);
        let what = format!("Container {container} {what}");
        Self {
            container: Some(container),
            ..Self::of_pod(reason, &what, said)
        }
    }

    fn of_exit(reason: Reason, exit: Exit, what: &str, said: &str) -> Self {
        Self {
            exit_code: Some(exit.code),
            is_lasting: exit.count >= LASTING_EXITS,
            ..Self::of_container(reason, exit.container, what, said)
        }
    }

    /// The problem of a container that keeps ending.
    pub fn crash(exit: Exit) -> Self {
        let what = format!("exited with code {}", exit.code);
        Self::of_exit(Reason::CrashLoop, exit, &what, exit.message)
    }

    pub(super) fn init_failure(exit: Exit) -> Self {
        let what = format!("failed to initialize the pod, with code {}", exit.code);
        Self::of_exit(Reason::InitContainerFailed, exit, &what, exit.message)
    }

    pub(crate) fn out_of_memory(exit: Exit, limit: Option<&str>) -> Self {
        let what = match limit {
            Some(limit) => format!("was killed at its memory limit of {}", excerpt(limit, 20)),
            None => "was killed because its node ran out of memory".into(),
        };
        Self::of_exit(Reason::OOMKilled, exit, &what, "")
    }

    pub(super) fn killed_by_probe(exit: Exit, said: &str) -> Self {
        let what = "was restarted because a probe failed";
        Self::of_exit(Reason::ProbeFailing, exit, what, said)
    }

    pub(crate) fn failing_probe(container: &str, said: &str) -> Self {
        Self::of_container(Reason::ProbeFailing, container, "fails a probe", said)
    }

    pub(super) fn start_failure(exit: Exit) -> Self {
        Self::of_exit(Reason::CannotStart, exit, "cannot start", exit.message)
    }

    /// From the reason and message with which the kubelet holds a container back.
    pub(crate) fn held_back(container: &str, reason: &str, said: &str) -> Option<Self> {
        let (reason, what, said) = match reason {
            "InvalidImageName" => (Reason::InvalidImageName, "has an invalid image name", said),
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "RegistryUnavailable" => (
                Reason::ImagePullFailed,
                "cannot get its image",
                pull_error(said),
            ),
            "CreateContainerConfigError" if is_kubelet_catching_up(said) => return None,
            "CreateContainerConfigError" if names_missing_config(said) => {
                (Reason::ConfigMissing, "lacks its config", said)
            }
            "CreateContainerConfigError" | "CreateContainerError" | "ImageInspectError" => {
                (Reason::CannotStart, "cannot start", said)
            }
            _ => return None,
        };
        Some(Self {
            is_lasting: reason == Reason::InvalidImageName || said.contains("runAsNonRoot"),
            ..Self::of_container(reason, container, what, said)
        })
    }

    pub(super) fn mount_failure(said: &str) -> Self {
        if names_missing_config(said) {
            Self::of_pod(Reason::ConfigMissing, "A volume lacks its config", said)
        } else {
            Self::of_pod(Reason::VolumeNotMounted, "A volume cannot be mounted", said)
        }
    }

    /// From the error with which the API server refuses to create a pod.
    pub(crate) fn refusal(said: &str) -> Self {
        // What comes before is the name that the pod would have had.
        let said = said
            .split_once("is forbidden: ")
            .map_or(said, |(_, why)| why);
        if said.contains("exceeded quota") || said.contains("failed quota") {
            Self {
                shortage: Shortage::of_quota(said),
                ..Self::of_pod(Reason::QuotaExceeded, "A quota refuses the pods", said)
            }
        } else {
            Self::of_pod(
                Reason::AdmissionDenied,
                "The API server refuses the pods",
                said,
            )
        }
    }

    pub(super) fn key(&self) -> (Reason, Option<&str>, Option<i32>) {
        (self.reason, self.container.as_deref(), self.exit_code)
    }

    pub(crate) fn remedy(&self) -> &'static str {
        match self.reason {
            Reason::InvalidImageName => "Correct the image's name.",
            Reason::ImagePullFailed => {
                "Check its name and tag, the registry, and imagePullSecrets."
            }
            Reason::ConfigMissing => {
                "Create the ConfigMap, Secret or key, or correct the reference."
            }
            Reason::CannotStart => "Check its command, mounts and securityContext.",
            Reason::OOMKilled => "Raise its memory, or make it use less.",
            Reason::InitContainerFailed | Reason::CrashLoop => {
                "Read `kubectl logs --previous` of that container, and push a fix."
            }
            Reason::QuotaExceeded => {
                "Raise the ResourceQuota, which must hold both sides and the pods that the primary adds \
                 while it is updated (maxSurge), or change the pods' resources."
            }
            Reason::AdmissionDenied => "Change the pod template, or the policy that refuses it.",
            Reason::VolumeUnbound => "Check the PersistentVolumeClaim and its StorageClass.",
            Reason::VolumeNotMounted => "Check the volume, and that no other node holds it.",
            Reason::Unschedulable if self.shortage.is_some() => {
                "Add capacity, or lower the pod's requests."
            }
            Reason::Unschedulable => {
                "Freeing room would not help: change its requests, tolerations or affinity, or add \
                 a node that suits it."
            }
            Reason::ProbeFailing => {
                "Check the probe and the container's log; if it is only starting, this passes."
            }
            Reason::Other(_) => "Describe the pod.",
        }
    }
}

/// The cause alone, which is the same while the kubelet pulls and while it backs off.
fn pull_error(said: &str) -> &str {
    let markers = [
        "ErrImagePull: ",
        " desc = ",
        "failed to pull and unpack image ",
    ];
    let after = |said: &'_ str, marker| said.find(marker).map(|at| at + str::len(marker));
    let cause = markers
        .iter()
        .filter_map(|marker| after(said, *marker))
        .max();
    cause.and_then(|at| said.get(at..)).unwrap_or(said)
}

fn names_missing_config(said: &str) -> bool {
    let is_absent = ["configmap \"", "secret \""]
        .iter()
        .any(|kind| said.contains(kind));
    is_absent && said.contains("not found")
        || said.contains("couldn't find key")
        || said.contains("references non-existent")
}

/// These pass by themselves within seconds.
pub(super) fn is_kubelet_catching_up(said: &str) -> bool {
    said.contains("failed to sync") || said.contains("not registered")
}
