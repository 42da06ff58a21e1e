//! What version 0.1 exported, and has since moved or become a wrapper. If a path or a signature
//! changes, this file does not compile.

#![allow(unused_imports, reason = "the paths are the test")]

use serin::{
    alerts::{Chat, Message, web_url},
    cli::StoredCanary,
    cli::verdict::{Awaited, Fate, Verdict},
    cli::view::{
        Forecast, Invocation, Progress, Style, Tone, Urgency, accepted, count, downtime, history,
        list, out_of_date, overdue, plans, status, verdict,
    },
    hooks::{self, Answer, Credentials, Endpoint, Payload, SECRET_READ_LIMIT},
    http::{Allowed, Client, Destinations, Error, Failure, MAX_BODY_BYTES, SecretData},
    metrics::builtin::{Builtin, Latency, Series},
    metrics::external::{cluster_reading, cluster_request, path},
    metrics::promql::{Labels, literal, pod_pattern},
    metrics::{self, Backend, Period, QUERY_TIMEOUT, Reading, check_query, prometheus, template},
    plan::{Affinity, Autoscaler, SpecError, parse_duration},
    rollout::{Bound, Memory, NotManaged, Term, refuse},
    router::{GITOPS_OPT_OUT, Options, Provider, Routing},
    workload::{Conventions, PodSet, service_target},
};

#[expect(dead_code, reason = "the signatures are the test")]
async fn calls(
    client: &Client,
    hook: (&Endpoint, &Payload),
    chat: (&Chat, &Message),
    query: (&Backend, Period),
) -> ([Answer; 3], [Reading; 2]) {
    let answers = [
        hooks::call(client, hook.0, hook.1).await,
        hooks::call_with(client, hook.0, hook.1, &Credentials::default()).await,
        chat.0.post(client, chat.1).await,
    ];
    let readings = [
        metrics::query(client, query.0, "up", query.1).await,
        prometheus::query(client, query.0, "up").await,
    ];
    (answers, readings)
}

#[test]
fn errors_that_are_now_typed_keep_their_text() {
    let spec = serde_json::json!({ "provider": { "type": "prometheus" }, "query": "up" });
    let backend: Result<_, String> =
        Backend::without_secret(&serde_json::from_value(spec).unwrap());
    assert_eq!(
        backend.unwrap_err(),
        "spec.provider.address: must be an http or https URL, like http://prometheus:9090"
    );
    let spec = serde_json::json!({ "type": "slack", "address": "slack.com" });
    let chat: Result<_, String> = Chat::from_provider(&serde_json::from_value(spec).unwrap(), None);
    assert_eq!(
        chat.unwrap_err(),
        "spec.address: must be an http or https URL; correct it"
    );
}
