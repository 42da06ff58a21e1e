//! Telling that the controller is silent, and how to take the traffic back without it.

use std::time::Duration;

use serde_json::json;

use super::advice::quoted;
use super::stored::StoredCanary;
use super::style::brief;
use super::{Invocation, overdue, position};
use crate::api::{COMMAND_ANNOTATION, Command, Phase, Reason, TargetKind, Verb, release_command};
use crate::object::canary_name;
use crate::object::primary_name;
use crate::plan::Provider;
use crate::rollout::{HEARTBEAT, Subject};
use crate::time::Timestamp;

/// Beyond a heartbeat: for the controller's write, and for this machine's clock.
const GRACE: Duration = Duration::from_secs(10);

/// A controller that runs would have written this Canary's status by now.
#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    /// How long ago that was due.
    pub lasted: Duration,
    /// Whether the canary answers requests, or does a share of the work.
    pub is_split: bool,
    /// What was missed and when, as a sentence.
    pub cause: String,
    /// Where the traffic is meanwhile, as sentences.
    pub traffic: String,
    /// Each has [`FLAGS`] wherever kubectl needs the flags that choose the cluster.
    by_hand: Vec<Remedy>,
}

/// A line for a POSIX shell, and what it does.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub command: String,
    pub effect: &'static str,
}

/// No text from status has a control character.
const FLAGS: &str = "\0";

impl Silence {
    /// In this order, they return the traffic to the primary, if there is any and the primary can
    /// serve it, and end a deletion.
    pub fn remedies(&self, invocation: &Invocation) -> Vec<Remedy> {
        let for_cluster = |remedy: &Remedy| Remedy {
            command: remedy.command.replace(FLAGS, invocation.flags()),
            effect: remedy.effect,
        };
        self.by_hand.iter().map(for_cluster).collect()
    }
}

/// `None` while the controller is on time. At rest nothing is due, so nothing can be told.
pub fn silence(canary: &StoredCanary, now: Timestamp) -> Option<Silence> {
    let status = &canary.status;
    let (lasted, cause) = missed(canary, now)?;
    let requests = status.rollout.as_ref().and_then(|it| it.requests);
    let share = position::share(status);
    let primary_serves = status.primary.as_ref().is_some_and(|side| side.ready > 0);
    let traffic = match &share {
        Some(share) if primary_serves => {
            format!("Traffic is split: the canary keeps {share}, and nothing will roll it back.")
        }
        Some(share) => format!(
            "Traffic is split: the canary keeps {share}. The primary had no ready pod when it was \
             last seen, so check it before you move any traffic."
        ),
        None if requests.is_some() => {
            "The primary answers all requests, and the canary still gets copies.".into()
        }
        None => "The canary had no traffic when status was last written.".into(),
    };
    let subject = canary.subject.as_ref();
    let subject = subject.filter(|_| share.is_some() && primary_serves);
    let mut by_hand = subject.map_or_else(Vec::new, |subject| Kubectl { canary }.by_hand(subject));
    by_hand.extend(canary.deleted.map(|_| Remedy {
        command: release_command(&quoted(&canary.namespace), &quoted(&canary.name), FLAGS),
        effect: "let the Canary go; the primary serves until the target is deleted",
    }));
    Some(Silence {
        lasted,
        is_split: share.is_some(),
        cause,
        traffic,
        by_hand,
    })
}

fn missed(canary: &StoredCanary, now: Timestamp) -> Option<(Duration, String)> {
    let rollout = canary.status.rollout.as_ref();
    let due = rollout.and_then(|rollout| rollout.next.max(rollout.heartbeat));
    let unheard = due.map(|due| now.since(due));
    let late = overdue(canary, now);
    // For a Canary that it does not manage, the controller writes only a message.
    let is_answered = canary.status.phase == Some(Phase::Terminating)
        || canary.status.reason == Some(Reason::NotManaged);
    let unanswered = canary
        .deleted
        .filter(|_| !is_answered)
        .map(|at| now.since(at));
    let (lasted, what) = match unheard.filter(|unheard| *unheard > HEARTBEAT + GRACE) {
        _ if let Some(age) = unanswered.filter(|age| *age > GRACE) => {
            (age, "this Canary was deleted")
        }
        Some(unheard) if unheard > late => (unheard, "its next check or step was due"),
        _ if !late.is_zero() => (late, "a deadline passed"),
        _ => return None,
    };
    let cause = format!("The controller is silent: {what} {} ago.", brief(lasted));
    Some((lasted, cause))
}

/// Writes the commands for one Canary.
struct Kubectl<'a> {
    canary: &'a StoredCanary,
}

impl Kubectl<'_> {
    /// Every router sends the canary's share to the canary's Service. Leading that Service to the
    /// primary's pods needs no knowledge of the route, and the controller undoes it when it is back.
    fn by_hand(&self, subject: &Subject) -> Vec<Remedy> {
        let Subject { target, apex, .. } = subject;
        let [primary, canary] = ["primary", "canary"].map(|side| format!("{apex}-{side}"));
        let lead = |service: &str, fields: &[&str]| Remedy {
            command: self.copy("service", &primary, service, fields),
            effect: "send the canary's share to the primary's pods",
        };
        let mut remedies = match (subject.provider, subject.kind) {
            (Provider::Knative, _) => vec![self.knative(target)],
            (Provider::Replicas | Provider::Kubernetes, TargetKind::StatefulSet) => {
                self.ordinals(target)
            }
            _ if subject.is_held && (subject.provider == Provider::Replicas) => vec![Remedy {
                command: self.run("scale", "deployment", &canary_name(target), "--replicas 0"),
                effect: "stop the canary",
            }],
            (Provider::Replicas, _) => {
                let pool = self.canary.port.map(|_| lead(apex, &["selector"]));
                pool.into_iter().chain(self.replicas(target)).collect()
            }
            (Provider::Gloo, _) => {
                let (namespace, port) = (&self.canary.namespace, self.canary.port.unwrap_or(0));
                let [from, to] =
                    [&primary, &canary].map(|side| format!("{namespace}-{side}upstream-{port}"));
                vec![Remedy {
                    command: self.copy("upstreams.gloo.solo.io", &from, &to, &["kube"]),
                    ..lead(&canary, &[])
                }]
            }
            (_, TargetKind::Service) => {
                vec![lead(
                    &canary,
                    &["type", "externalName", "selector", "ports"],
                )]
            }
            // With all the traffic, the canary may be behind the apex Service too.
            _ if self.canary.status.canary_weight == 100 => vec![
                lead(&canary, &["selector", "ports"]),
                lead(apex, &["selector"]),
            ],
            _ => vec![lead(&canary, &["selector", "ports"])],
        };
        remedies.extend(self.abort());
        remedies
    }

    fn run(&self, verb: &str, kind: &str, name: &str, rest: &str) -> String {
        let (name, namespace) = (quoted(name), quoted(&self.canary.namespace));
        format!("kubectl {verb} {kind} {name} -n {namespace}{FLAGS} {rest}")
    }

    fn value(&self, kind: &str, name: &str, field: &str) -> String {
        let get = self.run("get", kind, name, &format!("-o jsonpath='{{{field}}}'"));
        format!("$({get})")
    }

    /// Gives `to` these fields of the spec of `from`.
    fn copy(&self, kind: &str, from: &str, to: &str, fields: &[&str]) -> String {
        let set = |field: &&str| {
            let value = self.value(kind, from, &format!(".spec.{field}"));
            format!("{{op: add, path: /spec/{field}, value: {value} }}")
        };
        let operations = fields.iter().map(set).collect::<Vec<_>>().join(", ");
        let patch = format!("--type json -p \"[{operations}]\"");
        self.run("patch", kind, to, &patch)
    }

    /// The primary's Revision is the first entry, and the canary's the second.
    fn knative(&self, target: &str) -> Remedy {
        let set = |index, percent| {
            format!("{{op: add, path: /spec/traffic/{index}/percent, value: {percent}}}")
        };
        let patch = format!("--type json -p '[{}, {}]'", set(0, 100), set(1, 0));
        Remedy {
            command: self.run("patch", "services.serving.knative.dev", target, &patch),
            effect: "send all traffic to the primary's Revision",
        }
    }

    fn replicas(&self, target: &str) -> [Remedy; 3] {
        let status = &self.canary.status;
        let sides = status.primary.iter().chain(&status.canary);
        let all = sides.fold(0_u32, |all, side| all.saturating_add(side.desired));
        let scale = |name: &str, replicas: u32| {
            let replicas = format!("--replicas {replicas}");
            self.run("scale", "deployment", name, &replicas)
        };
        let primary = primary_name(target);
        [
            Remedy {
                command: scale(&primary, all),
                effect: "give the primary its pods back",
            },
            Remedy {
                command: self.run("rollout status", "deployment", &primary, "--timeout 5m"),
                effect: "wait until they are ready",
            },
            Remedy {
                command: scale(target, 0),
                effect: "stop the canary",
            },
        ]
    }

    /// It goes by the StatefulSet's current revision, so it stays right if the template is edited.
    fn ordinals(&self, target: &str) -> Vec<Remedy> {
        const PARTITION: &str =
            r#"-p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":32767}}}}'"#;
        const OTHER_PODS: &str = "-o go-template='{{range $k, $v := .spec.selector.matchLabels}}{{$k}}={{$v}},{{end}}controller-revision-hash!={{.status.currentRevision}}'";
        // Most pods may have the new revision by now, and it has passed its analysis.
        if self.is_promoting() {
            return Vec::new();
        }
        let labels = self.run("get", "statefulset", target, OTHER_PODS);
        let namespace = quoted(&self.canary.namespace);
        vec![
            Remedy {
                command: self.run("patch", "statefulset", target, PARTITION),
                effect: "have new pods run the promoted revision",
            },
            Remedy {
                command: format!("kubectl delete pods -n {namespace}{FLAGS} -l \"$({labels})\""),
                effect: "replace the canary's pods",
            },
        ]
    }

    fn is_promoting(&self) -> bool {
        matches!(
            self.canary.status.phase,
            Some(Phase::Promoting | Phase::Finalising)
        )
    }

    /// `serin abort` would withdraw its command when nobody answers. This one stays until the
    /// controller is back, which would otherwise give the canary its share again.
    fn abort(&self) -> Option<Remedy> {
        let status = &self.canary.status;
        status.rollout.as_ref().filter(|_| !self.is_promoting())?;
        // It is read when the controller is back, and must act whatever came before it.
        let command = json!(Command {
            seen: None,
            ..Command::next(Verb::Abort, status)
        });
        let annotation = quoted(&format!("{COMMAND_ANNOTATION}={command}"));
        let rest = format!("--overwrite {annotation}");
        Some(Remedy {
            command: self.run("annotate", "canary", &self.canary.name, &rest),
            effect: "have the controller roll back when it returns",
        })
    }
}
