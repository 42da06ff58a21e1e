//! What happens to a Canary in a random history.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};
use serde_json::json;
use serin::api::{Command, Phase, TargetKind, Verb};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::{Conduct, Deployment, Load, Release, Role};
use serin::workload::Hold;

use super::inputs::{GATES, OTHER_HOOKS, PORTS, Spec, Subject, hook_reply, release, spec};
use crate::story::{Story, secs};
use crate::world::{Backend, Reply};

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
pub enum Event {
    Push(Release),
    /// Pushes, and goes on until the rollout is in this phase, so that faults hit short phases too.
    Reach(Release, Phase),
    Edit(Spec),
    /// Gives the RolloutTemplate this analysis, which may not fit the Canary, or deletes it.
    EditTemplate(Option<Spec>),
    /// Puts a step with an approval into the list, or takes one out.
    EditSteps(usize, bool),
    InvalidEdit,
    Suspend(bool),
    Delete,
    /// `kubectl replace`
    ReplaceCanary,
    /// `kubectl replace --force`
    RecreateCanary,
    /// Gives the Canary this `targetPort`, until the next edit of all its spec.
    EditPort(i32),
    Command(Verb),
    /// Its sender looks, and sends it so many seconds later. It then waits for 15 seconds.
    LateCommand(Verb, u64),
    Hook(HookKind, Reply),
    Chat(Reply),
    Metrics(Backend),
    /// It is down for so many seconds, and comes back without its data.
    RestartPrometheus(u64),
    /// It is away for so many seconds, and comes back with its gates closed.
    RestartTester(u64),
    /// For so many seconds, or for good.
    BreakPods(Role, Option<u64>),
    /// The same through no fault of theirs.
    LoseNodes(Role, Option<u64>),
    EvictPods(Role),
    EvictOnePod(Role),
    /// Whether something that both sides depend on fails.
    Outage(bool),
    /// Whether the app has any users.
    Traffic(bool),
    /// As a GitOps tool that holds `replicas` does.
    ScaleTarget(u32),
    /// A tool removes `replicas`, and Kubernetes defaults it to 1, which nobody has asked for.
    ResetReplicas,
    ScalePrimary(u32),
    /// The primary's autoscaler wants so many pods, and keeps to the bounds that it has.
    Autoscale(u32),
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
    /// One write fails, after so many others.
    FailWrite(u32),
    Crash(u64),
    StallWatches(u64),
}

impl Event {
    pub fn happen(&self, story: &mut Story, subject: Subject) {
        let now = story.sim.now();
        match *self {
            // The two sides are one object, which has no primary to lose or to size by itself.
            Self::ScaleTarget(_)
            | Self::ScalePrimary(_)
            | Self::Autoscale(_)
            | Self::DeletePrimary
            | Self::CorruptPrimary
            | Self::RecreateTarget
                if subject.is_in_place() => {}
            _ if subject.hold.is_some() && self.happen_in_place(story) => {}
            Self::Push(release) => story.push(subject.holding(release)),
            Self::Reach(release, phase) => {
                story.push(subject.holding(release));
                let until = now + secs(120);
                while story.turn(until) && story.status().phase != Some(phase) {}
            }
            Self::Edit(Spec(ref changes)) => subject.edit(story, changes),
            Self::EditTemplate(Some(Spec(ref changes))) => {
                story.edit_template(&subject.complete(changes))
            }
            Self::EditTemplate(None) => story.sim.change().template = None,
            Self::EditSteps(index, inserts) => {
                let mut changes = story.changes.clone();
                if let Some(steps) = changes["analysis"]["steps"].as_array_mut() {
                    match (inserts, steps.len()) {
                        (false, count @ 2..) => drop(steps.remove(index % count)),
                        (_, count) => steps.insert(
                            index % (count + 1),
                            json!({ "weight": 50, "approval": { "deadline": "20s" } }),
                        ),
                    }
                    subject.edit(story, &changes);
                }
            }
            Self::Suspend(suspend)
                if let Some(mut spec) = story.sim.cluster().canary.templated.clone() =>
            {
                spec["suspend"] = suspend.into();
                story.sim.change().canary.edit_templated(spec);
            }
            Self::InvalidEdit => story.edit(&json!({ "analysis": { "interval": "5min" } })),
            Self::Suspend(suspend) => {
                let canary = &mut story.sim.change().canary;
                canary.edit(canary.spec.clone().map(|plan| serin::plan::Plan {
                    suspend,
                    ..(*plan).clone()
                }));
                canary.suspend = suspend;
            }
            Self::Delete => delete(story),
            Self::ReplaceCanary | Self::RecreateCanary if story.sim.cluster().canary.deleting => {}
            Self::ReplaceCanary => story.sim.change().canary.replace(),
            Self::RecreateCanary => recreate(story),
            Self::EditPort(port) => {
                let mut changes = story.changes.clone();
                changes["service"] = json!({ "port": 80, "targetPort": port });
                subject.edit(story, &changes);
            }
            Self::Command(action) => {
                let command = Command {
                    by: Some("20s".into()),
                    ..Command::next(action, story.status())
                };
                story.sim.change().canary.send(&command);
            }
            Self::LateCommand(action, delay) => {
                let seen = Command::next(action, story.status());
                story.run_for(secs(delay));
                let command = Command {
                    serial: Command::next(action, story.status()).serial,
                    by: Some("20s".into()),
                    expires: Some(story.sim.now() + secs(15)),
                    ..seen
                };
                story.sim.change().canary.send(&command);
            }
            Self::Hook(kind, reply) => drop(story.sim.world.hooks.insert(kind, reply)),
            Self::Chat(reply) => story.sim.world.chat = Some(reply),
            Self::Metrics(backend) => story.sim.world.backend = backend,
            Self::RestartPrometheus(seconds) => {
                let backend = std::mem::replace(&mut story.sim.world.backend, Backend::Down);
                story.run_for(secs(seconds));
                story.sim.world.backend = backend;
                story.sim.world.data_since = story.sim.now();
            }
            Self::RestartTester(seconds) => {
                let hooks = &mut story.sim.world.hooks;
                let mut later = hooks.clone();
                later.extend(GATES.map(|kind| (kind, Reply::No)));
                hooks.extend(
                    GATES
                        .iter()
                        .chain(&OTHER_HOOKS)
                        .map(|it| (*it, Reply::Gone)),
                );
                story.run_for(secs(seconds));
                story.sim.world.hooks = later;
            }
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
            Self::EvictOnePod(role) => {
                (story.sim.change().deployment(role).into_iter()).for_each(Deployment::evict_pod)
            }
            Self::Outage(is) => story.sim.world.outage = is.then_some(now),
            Self::Traffic(has) => {
                story.sim.world.load.rate = if has { Load::default().rate } else { 0.0 }
            }
            Self::LacksARoute(is) => story.sim.change().gateway.lacks_a_route = is,
            Self::ScaleTarget(replicas) => story.scale(Role::Canary, replicas),
            Self::ResetReplicas => {
                let target = story.sim.change().deployment(Role::Canary).unwrap();
                if target.kind == TargetKind::Deployment && target.replicas != 1 {
                    target.scale(1);
                    target.replicas_were_reset = true;
                }
            }
            Self::ScalePrimary(replicas) => story.scale(Role::Primary, replicas),
            Self::Autoscale(wanted) => autoscale(story, wanted),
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
            Self::RefuseWrites(_) | Self::FailWrite(_) if story.sim.crash_after_every_write => {}
            Self::RefuseWrites(is) => story.sim.change().refuses_writes = is,
            Self::FailWrite(after) => story.sim.change().writes_until_failure = Some(after),
            Self::Crash(seconds) => story.crash(secs(seconds)),
            Self::StallWatches(seconds) => story.sim.stall_watches(secs(seconds)),
        }
    }
}

impl Event {
    /// Whether it means something else for a Deployment that is released in place.
    fn happen_in_place(&self, story: &mut Story) -> bool {
        let has_canary = story
            .sim
            .cluster()
            .target
            .iter()
            .any(|it| it.canary_release().is_some());
        match *self {
            Self::ScaleTarget(_) => return !has_canary,
            Self::Autoscale(replicas) => {
                story
                    .sim
                    .change()
                    .primary
                    .iter_mut()
                    .for_each(|it| it.is_autoscaled = true);
                // An autoscaler leaves a workload without replicas alone.
                if story.sim.cluster().primary.iter().any(|it| it.replicas > 0) {
                    story.scale(Role::Primary, replicas);
                }
            }
            Self::DeletePrimary => {
                story.sim.change().recreate_held();
                story.auditor.held_was_recreated();
            }
            Self::RecreateTarget => story
                .sim
                .change()
                .target
                .iter_mut()
                .for_each(Deployment::delete_canary),
            // A tool applies the Service again.
            Self::ResetReplicas | Self::ResetRoute(0) => {
                story
                    .sim
                    .change()
                    .held
                    .iter_mut()
                    .for_each(|it| it.selected_hash = None);
                story.auditor.selector_was_reset();
                return matches!(self, Self::ResetReplicas);
            }
            // `kubectl rollout pause`
            Self::CorruptPrimary => story.sim.change().pause_held(),
            Self::DeleteConfigCopies => {
                story
                    .sim
                    .change()
                    .held
                    .iter_mut()
                    .for_each(|it| it.config += 1);
                story.auditor.config_changed();
            }
            _ => return false,
        }
        true
    }
}

/// Nothing can hand an app back whose Canary is deleted before its finalizer has returned.
fn delete(story: &mut Story) {
    let canary = &mut story.sim.change().canary;
    canary.deleting |= canary.has_finalizer || canary.status.phase.is_none();
}

fn recreate(story: &mut Story) {
    delete(story);
    let until = story.sim.now() + secs(600);
    let is_going = |story: &Story| {
        let canary = &story.sim.cluster().canary;
        canary.deleting && !canary.is_gone()
    };
    while is_going(story) && story.turn(until) {}
    if story.sim.cluster().canary.is_gone() {
        story.sim.create_canary();
        story.auditor.canary_was_recreated();
    }
}

fn autoscale(story: &mut Story, wanted: u32) {
    let cluster = story.sim.cluster();
    let has_scaler = cluster
        .canary
        .spec
        .iter()
        .any(|plan| plan.autoscaler.is_some());
    // An autoscaler leaves a workload without replicas alone.
    if !has_scaler || cluster.primary.as_ref().is_none_or(|it| it.replicas == 0) {
        return;
    }
    let allowed = match cluster.held_replicas {
        Some(Hold::Exactly(replicas)) => {
            let has_borrowed = !story.told(serin::api::Reason::RoomBorrowed).is_empty();
            assert!(has_borrowed, "promise 10: the app cannot grow");
            replicas.max(1)
        }
        Some(Hold::AtLeast(replicas) | Hold::From(replicas)) => wanted.max(replicas),
        None => wanted,
    };
    story.scale(Role::Primary, allowed);
}

/// What people, tools, autoscalers and evictions do to the app's objects.
fn other_writer() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => (0..5_u32).prop_map(Event::ScaleTarget),
        3 => (0..7_u32).prop_map(Event::ScalePrimary),
        2 => (1..7_u32).prop_map(Event::Autoscale),
        3 => select(&[Role::Canary, Role::Primary][..]).prop_map(Event::EvictOnePod),
        1 => Just(Event::EvictPods(Role::Primary)),
        1 => Just(Event::ResetRoute(0)),
        2 => release().prop_map(Event::Push),
    ]
}

/// Others write in mid-rollout, perhaps in a pause.
fn interference() -> impl Strategy<Value = History> {
    let writes = collection::vec((0..12_000_u64, other_writer()), 1..4);
    (
        pause(),
        release(),
        option::weighted(0.3, 0..25_000_u64),
        writes,
    )
        .prop_map(|(delay, release, paused_after, writes)| {
            let pause = paused_after.map(|after| (after, Event::Command(Verb::Pause)));
            let resume = paused_after.map(|after| (after, Event::Command(Verb::Resume)));
            let reach = (delay, Event::Reach(release, Phase::Progressing));
            [reach]
                .into_iter()
                .chain(pause)
                .chain(writes)
                .chain(resume)
                .collect()
        })
}

/// A tool puts back the replicas and the route that Git has, again and again.
fn self_healing() -> impl Strategy<Value = History> {
    (1..5_u32, 500..8000_u64, 2..6_usize).prop_map(|(replicas, period, times)| {
        vec![
            [
                (period, Event::ScaleTarget(replicas)),
                (0, Event::ResetRoute(0))
            ];
            times
        ]
        .concat()
    })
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
        2 => any::<bool>().prop_map(Event::Outage),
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
        4 => other_writer(),
        2 => spec().prop_map(Event::Edit),
        3 => select(&PORTS[..]).prop_map(Event::EditPort),
        2 => option::weighted(0.7, spec()).prop_map(Event::EditTemplate),
        3 => (0..5_usize, any::<bool>()).prop_map(|(index, inserts)| Event::EditSteps(index, inserts)),
        3 => Just(Event::Command(Verb::Approve)),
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
        4 => (select(&VERBS[..]), 0..30_u64).prop_map(|(verb, delay)| Event::LateCommand(verb, delay)),
        1 => Just(Event::Metrics(Backend::Hangs)),
        1 => Just(Event::Delete),
        3 => Just(Event::ReplaceCanary),
        3 => Just(Event::RecreateCanary),
        2 => (0..30_u64).prop_map(Event::RestartPrometheus),
        2 => (0..30_u64).prop_map(Event::RestartTester),
        3 => prop::bool::weighted(0.3).prop_map(Event::PrimaryUnreadable),
        3 => prop::bool::weighted(0.3).prop_map(Event::RefuseWrites),
        10 => prop_oneof![0..3_u64, 3..60_u64, 60..5000_u64].prop_map(Event::Crash),
        6 => (1..60_u64).prop_map(Event::StallWatches),
        4 => (0..6_u32).prop_map(Event::FailWrite),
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
    use Phase::{Failed, Finalising, Progressing, Promoting, Succeeded, Waiting, WaitingPromotion};
    let phase = select(
        &[
            Waiting,
            Progressing,
            WaitingPromotion,
            Promoting,
            Finalising,
            Failed,
            Succeeded,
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
    let outage = (
        pause(),
        release(),
        select(&[Progressing, Succeeded][..]),
        pause(),
        any_event(),
    );
    let outage = outage.prop_map(|(delay, release, phase, lasting, event)| {
        let begin = [
            (delay, Event::Reach(release, phase)),
            (delay / 10, Event::Outage(true)),
        ];
        [
            &begin[..],
            &[(lasting / 2, event), (lasting / 2, Event::Outage(false))],
        ]
        .concat()
    });
    let single = (pause(), any_event()).prop_map(|event| vec![event]);
    let episode = prop_oneof![4 => aimed, 2 => disrupted, 2 => outage, 3 => interference(), 1 => self_healing(), 1 => hidden, 4 => single];
    collection::vec(episode, 1..12).prop_map(|episodes| episodes.concat())
}
