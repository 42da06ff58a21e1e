//! Random specs, and random things that happen to them.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::{collection, option};
use serde_json::{Value, json};
use serin::api::{Command, Phase, TargetKind, Verb};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::{Conduct, Deployment, Load, Release, Role};
use serin::workload::Strategy as Update;

use super::flagger::{Remains, remains};
use crate::story::{Story, autoscaler, hook, metric, plan, scaled_object, secs};
use crate::world::{Backend, Flaw, Reply};

const GATES: [HookKind; 3] = [
    HookKind::ConfirmRollout,
    HookKind::ConfirmTrafficIncrease,
    HookKind::ConfirmPromotion,
];
const OTHER_HOOKS: [HookKind; 4] = [
    HookKind::PreRollout,
    HookKind::Rollout,
    HookKind::PostRollout,
    HookKind::Rollback,
];
const CONDUCTS: [Conduct; 7] = [
    Conduct::Reports,
    Conduct::Reports,
    Conduct::Reports,
    Conduct::Silent,
    Conduct::Ignores,
    Conduct::Refuses,
    Conduct::Outranked,
];
const VERBS: [Verb; 12] = [
    Verb::Approve,
    Verb::Abort,
    Verb::Retry,
    Verb::Extend,
    Verb::Promote,
    Verb::Pause,
    Verb::Resume,
    Verb::Resume,
    Verb::Force,
    Verb::Undo,
    Verb::Reconfigure,
    Verb::Reconfigure,
];

#[derive(Clone, Debug)]
pub struct Setup {
    spec: Spec,
    pub subject: Subject,
    replicas: u32,
    recreate: bool,
    /// Room for this many pods beside the first replicas, if the cluster is that small.
    spare_room: Option<u32>,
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
}

/// Changes to the stories' spec.
#[derive(Clone)]
pub struct Spec(Value);

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    Push(Release),
    /// Pushes, and goes on until the rollout is in this phase, so that faults hit short phases too.
    Reach(Release, Phase),
    Edit(Spec),
    InvalidEdit,
    Suspend(bool),
    Delete,
    Command(Verb),
    Hook(HookKind, Reply),
    Chat(Reply),
    Metrics(Backend),
    /// For so many seconds, or for good.
    BreakPods(Role, Option<u64>),
    /// The same through no fault of theirs.
    LoseNodes(Role, Option<u64>),
    EvictPods(Role),
    /// Whether the app has any users.
    Traffic(bool),
    /// As a GitOps tool that holds `replicas` does.
    ScaleTarget(u32),
    /// A tool removes `replicas`, and Kubernetes defaults it to 1, which nobody has asked for.
    ResetReplicas,
    ScalePrimary(u32),
    DeletePrimary,
    /// As a change of its selector takes: it loses its pods.
    RecreateTarget,
    /// Gives it a revision that was never pushed.
    CorruptPrimary,
    DeleteSnapshots,
    DeleteConfigCopies,
    DeleteRoute,
    DeleteScaler,
    GatewayDown(bool),
    RouteUnavailable(bool),
    /// One of several `routeRefs` is deleted, or is back.
    LacksARoute(bool),
    Gateway(Conduct),
    ResetRoute(u8),
    ConfigUnreadable(bool),
    PrimaryUnreadable(bool),
    RefuseWrites(bool),
    Crash(u64),
    StallWatches(u64),
}

impl Subject {
    fn is_in_place(self) -> bool {
        matches!(
            self.kind,
            TargetKind::StatefulSet | TargetKind::KnativeService
        )
    }

    /// Only a primary that is a copy of its pods has config of its own.
    fn holding(self, release: Release) -> Release {
        match self.kind {
            TargetKind::Service | TargetKind::StatefulSet | TargetKind::KnativeService => Release {
                config: 1,
                ..release
            },
            _ => release,
        }
    }

    /// Leaves out what the provider would refuse.
    pub fn complete(self, changes: &Value) -> Value {
        let mut spec = changes.clone();
        spec["provider"] = self.provider.into();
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
            if self.provider == "kubernetes" {
                analysis["guard"] = Value::Null;
            }
        }
        if plan(&spec).is_err_and(|error| error.field == "spec.rolloutDeadline") {
            spec["rolloutDeadline"] = Value::Null;
        }
        spec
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
        story.sim.world.flaws.extend(self.flaws.clone());
        story.sim.world.hooks.extend(self.hooks.clone());
        story.sim.change().gateway.delay = secs(self.gateway_delay);
        // Flagger has none of these.
        let is_new = self.subject.is_in_place() || self.subject.provider == "replicas";
        if let Some(remains) = self.remains.as_ref().filter(|_| !is_new) {
            story.run_for(secs(60));
            if story.status().phase == Some(Phase::Initialized) {
                remains.take_over(&mut story);
            }
        }
        if let Some(spare) = self.spare_room.filter(|_| !self.subject.is_in_place()) {
            // Adoption never borrows, so the cluster fills up afterwards.
            story.run_for(secs(60));
            story.sim.change().room = self.replicas.max(1) + spare;
        }
        story
    }

    /// The replica counts that a person has asked for.
    pub fn sizes(&self, events: &History) -> Vec<u32> {
        let later = events.iter().filter_map(|(_, event)| match event {
            Event::ScaleTarget(replicas) | Event::ScalePrimary(replicas) => Some(*replicas),
            _ => None,
        });
        match self.subject.kind {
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
        if matches!(
            self.subject.kind,
            TargetKind::Service | TargetKind::KnativeService
        ) {
            self.hooks.retain(|(kind, _)| *kind != HookKind::Rollback);
        }
        self
    }
}

impl Event {
    pub fn happen(&self, story: &mut Story, subject: Subject) {
        let now = story.sim.now();
        match *self {
            // The two sides are one object, which has no primary to lose or to size by itself.
            Self::ScaleTarget(_)
            | Self::ScalePrimary(_)
            | Self::DeletePrimary
            | Self::CorruptPrimary
            | Self::RecreateTarget
                if subject.is_in_place() => {}
            Self::Push(release) => story.push(subject.holding(release)),
            Self::Reach(release, phase) => {
                story.push(subject.holding(release));
                let until = now + secs(120);
                while story.turn(until) && story.status().phase != Some(phase) {}
            }
            Self::Edit(Spec(ref changes)) => story.edit(&subject.complete(changes)),
            Self::InvalidEdit => story.edit(&json!({ "analysis": { "interval": "5min" } })),
            Self::Suspend(suspend) => {
                let canary = &mut story.sim.change().canary;
                canary.edit(canary.spec.clone().map(|plan| serin::plan::Plan {
                    suspend,
                    ..(*plan).clone()
                }));
                canary.suspend = suspend;
            }
            Self::Delete => story.sim.change().canary.deleting = true,
            Self::Command(action) => {
                let command = Command {
                    by: Some("20s".into()),
                    ..Command::next(action, story.status())
                };
                story.sim.change().canary.send(&command);
            }
            Self::Hook(kind, reply) => drop(story.sim.world.hooks.insert(kind, reply)),
            Self::Chat(reply) => story.sim.world.chat = Some(reply),
            Self::Metrics(backend) => story.sim.world.backend = backend,
            Self::BreakPods(role, seconds) => {
                if let Some(deployment) = story.sim.change().deployment(role) {
                    deployment.break_pods(seconds.map(|seconds| now + secs(seconds)));
                }
            }
            Self::LoseNodes(role, seconds) => {
                if let Some(deployment) = story.sim.change().deployment(role) {
                    deployment.lose_nodes(seconds.map(|seconds| now + secs(seconds)));
                }
            }
            Self::EvictPods(role) => {
                (story.sim.change().deployment(role).into_iter()).for_each(Deployment::evict_pods)
            }
            Self::Traffic(has) => {
                story.sim.world.load.rate = if has { Load::default().rate } else { 0.0 }
            }
            Self::LacksARoute(is) => story.sim.change().gateway.lacks_a_route = is,
            Self::ScaleTarget(replicas) => story
                .sim
                .change()
                .deployment(Role::Canary)
                .unwrap()
                .scale(replicas),
            Self::ResetReplicas => {
                let target = story.sim.change().deployment(Role::Canary).unwrap();
                if target.kind == TargetKind::Deployment && target.replicas != 1 {
                    target.scale(1);
                    target.replicas_were_reset = true;
                }
            }
            Self::ScalePrimary(replicas) => {
                let primary = story.sim.change().primary.iter_mut();
                primary.for_each(|primary| primary.scale(replicas));
            }
            Self::RecreateTarget => (story.sim.change().target.iter_mut())
                .for_each(|target| target.pods.retain(|_| target.kind == TargetKind::Service)),
            Self::DeletePrimary => story.sim.change().primary = None,
            Self::CorruptPrimary => {
                let stranger = Release {
                    template: 99,
                    config: 1,
                };
                let primary = story.sim.change().primary.iter_mut();
                primary.for_each(|primary| primary.run(stranger));
                story.auditor.primary_was_edited(story.sim.cluster());
            }
            Self::DeleteSnapshots => story.sim.change().snapshots.clear(),
            Self::DeleteConfigCopies => {
                let cluster = story.sim.change();
                (cluster.lost_copies).extend(cluster.snapshots.keys().cloned());
            }
            Self::DeleteRoute => {
                story.sim.change().gateway.written = None;
                story.auditor.route_was_reset();
            }
            Self::DeleteScaler => story.sim.change().held_replicas = None,
            Self::GatewayDown(down) => story.sim.change().gateway.is_down = down,
            Self::RouteUnavailable(is) => {
                story.sim.change().gateway.unavailable =
                    is.then(|| "its kind is not installed".into());
            }
            Self::Gateway(conduct) => story.sim.change().gateway.conduct = conduct,
            Self::ResetRoute(canary) => {
                let gateway = &mut story.sim.change().gateway;
                if gateway.written.is_some() {
                    gateway.write(Routing::Split { canary }, now);
                    story.auditor.route_was_reset();
                }
            }
            Self::ConfigUnreadable(is) => story.sim.change().config_is_unreadable = is,
            Self::PrimaryUnreadable(is) => story.sim.change().primary_is_unreadable = is,
            // A crash forgets the error, and storing it again is a write: no time would pass.
            Self::RefuseWrites(_) if story.sim.crash_after_every_write => {}
            Self::RefuseWrites(is) => story.sim.change().refuses_writes = is,
            Self::Crash(seconds) => story.crash(secs(seconds)),
            Self::StallWatches(seconds) => story.sim.stall_watches(secs(seconds)),
        }
    }
}

fn seconds(range: std::ops::Range<u32>) -> impl Strategy<Value = String> {
    range.prop_map(|seconds| format!("{seconds}s"))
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
    );
    let guarded = guard.prop_map(|(mode, is_early, look, least, is_alone)| {
        let guard = json!({ "mode": mode, "advanceEarly": is_early, "look": format!("{look}s"), "patience": "12s" });
        let mut analysis = json!({ "guard": guard, "minRequests": least, "stepWeights": [20, 50, 100] });
        if is_alone {
            (analysis["metrics"], analysis["webhooks"]) = (json!([]), json!([]));
        }
        analysis
    });
    prop_oneof![3 => Just(json!({})), 4 => select(others), 3 => guarded, 1 => Just(json!({ "minRequests": 200 }))]
}

fn subject() -> impl Strategy<Value = Subject> {
    let of = |kind, provider| Just(Subject { kind, provider });
    prop_oneof![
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

fn spec() -> impl Strategy<Value = Spec> {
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
    let metric =
        (seconds(1..60), seconds(1..60), on_no_data).prop_map(|(window, limit, on_no_data)| {
            metric(json!({ "interval": window, "noDataDeadline": limit, "onNoData": on_no_data }))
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
        strategy(),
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

fn release() -> impl Strategy<Value = Release> {
    (1..4_u32, 1..3_u32).prop_map(|(template, config)| Release { template, config })
}

fn hook_reply() -> impl Strategy<Value = (HookKind, Reply)> {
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
        ][..],
    );
    let flaws = collection::vec((release(), flaw), 0..4);
    let timing = (0..8_u64, 0..4_u64);
    (
        (spec(), subject()),
        (0..4_u32, option::weighted(0.3, 0..3_u32)),
        any::<bool>(),
        timing,
        flaws,
        collection::vec(hook_reply(), 0..3),
        option::weighted(0.2, remains()),
    )
        .prop_map(
            |(
                (spec, subject),
                (replicas, spare_room),
                recreate,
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

/// What takes the evidence away, or could be taken for the release's fault. A MetricTemplate that is
/// broken or deleted answers as a backend that is down.
fn disruption() -> impl Strategy<Value = Event> {
    let role = || select(&[Role::Canary, Role::Primary][..]);
    let lasting = option::weighted(0.8, 1..90_u64);
    prop_oneof![
        3 => role().prop_map(Event::EvictPods),
        3 => (role(), lasting).prop_map(|(role, seconds)| Event::LoseNodes(role, seconds)),
        2 => prop::bool::weighted(0.6).prop_map(Event::LacksARoute),
        2 => select(&[Backend::Works, Backend::Down, Backend::Empty][..]).prop_map(Event::Metrics),
        1 => any::<bool>().prop_map(Event::Traffic),
    ]
}

/// What users, pods, the gateway and the metrics backend do.
fn cluster_event() -> impl Strategy<Value = Event> {
    let role = select(&[Role::Canary, Role::Primary][..]);
    let backend = select(
        &[
            Backend::Works,
            Backend::Works,
            Backend::Empty,
            Backend::Nan,
            Backend::Down,
        ][..],
    );
    prop_oneof![
        16 => release().prop_map(Event::Push),
        12 => select(&VERBS[..]).prop_map(Event::Command),
        10 => disruption(),
        2 => spec().prop_map(Event::Edit),
        1 => Just(Event::InvalidEdit),
        3 => prop::bool::weighted(0.3).prop_map(Event::Suspend),
        4 => backend.prop_map(Event::Metrics),
        8 => (role, option::weighted(0.8, 1..30_u64)).prop_map(|(role, seconds)| Event::BreakPods(role, seconds)),
        2 => (0..4_u32).prop_map(Event::ScaleTarget),
        2 => Just(Event::ResetReplicas),
        1 => (0..4_u32).prop_map(Event::ScalePrimary),
        6 => select(vec![
            Event::DeletePrimary,
            Event::RecreateTarget,
            Event::CorruptPrimary,
            Event::DeleteSnapshots,
            Event::DeleteConfigCopies,
            Event::DeleteRoute,
            Event::DeleteScaler,
        ]),
        3 => prop::bool::weighted(0.3).prop_map(Event::GatewayDown),
        2 => prop::bool::weighted(0.4).prop_map(Event::RouteUnavailable),
        3 => select(&CONDUCTS[..]).prop_map(Event::Gateway),
        1 => select(&[0, 50, 100][..]).prop_map(Event::ResetRoute),
        2 => prop::bool::weighted(0.4).prop_map(Event::ConfigUnreadable),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        60 => cluster_event(),
        8 => hook_reply().prop_map(|(kind, reply)| Event::Hook(kind, reply)),
        3 => select(&[Reply::Yes, Reply::No, Reply::Hangs, Reply::RateLimited][..]).prop_map(Event::Chat),
        1 => Just(Event::Metrics(Backend::Hangs)),
        1 => Just(Event::Delete),
        3 => prop::bool::weighted(0.3).prop_map(Event::PrimaryUnreadable),
        3 => prop::bool::weighted(0.3).prop_map(Event::RefuseWrites),
        10 => prop_oneof![0..3_u64, 3..60_u64, 60..5000_u64].prop_map(Event::Crash),
        6 => (1..60_u64).prop_map(Event::StallWatches),
    ]
}

/// Each event with the milliseconds before it.
pub type History = Vec<(u64, Event)>;

fn pause() -> impl Strategy<Value = u64> {
    prop_oneof![0..3000_u64, 3000..30_000_u64, 30_000..120_000_u64]
}

/// A history in which the controller and its view of the cluster are sound.
pub fn cluster_history() -> impl Strategy<Value = History> {
    collection::vec((pause(), cluster_event()), 1..25)
}

pub fn any_history() -> impl Strategy<Value = History> {
    use Phase::{Failed, Finalising, Progressing, Promoting, Waiting, WaitingPromotion};
    let phase = select(
        &[
            Waiting,
            Progressing,
            WaitingPromotion,
            Promoting,
            Finalising,
            Failed,
        ][..],
    );
    let reach = (
        pause(),
        (release(), phase).prop_map(|(release, phase)| Event::Reach(release, phase)),
    );
    let burst = collection::vec((prop_oneof![0..200_u64, 0..15_000_u64], any_event()), 1..4);
    let aimed = (reach, burst).prop_map(|(reach, burst)| [vec![reach], burst].concat());
    // A push that only the API server knows of.
    let hidden = (0..30_000_u64, release()).prop_map(|(pause, release)| {
        vec![(pause, Event::StallWatches(40)), (0, Event::Push(release))]
    });
    let steps = (pause(), release())
        .prop_map(|(pause, release)| (pause, Event::Reach(release, Progressing)));
    let disrupted = (steps, collection::vec((0..20_000_u64, disruption()), 1..4))
        .prop_map(|(reach, burst)| [vec![reach], burst].concat());
    let single = (pause(), any_event()).prop_map(|event| vec![event]);
    let episode = prop_oneof![4 => aimed, 2 => disrupted, 1 => hidden, 4 => single];
    collection::vec(episode, 1..12).prop_map(|episodes| episodes.concat())
}
