//! One release at a time, with real pods and traffic.

use super::*;

#[tokio::test]
#[ignore = "a benchmark"]
async fn good_and_bad() {
    let ns = Namespace::unmanaged().await;
    let _controller = start_controller();
    let analysis =
        json!({ "interval": "10s", "threshold": 3, "stepWeight": 25, "metrics": [success_rate()] });
    let quiet = async || sleep_until(Timestamp::now() + seconds(8)).await;
    // The first Canary also pays for the controller's start and its first watches.
    App::start_from(&ns, deployment("first"), json!({})).await;
    quiet().await;

    let audit = Audit::from_now();
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    let traffic = app.traffic().await;
    quiet().await;
    row(
        "Requests to initialize one Canary, with real pods",
        audit.requests().len().to_string(),
    );

    let (audit, pushed) = (Audit::from_now(), Timestamp::now());
    app.release(2).await;
    let took = app
        .ends(Reason::Promoted)
        .await
        .end
        .since(pushed)
        .as_secs_f64();
    quiet().await;
    traffic.assert_none_failed();
    let requests = audit.requests().len();
    row(
        "A good release of two 10 s steps, push to `Succeeded`",
        format!("{took:.1} s, {requests} requests"),
    );

    app.release_with(3, &[("STATUS", "500")]).await;
    app.ends(Reason::ChecksFailed).await;
    app.at_rest().await;
    let mut failed = traffic.answers();
    failed.retain(|answer| answer.status != 200);
    let seen = failed
        .last()
        .unwrap()
        .sent
        .since(failed[0].sent)
        .as_secs_f64();
    row(
        "A bad release at `threshold: 3`: time that users see it",
        format!("{seen:.1} s"),
    );
}
