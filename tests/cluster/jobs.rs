//! Hooks that run as Jobs.

use crate::support::*;

async fn cron_job(ns: &Namespace, name: &str, image: &str, script: &str) {
    let container = json!({ "name": "test", "image": image, "command": ["sh", "-c", script] });
    let pod = json!({ "restartPolicy": "OnFailure", "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false, "containers": [container] });
    let spec = json!({ "schedule": "@yearly", "suspend": true, "jobTemplate": { "spec": { "template": { "spec": pod } } } });
    ns.create("CronJob", name, json!({ "spec": spec })).await;
}

pub async fn script(ns: &Namespace, script: &str) {
    cron_job(ns, "smoke", "lab.invalid/busybox:1", script).await;
}

pub fn job_hook(kind: &str, changes: Value) -> Value {
    let hook = merged(
        json!({ "name": "smoke", "type": kind, "jobRef": { "name": "smoke" } }),
        changes,
    );
    json!({ "analysis": { "threshold": 1, "webhooks": [hook] } })
}

async fn jobs(ns: &Namespace) -> Vec<Value> {
    ns.list("Job", "serin.flagger.app/canary=shop").await
}

async fn running_job(ns: &Namespace) -> Value {
    found("a running Job", async || {
        jobs(ns)
            .await
            .into_iter()
            .find(|job| job["status"]["ready"] == 1)
    })
    .await
}

#[tokio::test]
async fn a_job_that_tests_the_canary_decides_and_its_output_is_in_status() {
    let ns = Namespace::managed().await;
    script(&ns, r#"seq 1000; echo "$SERIN_IMAGES $SERIN_METADATA_NOTE"; for try in 1 2 3 4 5; do wget -qO- "http://$SERIN_ADDRESS/" | grep ^2 && exit; sleep 1; done; exit 7"#).await;
    let app = App::start(
        &ns,
        job_hook(
            "pre-rollout",
            json!({ "metadata": { "note": "$(SERIN_NAME)\u{1b}[2J" } }),
        ),
    )
    .await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;

    app.release(3).await;
    let verdict = app.ends(Reason::ChecksFailed).await;
    assert_mentions(
        &verdict.message,
        "exited with code 7, and its log ends: \"992 993",
    );
    assert_mentions(
        &app.status().message.unwrap(),
        "1000 lab.invalid/app:3 $(SERIN_NAME) [2J\"",
    );
    app.rests_on(2).await;
    assert_eq!(jobs(&ns).await.len(), 2);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_kill_starts_no_second_job_and_an_abort_stops_it() {
    let ns = Namespace::unmanaged().await;
    script(&ns, "echo waiting; sleep 200").await;
    let mut controller = Process::start(&ns, "");
    let app = App::start(&ns, job_hook("rollout", json!({ "timeout": "40s" }))).await;
    app.release(2).await;
    let first = running_job(&ns).await;
    controller.signal("KILL");
    controller = Process::start(&ns, "");
    let verdict = app.ends(Reason::ChecksFailed).await;
    assert_mentions(
        &verdict.message,
        "did not end within its timeout of 40s, and its log ends: \"waiting\"",
    );
    let left = jobs(&ns).await;
    assert_eq!(
        Vec::from_iter(left.iter().map(|job| &job["metadata"]["uid"])),
        [&first["metadata"]["uid"]]
    );
    let has_no_pods = async || ns.list("Pod", "job-name").await.is_empty();
    eventually("its pod to go", has_no_pods).await;
    app.at_rest().await;

    app.edit(job_hook("rollout", json!({}))).await;
    for (version, is_down) in [(3, false), (4, true)] {
        app.release(version).await;
        let job = running_job(&ns).await;
        match is_down {
            false => drop(ns.serin("abort shop").succeeds().await),
            true => {
                controller.signal("KILL");
                app.release(1).await;
                controller = Process::start(&ns, "");
            }
        }
        ns.until_gone("Job", job["metadata"]["name"].as_str().unwrap())
            .await;
        eventually("its pod to go", has_no_pods).await;
        app.at_rest().await;
    }
}

#[tokio::test]
async fn a_job_that_cannot_run_is_diagnosed() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, job_hook("pre-rollout", json!({}))).await;
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "webhooks[0].jobRef",
    );
    app.release(2).await;
    assert_mentions(
        &app.ends(Reason::ChecksFailed).await.message,
        "CronJob smoke does not exist",
    );
    app.at_rest().await;

    cron_job(&ns, "smoke", "lab.invalid/Typo:1", "true").await;
    app.release(3).await;
    let failed = app
        .until("a second verdict", |status| status.history.len() == 2)
        .await;
    assert_mentions(
        &failed.history[0].message,
        "cannot start: Container test has an invalid image name",
    );
    assert_mentions(
        app.event(Reason::JobNotStarted).await["message"]
            .as_str()
            .unwrap(),
        "Correct the image's name",
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn a_gate_runs_one_job_after_another_and_old_ones_are_removed() {
    let ns = Namespace::managed().await;
    script(&ns, "case $HOSTNAME in *-6-*) exit 0; esac; exit 1").await;
    let app = App::start(&ns, job_hook("confirm-promotion", json!({}))).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
    let turns = async || {
        Vec::from_iter(
            jobs(&ns)
                .await
                .iter()
                .map(|job| job["metadata"]["labels"]["serin.flagger.app/turn"].clone()),
        )
    };
    eventually("the old Jobs to go", async || {
        turns().await == ["4", "5", "6"]
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn without_the_roles_the_rollout_holds_and_names_the_value_that_grants_them() {
    let ns = Namespace::unmanaged().await;
    let _controller = Controller::confined(&ns, &["--set=serviceAccount.name=without-jobs"]);
    script(&ns, "true").await;
    let app = App::start(
        &ns,
        merged(job_hook("pre-rollout", json!({})), short_deadline()),
    )
    .await;
    app.release(2).await;
    let failed = app.phase(Phase::Failed).await;
    assert_mentions(&failed.message.unwrap(), "jobHooks.enabled");
    assert_eq!(failed.failed_checks, 0);
}
