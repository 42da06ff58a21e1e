//! The three `confirm-*` gates.

use futures::future::join_all;
use serin::api::Waiting;

use crate::support::*;

const KINDS: [&str; 3] = [
    "confirm-rollout",
    "confirm-traffic-increase",
    "confirm-promotion",
];

/// An app whose release stands at a gate that will not open.
pub struct Blocked<'a> {
    pub app: App<'a>,
    pub waiting: Waiting,
    timeout: u64,
}

impl<'a> Blocked<'a> {
    /// One for an endpoint that refuses, one that hangs and one that is gone.
    pub async fn in_each_way(ns: &'a Namespace, kind: &str, timeout: u64) -> Vec<Self> {
        let apps = [Reply::Refuse, Reply::Hang, Reply::Gone].map(async |reply| {
            let name = format!("{reply:?}").to_lowercase();
            let settings = json!({ "timeout": format!("{timeout}s") });
            let hook = Endpoint::new(reply).await.hook_with(kind, settings);
            App::start_from(ns, deployment(&name), with_hooks(&[hook])).await
        });
        let released = join_all(apps).await.into_iter().map(async |app| {
            app.release(2).await;
            let waiting = app.at_gate(kind).await;
            Self {
                app,
                waiting,
                timeout,
            }
        });
        join_all(released).await
    }

    pub async fn times_out(&self) {
        let Waiting {
            subject,
            since,
            deadline,
            ..
        } = &self.waiting;
        assert_eq!(*deadline, *since + seconds(self.timeout));
        let rollout = self.app.expires(Reason::GateTimedOut).await;
        assert_eq!(rollout.end.since(*since).as_secs(), self.timeout);
        assert_mentions(&rollout.message, subject.split('/').next().unwrap());
        self.app.rests_on(1).await;
    }
}

async fn times_out(kind: &str) {
    let ns = Namespace::managed().await;
    for blocked in Blocked::in_each_way(&ns, kind, 8).await {
        blocked.times_out().await;
    }
}

#[tokio::test]
async fn confirm_rollout_times_out_whether_it_refuses_hangs_or_is_gone() {
    times_out("confirm-rollout").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn confirm_traffic_increase_times_out_whether_it_refuses_hangs_or_is_gone() {
    times_out("confirm-traffic-increase").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn confirm_promotion_times_out_whether_it_refuses_hangs_or_is_gone() {
    times_out("confirm-promotion").await;
}

#[tokio::test]
async fn an_approval_in_time_opens_each_and_promotes() {
    let ns = Namespace::managed().await;
    let gates = join_all(KINDS.map(async |kind| (kind, Endpoint::new(Reply::Refuse).await))).await;
    let hook = |(kind, gate): &(&str, Endpoint)| gate.hook_with(kind, json!({ "timeout": "30s" }));
    let app = App::start(&ns, with_hooks(&gates.iter().map(hook).collect::<Vec<_>>())).await;

    app.release(2).await;
    let held = [
        (Phase::Waiting, 0),
        (Phase::Progressing, 0),
        (Phase::WaitingPromotion, 50),
    ];
    for ((kind, gate), (phase, weight)) in gates.iter().zip(held) {
        app.at_gate(kind).await;
        gate.called(3).await;
        let status = app.status();
        assert_eq!((status.phase, status.canary_weight), (Some(phase), weight));
        assert_mentions(&status.waiting.unwrap().last_answer.unwrap(), "403");
        gate.reply(Reply::Approve);
    }
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
}

#[tokio::test]
async fn is_asked_once_more_just_before_it_expires() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let hook = gate.hook_with("confirm-rollout", json!({ "timeout": "10s" }));
    let analysis = json!({ "interval": "1h", "drain": "1s", "webhooks": [hook] });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;

    app.release(2).await;
    gate.called(1).await;
    gate.reply(Reply::Approve);
    app.weight(50).await;
    assert_eq!(gate.calls().len(), 2);
}

#[tokio::test]
async fn deadline_takes_precedence_over_timeout_and_may_proceed() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Hang).await;
    let settings = json!({ "timeout": "1s", "deadline": "8s", "onDeadline": "proceed" });
    let app = App::start(
        &ns,
        with_hooks(&[gate.hook_with("confirm-promotion", settings)]),
    )
    .await;

    app.release(2).await;
    let waiting = app.at_gate("confirm-promotion").await;
    assert_eq!(waiting.deadline, waiting.since + seconds(8));
    let promoting = app.phase(Phase::Promoting).await;
    assert!(promoting.last_transition_time.unwrap() >= waiting.deadline);
    app.ends(Reason::Promoted).await;
    assert!(gate.calls().len() > 2, "timeout bounds each request");
}

#[tokio::test]
async fn analysis_goes_on_behind_it() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let check = Endpoint::new(Reply::Approve).await;
    let hooks = [gate.hook("confirm-promotion"), check.hook("rollout")];
    let app = App::start(&ns, with_hooks(&hooks)).await;

    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    check.reply(Reply::Refuse);
    app.ends(Reason::ChecksFailed).await;
    app.rests_on(1).await;
}
