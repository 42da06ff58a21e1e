//! Random specs, and the clusters that they start on.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::{collection, option};
use serde_json::{Value, json};
use serin::api::{Phase, TargetKind};
use serin::plan::HookKind;
use serin::sim::Release;
use serin::workload::Strategy as Update;
use serin::workload::held::Enforcement;

use super::events::{Event, History};
use super::flagger::{Remains, remains};
use crate::story::{
    Story, autoscaler, compared, hook, metric, of_both_sides, plan, scaled_object, secs,
};
use crate::world::{Flaw, Reply};

/// The first is the Canary's own. A release may move to the other.
pub const PORTS: [i32; 2] = [80, 9090];
pub const GATES: [HookKind; 3] = [
    HookKind::ConfirmRollout,
    HookKind::ConfirmTrafficIncrease,
    HookKind::ConfirmPromotion,
];
pub const OTHER_HOOKS: [HookKind; 4] = [
    HookKind::PreRollout,
    HookKind::Rollout,
    HookKind::PostRollout,
    HookKind::Rollback,
];
#[derive(Clone, Debug)]
pub struct Setup {
    spec: Spec,
    pub subject: Subject,
    replicas: u32,
    recreate: bool,
    /// The third template listens on another port.
    moves_port: bool,
    /// Room for this many pods beside the first replicas, if the cluster is that small, and whether by a quota.
    spare_room: Option<(u32, bool)>,
    startup: u64,
    gateway_delay: u64,
    flaws: Vec<(Release, Flaw)>,
    hooks: Vec<(HookKind, Reply)>,
    /// The history begins with a takeover from Flagger.
    remains: Option<Remains>,
}

/// The part of the spec that no edit changes.
#[derive(Clone, Copy, Debug)]
pub struct Subject {
    kind: TargetKind,
    provider: &'static str,
    /// The policy that holds a Deployment which is released in place.
    pub hold: Option<Enforcement>,
    /// Its analysis comes from a RolloutTemplate.
    pub has_template: bool,
}

/// Changes to the stories' spec.
#[derive(Clone)]
pub struct Spec(pub Value);

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl Subject {
    pub fn is_in_place(self) -> bool {
        matches!(
            self.kind,
            TargetKind::StatefulSet | TargetKind::KnativeService
        )
    }

    /// Only a primary that is a copy of its pods has config of its own.
    pub fn holding(self, release: Release) -> Release {
        match self.kind {
            TargetKind::Service | TargetKind::StatefulSet | TargetKind::KnativeService => Release {
                config: 1,
                ..release
            },
            _ if self.hold.is_some() => Release {
                config: 1,
                ..release
            },
            _ => release,
        }
    }

    pub fn edit(self, story: &mut Story, changes: &Value) {
        match self.has_template {
            true => story.edit_with_template(&self.complete(changes)),
            false => story.edit(&self.complete(changes)),
        }
    }

    /// Leaves out what the provider would refuse.
    pub fn complete(self, changes: &Value) -> Value {
        let mut spec = changes.clone();
        spec["provider"] = self.provider.into();
        spec["inPlace"] = self.hold.is_some().into();
        spec["targetRef"] = json!({ "apiVersion": "apps/v1", "kind": self.kind, "name": "shop" });
        if self.kind == TargetKind::KnativeService {
            spec["targetRef"] = json!({ "apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "shop" });
        }
        if let Some(analysis) = spec
            .get_mut("analysis")
            .filter(|_| self.provider != "istio")
        {
            for field in ["match", "mirror", "sessionAffinity"] {
                analysis[field] = Value::Null;
            }
        }
        while let Some(field) = plan(&spec).err().map(|error| error.field).filter(|it| {
            [".steps[", ".guard", ".afterPromotion"]
                .iter()
                .any(|part| it.contains(part))
        }) {
            mend(&mut spec["analysis"], &field);
        }
        if plan(&spec).is_err_and(|error| error.field == "spec.rolloutDeadline") {
            spec["rolloutDeadline"] = Value::Null;
        }
        spec
    }
}

/// Changes the part of a step, or takes out the guard or the watch, that this router or kind of target refuses.
fn mend(analysis: &mut Value, field: &str) {
    let Some((index, part)) = field
        .split_once(".steps[")
        .and_then(|(_, rest)| rest.split_once(']'))
    else {
        return analysis[field.split('.').nth(2).unwrap()] = Value::Null;
    };
    let step = analysis["steps"][index.parse::<usize>().unwrap()]
        .as_object_mut()
        .unwrap();
    match part
        .trim_start_matches('.')
        .split(['.', '['])
        .next()
        .unwrap()
    {
        "" => drop(step.insert("weight".into(), 20.into())),
        "weight" => drop(step.insert("weight".into(), 100.into())),
        part => assert!(step.remove(part).is_some(), "{field}"),
    }
}

impl Setup {
    fn replicas(&self) -> u32 {
        match self.subject.kind {
            TargetKind::StatefulSet => self.replicas + 2,
            TargetKind::DaemonSet => self.replicas.max(1),
            _ => self.replicas,
        }
    }

    pub fn story(&self) -> Story {
        let update = if self.recreate {
            Update::RECREATE
        } else {
            Update::default()
        };
        let mut story = Story::new(
            &self.subject.complete(&self.spec.0),
            self.replicas(),
            update,
        );
        story.sim.world.startup = secs(self.startup);
        if self.subject.has_template {
            self.subject.edit(&mut story, &self.spec.0);
        }
        if let Some((held, hold)) = story.sim.change().held.as_mut().zip(self.subject.hold) {
            held.enforcement = hold;
        }
        let has_pods = !matches!(
            self.subject.kind,
            TargetKind::Service | TargetKind::KnativeService
        );
        if self.moves_port && has_pods {
            let [old, new] = PORTS;
            story.sim.change().ports = [(1, old), (2, old), (3, new)].into();
        }
        story.sim.world.flaws.extend(self.flaws.clone());
        story.sim.world.hooks.extend(self.hooks.clone());
        story.sim.change().gateway.delay = secs(self.gateway_delay);
        // Flagger has none of these.
        let is_new = self.subject.is_in_place()
            || self.subject.has_template
            || self.spec.0["analysis"]["steps"].is_array()
            || self.subject.hold.is_some()
            || self.subject.provider == "replicas";
        if let Some(remains) = self.remains.as_ref().filter(|_| !is_new) {
            story.run_for(secs(60));
            if story.status().phase == Some(Phase::Initialized) {
                remains.take_over(&mut story);
            }
        }
        if let Some((spare, is_quota)) = self.spare_room.filter(|_| !self.subject.is_in_place()) {
            // Adoption never borrows, so the cluster fills up afterwards.
            story.run_for(secs(60));
            story.sim.change().room = self.replicas.max(1) + spare;
            story.sim.change().room_is_quota = is_quota;
        }
        story
    }

    /// The replica counts that a person has asked for.
    pub fn sizes(&self, events: &History) -> Vec<u32> {
        let later = events.iter().filter_map(|(_, event)| match event {
            Event::ScaleTarget(replicas)
            | Event::ScalePrimary(replicas)
            | Event::Autoscale(replicas) => Some(*replicas),
            _ => None,
        });
        match self.subject.kind {
            TargetKind::Deployment if self.subject.hold.is_some() => {
                later.chain([self.replicas]).collect()
            }
            TargetKind::Deployment => later.chain([self.replicas.max(1)]).collect(),
            TargetKind::DaemonSet | TargetKind::StatefulSet => vec![self.replicas()],
            TargetKind::Service | TargetKind::KnativeService => vec![1],
        }
    }

    pub fn with_instant_calls(mut self) -> Self {
        self.hooks
            .retain(|(_, reply)| !matches!(reply, Reply::SlowYes(_) | Reply::Hangs));
        // A Service has no pods to start, so with skipAnalysis its rollout takes no time at all. It
        // does not wait for a rollback hook, and even an instant answer may come too late.
        // Beside a held Deployment, such an answer races with the write that starts the canary.
        if matches!(
            self.subject.kind,
            TargetKind::Service | TargetKind::KnativeService
        ) || self.subject.hold.is_some()
        {
            self.hooks.retain(|(kind, _)| *kind != HookKind::Rollback);
        }
        self
    }
}

fn seconds(range: std::ops::Range<u32>) -> impl Strategy<Value = String> {
    range.prop_map(|seconds| format!("{seconds}s"))
}

fn step() -> impl Strategy<Value = Value> {
    let staff = |value| json!([{ "headers": { "x-staff": { "exact": value } } }]);
    let routings = vec![
        json!({ "match": staff("yes") }),
        json!({ "match": staff("all"), "weight": 20 }),
        json!({ "mirror": true }),
        json!({ "weight": 0 }),
    ];
    let weighted = select(&[1, 20, 50, 100][..]).prop_map(|weight| json!({ "weight": weight }));
    let approval = (
        seconds(1..40),
        select(&["rollback", "proceed", "proceed"][..]),
    );
    (
        prop_oneof![2 => weighted, 1 => select(routings)],
        option::of(seconds(1..50)),
        option::weighted(0.25, approval.prop_map(|(deadline, end)| json!({ "deadline": deadline, "onDeadline": end }))),
        option::weighted(0.15, 1..4),
        option::weighted(0.3, subsequence(&["hook", "errors"][..], 1..3)),
    ).prop_map(|(mut step, duration, approval, replicas, checks)| {
        json_patch::merge(&mut step, &json!({ "duration": duration, "approval": approval, "replicas": replicas, "checks": checks }));
        step
    })
}

/// Most of them are weights, and some of those are judged on counts of requests.
fn strategy() -> impl Strategy<Value = Value> {
    let staff = json!([{ "headers": { "x-staff": { "exact": "yes" } } }]);
    let cookies = json!({ "cookieName": "next", "primaryCookieName": "stable" });
    let others = vec![
        json!({ "iterations": 2 }),
        json!({ "iterations": 2, "match": staff }),
        json!({ "iterations": 1, "mirror": true, "mirrorWeight": 50 }),
        json!({ "mirror": true }),
        json!({ "match": staff }),
        json!({ "sessionAffinity": cookies }),
    ];
    let guard = (
        select(&["enforce", "enforce", "report"][..]),
        any::<bool>(),
        2..6,
        option::of(select(&[1, 5000][..])),
        prop::bool::weighted(0.4),
        subsequence(
            vec![
                ("logs", "enforce"),
                ("memory", "enforce"),
                ("by", "path"),
                ("logs", "report"),
            ],
            0..4,
        ),
    );
    let guarded = guard.prop_map(|(mode, is_early, look, least, is_alone, signals)| {
        let mut guard = json!({ "mode": mode, "advanceEarly": is_early, "look": format!("{look}s"), "patience": "12s" });
        signals.into_iter().for_each(|(name, value)| guard[name] = value.into());
        let mut analysis = json!({ "guard": guard, "minRequests": least, "stepWeights": [20, 50, 100] });
        if is_alone {
            (analysis["metrics"], analysis["webhooks"]) = (json!([]), json!([]));
        }
        analysis
    });
    let more = prop_oneof![3 => Just(json!({})), 2 => guarded.clone(), 1 => Just(json!({ "minRequests": 200 })), 1 => Just(json!({ "sessionAffinity": cookies }))];
    let listed = (collection::vec(step(), 1..5), more).prop_map(|(steps, mut analysis)| {
        analysis["steps"] = steps.into();
        analysis
    });
    let repeating = Just(json!({ "stepWeights": [20, 20, 50, 50] }));
    prop_oneof![6 => listed, 3 => Just(json!({})), 4 => select(others), 3 => guarded, 1 => Just(json!({ "minRequests": 200 })), 1 => repeating]
}

fn subject() -> impl Strategy<Value = Subject> {
    let of = |kind, provider| {
        Just(Subject {
            kind,
            provider,
            hold: None,
            has_template: false,
        })
    };
    let providers = select(&["istio", "istio", "kubernetes", "replicas"][..]);
    let holds = select(&[Enforcement::Mutating, Enforcement::Validating][..]);
    let held = (providers, holds).prop_map(|(provider, hold)| Subject {
        kind: TargetKind::Deployment,
        provider,
        hold: Some(hold),
        has_template: false,
    });
    prop_oneof![
        10 => held,
        8 => of(TargetKind::Deployment, "istio"),
        2 => of(TargetKind::Deployment, "kubernetes"),
        2 => of(TargetKind::DaemonSet, "istio"),
        1 => of(TargetKind::DaemonSet, "kubernetes"),
        2 => of(TargetKind::Service, "istio"),
        3 => of(TargetKind::Deployment, "replicas"),
        2 => of(TargetKind::StatefulSet, "istio"),
        1 => of(TargetKind::StatefulSet, "replicas"),
        1 => of(TargetKind::KnativeService, "knative"),
    ]
}

pub fn spec() -> impl Strategy<Value = Spec> {
    let on_deadline = select(&["rollback", "rollback", "proceed"][..]);
    let gate = (
        select(&GATES[..]),
        seconds(1..40),
        option::of(seconds(1..40)),
        on_deadline,
    );
    let gate = gate.prop_map(|(kind, timeout, deadline, on_deadline)| {
        hook(
            kind,
            json!({ "timeout": timeout, "deadline": deadline, "onDeadline": on_deadline }),
        )
    });
    let other = (select(&OTHER_HOOKS[..]), seconds(1..30), 0..2);
    let other = other.prop_map(|(kind, timeout, retries)| {
        hook(kind, json!({ "timeout": timeout, "retries": retries }))
    });
    let on_no_data = select(&["wait", "wait", "pass", "fail"][..]);
    let sides = select(vec![
        json!({}),
        of_both_sides(),
        of_both_sides(),
        compared(),
    ]);
    let mode = option::weighted(0.25, select(&["hold", "report"][..]));
    let metric = (seconds(1..60), seconds(1..60), on_no_data, sides, mode).prop_map(|(window, limit, on_no_data, mut more, mode)| {
        json_patch::merge(&mut more, &json!({ "interval": window, "noDataDeadline": limit, "onNoData": on_no_data, "mode": mode }));
        metric(more)
    });
    let watch = (seconds(20..300), select(&["undo", "undo", "alert"][..]));
    let watch =
        watch.prop_map(|(duration, action)| json!({ "duration": duration, "onFailure": action }));
    let judgement = (
        strategy(),
        option::weighted(0.4, watch),
        prop::bool::weighted(0.3),
    );
    let judgement = judgement.prop_map(|(mut analysis, watch, is_fast)| {
        (analysis["afterPromotion"], analysis["fastRollback"]) = (json!(watch), is_fast.into());
        analysis
    });
    let analysis = (
        seconds(2..20),
        option::of(seconds(0..20)),
        1..4,
        subsequence(&[1, 20, 50, 100][..], 1..4),
        option::of(20..60),
        collection::vec(metric, 0..3),
        collection::vec(prop_oneof![gate, other], 0..5),
        subsequence(&["info", "warn", "error"][..], 0..3),
        judgement,
    );
    let analysis = analysis.prop_map(
        |(interval, drain, threshold, steps, promotion, metrics, hooks, severities, strategy)| {
            let alert =
                |name| json!({ "name": name, "severity": name, "providerRef": { "name": name } });
            let mut analysis = json!({
                "interval": interval, "drain": drain, "threshold": threshold, "stepWeights": steps,
                "stepWeightPromotion": promotion, "metrics": metrics, "webhooks": hooks,
                "alerts": Value::from_iter(severities.into_iter().map(alert)),
            });
            json_patch::merge(&mut analysis, &strategy);
            analysis
        },
    );
    let flags = (
        prop::bool::weighted(0.1),
        any::<bool>(),
        option::weighted(0.3, select(vec![autoscaler(), scaled_object()])),
        prop::bool::weighted(0.3),
        select(&["wait", "borrow", "replace"][..]),
    );
    let whole = option::weighted(0.25, (10..150).prop_map(|seconds| format!("{seconds}s")));
    (analysis, prop_oneof![1..10, 10..60], whole, flags).prop_map(
        |(analysis, deadline, whole, (skip, revert, scaler, fail_fast, on_unschedulable))| {
            Spec(json!({
                "analysis": analysis, "progressDeadlineSeconds": deadline, "skipAnalysis": skip,
                "rolloutDeadline": whole, "revertOnDeletion": revert, "autoscalerRef": scaler,
                "failFast": fail_fast, "onUnschedulable": on_unschedulable,
            }))
        },
    )
}

pub fn release() -> impl Strategy<Value = Release> {
    (1..4_u32, 1..3_u32).prop_map(|(template, config)| Release { template, config })
}

pub fn hook_reply() -> impl Strategy<Value = (HookKind, Reply)> {
    let plain = select(
        &[
            Reply::Yes,
            Reply::No,
            Reply::Hangs,
            Reply::Gone,
            Reply::Uncalled,
        ][..],
    );
    let reply = prop_oneof![4 => plain, 1 => (1..30_u64).prop_map(Reply::SlowYes)];
    (select([&GATES[..], &OTHER_HOOKS].concat()), reply)
}

pub fn setup() -> impl Strategy<Value = Setup> {
    let flaw = select(
        &[
            Flaw::Errors,
            Flaw::Errors,
            Flaw::Crashes,
            Flaw::CrashesAsPrimary,
            Flaw::CrashesLater,
            Flaw::Worse,
            Flaw::HarmsBoth,
            Flaw::ErrorsAsPrimary,
            Flaw::Stalls,
            Flaw::Exception,
            Flaw::Leak,
            Flaw::RareErrors,
        ][..],
    );
    let flaws = collection::vec((release(), flaw), 0..6);
    let timing = (0..8_u64, 0..4_u64);
    (
        (
            spec(),
            (subject(), prop::bool::weighted(0.25)).prop_map(|(subject, has_template)| Subject {
                has_template,
                ..subject
            }),
        ),
        (0..4_u32, option::weighted(0.3, (0..3_u32, any::<bool>()))),
        (any::<bool>(), prop::bool::weighted(0.25)),
        timing,
        flaws,
        collection::vec(hook_reply(), 0..3),
        option::weighted(0.2, remains()),
    )
        .prop_map(
            |(
                (spec, subject),
                (replicas, spare_room),
                (recreate, moves_port),
                (startup, gateway_delay),
                flaws,
                hooks,
                remains,
            )| {
                Setup {
                    spec,
                    subject,
                    replicas,
                    recreate,
                    moves_port,
                    spare_room,
                    startup,
                    gateway_delay,
                    flaws,
                    hooks,
                    remains,
                }
            },
        )
}
