//! A spec that cannot run is refused with its field and a remedy.

use serin::api::PROVIDER_NAMES;
use serin::plan::Settings;
use serin::router::Provider;

use crate::support::{analysis, gateway, hook, istio, metric, provider, try_plan, try_plan_with};

/// Each row has the changes to the spec, the field below `parent`, and words of the remedy.
#[track_caller]
pub fn assert_refused(parent: &str, changes: fn(&str) -> String, rows: &[(&str, &str, &str)]) {
    for (fields, field, remedy) in rows {
        let error = try_plan(&changes(fields)).expect_err(fields);
        assert_eq!(error.field, format!("{parent}{field}"), "{fields}");
        let (_, given) = error.problem.rsplit_once("; ").expect(fields);
        assert!(given.contains(remedy), "{fields}: {error}");
    }
}

#[test]
#[rustfmt::skip]
fn alerts_and_credentials() {
    assert_refused("spec.analysis.", analysis, &[
        ("alerts: [{name: a, providerRef: {name: B}}]", "alerts[0].providerRef.name", "lower-case"),
        ("alerts: [{name: a, providerRef: {name: b, namespace: a.b}}]", "alerts[0].providerRef.namespace", "lower-case"),
        ("webhooks: [{name: a, url: 'http://a', secretRef: {name: ../b}}]", "webhooks[0].secretRef.name", "lower-case"),
    ]);
}

#[test]
#[rustfmt::skip]
fn references_to_another_namespace_where_that_is_forbidden() {
    let settings = Settings { no_cross_namespace_refs: true, ..Settings::default() };
    for (changes, field) in [
        (analysis("metrics: [{name: a, templateRef: {name: b, namespace: NS}}]"), "spec.analysis.metrics[0].templateRef.namespace"),
        (analysis("alerts: [{name: a, providerRef: {name: b, namespace: NS}}]"), "spec.analysis.alerts[0].providerRef.namespace"),
        ("provider: gloo, upstreamRef: {apiVersion: v, kind: Upstream, name: b, namespace: NS}".into(), "spec.upstreamRef.namespace"),
    ] {
        try_plan_with(&changes.replace("NS", "prod"), &settings).unwrap();
        let changes = changes.replace("NS", "other");
        assert_eq!(try_plan_with(&changes, &settings).unwrap_err().field, field);
        let confined = try_plan(&changes).unwrap().confined();
        assert!(confined.metrics.is_empty() && confined.alerts.is_empty() && confined.source.is_none());
    }
}

#[test]
fn other_providers() {
    let choices: Vec<_> = Provider::ALL.iter().map(Provider::to_string).collect();
    let remedy = format!("set one of {}", choices.join(", "));
    let app_mesh = "is not supported: AWS ended App Mesh on 30 September 2026";
    let refused = [("appmesh", app_mesh), ("appmesh:v1beta2", app_mesh)];
    for (name, why) in refused {
        let error = try_plan(&format!("provider: '{name}'")).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("spec.provider: \"{name}\" {why}; {remedy}")
        );
    }
    assert_eq!(choices.len() + refused.len(), PROVIDER_NAMES.len());
    let settings = Settings {
        mesh_provider: "gatewayapi".into(),
        ..Settings::default()
    };
    assert_eq!(
        try_plan_with("", &settings).unwrap_err().problem,
        format!("\"gatewayapi\" (from --mesh-provider) is not a known provider; {remedy}")
    );
    assert!(try_plan_with("provider: istio", &settings).is_ok());
}

#[test]
#[rustfmt::skip]
fn what_does_not_decode() {
    assert_refused("spec", str::to_owned, &[
        ("analysis: null", "", "kubectl explain"),
        ("service: {ports: [{name: a}]}", ".service.ports[0]", "kubectl explain"),
        ("analysis: {stepWeight: 2.5}", ".analysis.stepWeight", "kubectl explain"),
        (&hook("type: confirm"), ".analysis.webhooks[0].type", "kubectl explain"),
    ]);
}

#[test]
#[rustfmt::skip]
fn references_and_ports() {
    let scaler = |rest| format!("autoscalerRef: {{apiVersion: v, kind: HorizontalPodAutoscaler, {rest}}}");
    assert_refused("spec.", str::to_owned, &[
        ("progressDeadlineSeconds: 0", "progressDeadlineSeconds", "from 1 to"),
        ("targetRef: {name: ''}", "targetRef.name", "lower-case"),
        ("targetRef: {name: ../Shop}", "targetRef.name", "lower-case"),
        ("targetRef: {name: shop.v2}", "service.name", "without dots"),
        (&format!("targetRef: {{name: {}}}", "a".repeat(56)), "service.name", "at most 55"),
        (&scaler("name: A"), "autoscalerRef.name", "lower-case"),
        (&scaler("name: a, primaryScalerReplicas: {maxReplicas: 0}"), "autoscalerRef.primaryScalerReplicas.maxReplicas", "from 1 to"),
        (&scaler("name: a, primaryScalerReplicas: {minReplicas: 3, maxReplicas: 2}"), "autoscalerRef.primaryScalerReplicas", "lower minReplicas"),
        ("service: null", "service", "service.port"),
        ("service: {name: a.b}", "service.name", "1 to 55"),
        ("service: {port: null}", "service.port", "set the TCP port"),
        ("service: {port: 0}", "service.port", "1 to 65535"),
        ("service: {port: null, ports: [{port: 53, protocol: UDP}]}", "service.port", "TCP port"),
        ("service: {ports: [{port: 81}, {port: 81, protocol: TCP}]}", "service.ports[1].port", "remove one"),
        ("service: {ports: [{port: 81, name: a}, {port: 82, name: a}]}", "service.ports[1].name", "remove one"),
        ("service: {ports: [{port: 81, name: http}]}", "service.ports", "rename one"),
        ("service: {ports: [{port: 81, targetPort: '9'}]}", "service.ports[0].targetPort", "remove the quotes"),
        ("provider: istio, routeRefs: [{kind: HTTPRoute, name: a}]", "routeRefs", "set provider to gatewayapi:v1"),
        ("routeRefs: [{kind: HTTPRoute, name: A}]", "routeRefs[0].name", "lower-case"),
        ("routeRefs: [{kind: GRPCRoute, name: a}, {kind: GRPCRoute, name: a}]", "routeRefs[1].name", "remove one"),
        ("routeRefs: [{kind: HTTPRoute, name: a}], targetRef: {kind: Service}", "routeRefs", "gatewayRefs"),
        ("routeRefs: [{kind: HTTPRoute, name: a}], analysis: {mirror: true}", "analysis.mirror", "remove it"),
        ("routeRefs: [{kind: GRPCRoute, name: a}], analysis: {match: [{queryParams: {a: {exact: b}}}]}", "analysis.match[0].queryParams", "a header"),
        (&gateway("routeKind: GRPCRoute, match: [{uri: {regex: a}}]"), "service.match[0].uri", "/package.Service"),
        ("provider: replicas, targetRef: {kind: DaemonSet}", "provider", "another provider"),
        ("provider: knative", "provider", "set targetRef"),
        ("provider: istio, targetRef: {apiVersion: serving.knative.dev/v1, kind: Service}", "provider", "set knative"),
        ("targetRef: {kind: KnativeService}", "targetRef.kind", "set Service"),
        ("service: {port: 65536}", "service.port", "1 to 65535"),
        ("service: {portName: HTTP}", "service.portName", "lower-case"),
        ("service: {targetPort: -1}", "service.targetPort", "1 to 65535"),
        ("service: {targetPort: '8080'}", "service.targetPort", "remove the quotes"),
        ("service: {targetPort: sixteen-letters1}", "service.targetPort", "1 to 15"),
    ]);
}

#[test]
#[rustfmt::skip]
fn steps_and_times() {
    let many = |entry: &str, count| vec![entry; count].join(", ");
    assert_refused("spec.analysis.", analysis, &[
        ("stepWeight: 0", "stepWeight", "1 or more"),
        ("stepWeight: -5", "stepWeight", "1 or more"),
        ("stepWeight: null, iterations: 0", "stepWeight", "1 or more"),
        ("stepWeight: null, stepWeights: []", "stepWeight", "stepWeights"),
        ("stepWeights: [5]", "stepWeight", "remove one"),
        ("maxWeight: 101", "maxWeight", "1 to 100"),
        ("stepWeight: null, stepWeights: [0, 5]", "stepWeights[0]", "1 to 100"),
        ("stepWeight: null, stepWeights: [10, 50, 20]", "stepWeights[2]", "rising"),
        
        (&format!("stepWeight: null, stepWeights: [{}]", many("5", 101)), "stepWeights", "at most 100"),
        ("stepWeightPromotion: -1", "stepWeightPromotion", "0 to 100"),
        ("primaryReadyThreshold: 101", "primaryReadyThreshold", "0 to 100"),
        ("canaryReadyThreshold: -1", "canaryReadyThreshold", "0 to 100"),
        ("interval: 5min", "interval", "such as 30s"),
        ("interval: 999ms", "interval", "1s or more"),
        ("interval: 87601h", "interval", "87600h or less"),
        ("drain: -1s", "drain", "remove the sign"),
        ("noDataDeadline: 0s", "noDataDeadline", "1ms or more"),
        (&format!("webhooks: [{}]", many("{name: h, url: 'http://a'}", 51)), "webhooks", "at most 50"),
        (&format!("metrics: [{}]", many("{name: m, query: up}", 51)), "metrics", "at most 50"),
        ("webhooks: [{name: a, url: 'http://a'}, {name: b, url: 'ftp://a'}]", "webhooks[1].url", "http://host/path"),
    ]);
}

#[test]
#[rustfmt::skip]
fn hooks() {
    assert_refused("spec.analysis.webhooks[0].", hook, &[
        ("timeout: 5min", "timeout", "such as 30s"),
        ("retries: 101", "retries", "0 to 100"),
        ("deadline: 1m", "deadline", "remove it"),
        ("type: rollback, onDeadline: proceed", "onDeadline", "remove it"),
        ("type: confirm-promotion, deadline: 0s", "deadline", "1ms or more"),
    ]);
}

#[test]
#[rustfmt::skip]
fn metrics() {
    assert_refused("spec.analysis.metrics[0]", metric, &[
        ("name: latency", "", "set templateRef"),
        ("name: m, query: '{{/* later */}} '", ".query", "write a PromQL query"),
        ("name: m, query: '{{ tagret }}'", ".query", "correct"),
        ("name: m, query: '{{ variables.absent }}'", ".query", "correct"),
        ("name: m, query: up, interval: 0s", ".interval", "1ms or more"),
        ("name: m, query: up, noDataDeadline: 1d", ".noDataDeadline", "such as 30s"),
        ("name: m, query: up, thresholdRange: {min: 2, max: 1}", ".thresholdRange", "swap"),
        ("name: m, templateRef: {name: a/b}", ".templateRef.name", "lower-case"),
        ("name: m, templateRef: {name: a, namespace: b.c}", ".templateRef.namespace", "lower-case"),
    ]);
}

#[test]
fn a_bad_metrics_server_matters_only_to_queries_that_go_there() {
    let settings = Settings {
        metrics_server: "prometheus:9090".into(),
        ..Settings::default()
    };
    let error = try_plan_with(&metric("name: request-duration"), &settings).unwrap_err();
    let expected = "spec.metricsServer: is unset, and --metrics-server is not an HTTP URL; write";
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(try_plan_with(&metric("name: m, templateRef: {name: t}"), &settings).is_ok());
}

#[test]
#[rustfmt::skip]
fn what_gateway_api_cannot_express() {
    assert_refused("spec.", str::to_owned, &[("provider: 'gatewayapi:v1'", "service.gatewayRefs", "at least one")]);
    let prefix = "rewrite: {type: ReplacePrefixMatch, uri: /}";
    assert_refused("spec.service.", gateway, &[
        ("match: [{}, {authority: {exact: a}}]", "match[1].authority", "use hosts"),
        ("match: [{scheme: {exact: https}}]", "match[0].scheme", "remove it"),
        ("match: [{port: 80}]", "match[0].port", "remove it"),
        ("match: [{withoutHeaders: {a: {}}}]", "match[0].withoutHeaders", "remove it"),
        ("match: [{sourceLabels: {a: ''}}]", "match[0].sourceLabels", "remove it"),
        ("match: [{sourceNamespace: a}]", "match[0].sourceNamespace", "remove it"),
        ("match: [{gateways: [a]}]", "match[0].gateways", "remove it"),
        ("match: [{method: {regex: GET|PUT}}]", "match[0].method", "use exact"),
        ("match: [{headers: {a: {prefix: b}}}]", "match[0].headers.a", "exact or regex"),
        ("match: [{queryParams: {a: {}}}]", "match[0].queryParams.a", "exact or regex"),
        ("timeout: 1.5s", "timeout", "whole numbers"),
        ("timeout: 100000ms", "timeout", "five digits"),
        ("timeout: 1s, backendTimeout: 2s", "backendTimeout", "shorten"),
        ("corsPolicy: {maxAge: 1d}", "corsPolicy.maxAge", "such as 30s"),
        (&format!("{prefix}, match: [{{uri: {{exact: /a}}}}]"), "rewrite.type", "uri.prefix"),
        (&format!("{prefix}, match: [{{}}, {{}}]"), "rewrite.type", "one match entry"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_istio_cannot_express() {
    assert_refused("spec.service.", istio, &[
        ("delegation: true, hosts: [a]", "delegation", "remove hosts and gateways"),
        ("delegation: true, gateways: [a]", "delegation", "remove hosts and gateways"),
        ("delegation: true, appProtocol: tcp", "delegation", "remove delegation"),
        ("timeout: 5min", "timeout", "such as 30s"),
        ("retries: {perTryTimeout: '2'}", "retries.perTryTimeout", "such as 30s"),
        ("corsPolicy: {maxAge: 1d}", "corsPolicy.maxAge", "such as 30s"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_other_routers_cannot_do_without() {
    assert_refused("spec.", str::to_owned, &[
        ("provider: nginx", "ingressRef", "name the Ingress"),
        ("provider: skipper, ingressRef: {apiVersion: v, kind: Ingress, name: ''}", "ingressRef", "name the Ingress"),
        ("provider: nginx, ingressRef: {apiVersion: v, kind: Ingress, name: a/b}", "ingressRef.name", "lower-case"),
        ("provider: apisix", "routeRef", "name the ApisixRoute"),
        ("provider: gloo, upstreamRef: {apiVersion: v, kind: Upstream, name: a, namespace: ../b}", "upstreamRef.namespace", "lower-case"),
        ("provider: 'gatewayapi:v1beta1'", "service.gatewayRefs", "at least one"),
        (&provider("contour", "timeout: 5min"), "service.timeout", "such as 30s"),
        (&provider("contour", "retries: {perTryTimeout: '2'}"), "service.retries.perTryTimeout", "such as 30s"),
    ]);
}

#[test]
fn a_refusal_holds_no_url_and_no_control_character() {
    for changes in [
        analysis("webhooks: [{name: h, url: 'htp://bot:hunter2@hook/'}]"),
        analysis("webhooks: [{name: h, url: 'hook/?key=hunter2'}]"),
        format!(
            "metricsServer: 'bot:hunter2@a', {}",
            metric("name: m, query: up")
        ),
        analysis(r#"interval: "1\e[2J\n""#),
        hook(r#"type: "\e[2J\n""#),
        gateway(r#"match: [{headers: {"\e[2J\n": {prefix: a}}}]"#),
    ] {
        let text = try_plan(&changes).unwrap_err().to_string();
        assert!(
            !text.contains("hunter2") && !text.contains(char::is_control),
            "{text:?}"
        );
    }
}
