//! Whatever happens to the controller or its API server, each rollout reaches the same end.

use std::time::Instant;

use serin::controller::{self, Clock, Installation, Options};
use serin::plan::Settings;

use crate::support::*;

/// Three releases that end in three ways.
pub struct Releases<'a> {
    pub good: App<'a>,
    bad: App<'a>,
    gated: App<'a>,
    pub check: Endpoint,
    traffic: Vec<Traffic>,
}

impl<'a> Releases<'a> {
    pub async fn prepare(ns: &'a Namespace) -> Self {
        let (check, refusing) = (
            Endpoint::new(Reply::Approve).await,
            Endpoint::new(Reply::Refuse).await,
        );
        let start = |name, hook| {
            let analysis =
                json!({ "interval": "3s", "stepWeight": 25, "maxWeight": 75, "webhooks": [hook] });
            App::start_from(ns, deployment(name), json!({ "analysis": analysis }))
        };
        let (good, bad, gated) = tokio::join!(
            start("good", check.hook("rollout")),
            start("bad", refusing.hook("rollout")),
            start(
                "gated",
                refusing.hook_with("confirm-promotion", json!({ "deadline": "8s" }))
            ),
        );
        let traffic = vec![good.traffic().await, bad.traffic().await];
        Self {
            good,
            bad,
            gated,
            check,
            traffic,
        }
    }

    pub async fn push(&self) {
        for app in [&self.good, &self.bad, &self.gated] {
            app.release(2).await;
        }
    }

    pub async fn assert_usual_ends(&self) {
        for (app, reason, version, weights) in [
            (&self.good, Reason::Promoted, 2, &[0, 25, 50, 75, 0][..]),
            (&self.bad, Reason::ChecksFailed, 1, &[0, 25, 0]),
            (&self.gated, Reason::GateTimedOut, 1, &[0, 25, 50, 75, 0]),
        ] {
            app.ends(reason).await;
            app.rests_on(version).await;
            // The test's own watch misses statuses while the API server is down. The calls of the
            // hook, below, show that no step was skipped.
            let (seen, mut planned) = (app.weights(), weights.iter());
            let is_in_order = seen.iter().all(|weight| planned.any(|next| next == weight));
            assert!(is_in_order, "{}: {seen:?}", app.name);
            assert_eq!(
                app.primary().await["metadata"]["generation"],
                version,
                "{}",
                app.name
            );
            let bounds: Vec<_> = app
                .statuses()
                .iter()
                .filter_map(|status| status.ends_by)
                .collect();
            assert!(
                bounds.is_sorted_by(|earlier, later| later <= earlier),
                "{}: {bounds:?}",
                app.name
            );
        }
        let mut checked: Vec<_> = self
            .check
            .calls()
            .iter()
            .map(|call| call.payload["weight"].clone())
            .collect();
        checked.dedup();
        assert_eq!(checked, [25, 50, 75]);
        let statuses = self.gated.statuses();
        let gates = statuses
            .iter()
            .filter_map(|status| status.rollout.as_ref()?.gate.as_ref());
        let mut deadlines: Vec<_> = gates.map(|gate| gate.deadline).collect();
        deadlines.dedup();
        assert_eq!(deadlines.len(), 1, "{deadlines:?}");
        assert!(self.gated.status().history[0].end >= deadlines[0]);
        self.traffic.iter().for_each(Traffic::assert_none_failed);
    }

    fn are_over(&self) -> bool {
        let statuses = [&self.good, &self.bad, &self.gated].map(App::status);
        (statuses.iter()).all(|status| !status.history.is_empty() && status.waiting.is_none())
    }

    /// Repeats `trouble` until the rollouts have ended. It can hold them up for as long as it goes
    /// on, so it has an end of its own, and the test's patience counts from there.
    async fn run_despite(&self, mut trouble: impl AsyncFnMut()) {
        self.push().await;
        let began = Instant::now();
        while !self.are_over() && began.elapsed() < seconds(120) {
            trouble().await;
        }
        self.assert_usual_ends().await;
    }
}

async fn despite_kills(ns: &Namespace, seed: u64) {
    let (mut controller, mut dice, mut kills) = (Process::start(ns, ""), Dice(seed), 0);
    let releases = Releases::prepare(ns).await;
    let killing = async || {
        // On a busy machine its first reconcile takes seconds, and no kill would interrupt any work.
        if dice.below(4) > 0 {
            controller.until_it_has_reconciled().await;
        }
        dice.sleep_up_to(4000).await;
        controller.signal("KILL");
        (controller, kills) = (Process::start(ns, ""), kills + 1);
    };
    releases.run_despite(killing).await;
    measured(&format!("{kills} kills with seed {seed}"));
    assert!(kills >= 3);
}

async fn despite_a_bad_api_server(ns: &Namespace, seed: u64) {
    let (proxy, mut dice) = (Proxy::new(seed).await, Dice(seed));
    let controller = Process::start(ns, &proxy.flag());
    let releases = Releases::prepare(ns).await;
    let misbehaving = async || {
        for (fault, most_millis) in [
            (Fault::Conflicts, 5000),
            (Fault::ExpiredWatches, 300),
            (Fault::LostAnswers, 5000),
            (Fault::Throttling, 4000),
            (Fault::Outage, 3000),
            (Fault::None, 2000),
        ] {
            proxy.set(fault);
            tokio::time::sleep(std::time::Duration::from_millis(most_millis / 2)).await;
            dice.sleep_up_to(most_millis / 2).await;
        }
    };
    releases.run_despite(misbehaving).await;
    for felt in ["Expired", "BadGateway"] {
        assert_mentions(&controller.log(), felt);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn kills_at_random_moments_change_nothing() {
    despite_kills(&Namespace::unmanaged().await, 1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn throttling_conflicts_lost_answers_and_expired_watches_change_nothing() {
    despite_a_bad_api_server(&Namespace::unmanaged().await, 1).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn soak() {
    for seed in soak_seeds() {
        let names = ["kills", "api"].map(|kind| format!("soak-{kind}-{seed}"));
        let (one, other) = tokio::join!(Namespace::named(&names[0]), Namespace::named(&names[1]));
        tokio::join!(
            despite_kills(&one, seed),
            despite_a_bad_api_server(&other, seed)
        );
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_a_crash_of_the_api_server_changes_nothing() {
    // An API server that has just started refuses requests until it has read the roles, and any
    // refusal of the chart's account fails the whole run.
    let _quiet = WithoutSharedController::begin();
    let ns = Namespace::unmanaged().await;
    let _controller = Process::start(&ns, "--enable-leader-election");
    let releases = Releases::prepare(&ns).await;
    releases.push().await;
    releases.good.weight(25).await;
    let crash = tokio::process::Command::new("tests/lab/lab")
        .arg("crash-api")
        .status();
    assert!(crash.await.unwrap().success());
    releases.assert_usual_ends().await;
}

#[tokio::test]
async fn a_write_that_hangs_delays_no_verdict() {
    let ns = Namespace::unmanaged().await;
    let proxy = Proxy::new(1).await;
    let _controller = Process::start(&ns, &proxy.flag());
    let app = App::start(&ns, json!({})).await;
    app.edit(json!({ "progressDeadlineSeconds": 4 })).await;
    proxy.set(Fault::Hanging("/scale"));
    app.release(2).await;
    app.expires(Reason::CanaryNotReady).await;
}

#[tokio::test]
async fn no_step_of_the_clock_shortens_an_interval_or_stretches_it_by_as_much() {
    const INTERVAL: u64 = 6;
    let (ns, clock) = (Namespace::unmanaged().await, Clock::default());
    let installation = Installation {
        clock: clock.clone(),
        ..Installation::default()
    };
    let options = Options {
        namespace: Some(ns.name.clone()),
        port: unused_port(),
        settings: Settings::default(),
    };
    let client = kube::Client::try_default().await.unwrap();
    install_crds();
    let controller = controller::run_in(installation, client, options, std::future::pending());
    let release = async {
        let analysis =
            json!({ "interval": format!("{INTERVAL}s"), "drain": "1s", "stepWeight": 25 });
        let app = App::start(&ns, json!({ "analysis": analysis })).await;
        app.release(2).await;
        app.weight(25).await;
        for (minutes, next_weight) in [(10, 50), (-60, 0)] {
            let began = Instant::now();
            clock.step(chrono::TimeDelta::minutes(minutes));
            // Anything that wakes the Canary could end the interval.
            ns.patch(
                "Canary",
                "shop",
                json!({ "metadata": { "labels": { "step": next_weight.to_string() + "a" } } }),
            )
            .await;
            app.weight(next_weight).await;
            // The test learns of each weight a moment late.
            assert!(began.elapsed() >= seconds(INTERVAL - 2), "{minutes}");
        }
        app.ends(Reason::Promoted).await;
    };
    tokio::select! {
        ended = controller => panic!("{ended:?}"),
        () = release => {}
    }
}
