//! Whether a gateway has taken a route.

use serde_json::{Value, json};
use serin::router;

use crate::support::{gateway, istio, plan, provider, try_plan, yaml};

const GENERATION: i64 = 7;
const OURS: &str = "{name: public}";

fn judge(changes: &str, status: &Value) -> Result<(), String> {
    serin::internals::acceptance(&plan(changes), GENERATION, status)
}

/// A parent's entry in the status, with one condition.
fn entry(parent: &str, condition: &str) -> Value {
    json!({"parentRef": yaml(parent), "conditions": [yaml(&format!("{{{condition}}}"))]})
}

fn judge_entry(parent: &str, condition: &str) -> Result<(), String> {
    judge(
        &gateway(""),
        &json!({"parents": [entry(parent, condition)]}),
    )
}

const ACCEPTED: &str = "type: Accepted, status: 'True', observedGeneration: 7";
const REFUSED: &str = "type: Accepted, status: 'False', observedGeneration: 7, reason: NoListener";

#[test]
fn a_route_without_a_verdict_counts_as_accepted() {
    for status in [Value::Null, json!({}), json!({"parents": []})] {
        assert_eq!(judge(&gateway(""), &status), Ok(()));
    }
    assert_eq!(
        judge_entry(OURS, "type: ResolvedRefs, status: 'False'"),
        Ok(())
    );
}

#[test]
fn acceptance_must_be_of_this_generation() {
    assert_eq!(judge_entry(OURS, ACCEPTED), Ok(()));
    assert_eq!(judge_entry(OURS, "type: Accepted, status: 'True'"), Ok(()));
    let stale = judge_entry(
        OURS,
        "type: Accepted, status: 'True', observedGeneration: 6",
    );
    assert_eq!(
        stale.unwrap_err(),
        "gateway public has not seen the latest route yet"
    );
}

#[test]
fn a_refusal_is_quoted_as_text() {
    let refusal = judge_entry(OURS, &format!(r#"{REFUSED}, message: "no\n\e[2Jhost""#));
    let expected = "gateway public has not accepted the route: NoListener: no [2Jhost";
    assert_eq!(refusal.unwrap_err(), expected);
    let pending = judge_entry(OURS, "type: Accepted, status: Unknown, reason: Pending");
    assert_eq!(
        pending.unwrap_err(),
        "gateway public has not accepted the route: Pending"
    );
}

#[test]
fn only_the_routes_own_parents_count_however_they_are_spelled() {
    let spelled =
        "{group: gateway.networking.k8s.io, kind: Gateway, namespace: prod, name: public}";
    assert!(judge_entry(spelled, REFUSED).is_err());
    for other in [
        "{name: former}",
        "{name: public, namespace: edge}",
        "{name: public, sectionName: https}",
        "{name: public, group: '', kind: Service}",
    ] {
        assert_eq!(judge_entry(other, REFUSED), Ok(()), "{other}");
    }
}

#[test]
fn every_parent_that_reports_must_accept() {
    let two = "provider: 'gatewayapi:v1', service: {gatewayRefs: [{name: public}, {name: inner}]}";
    let status = json!({"parents": [entry(OURS, ACCEPTED), entry("{name: inner}", REFUSED)]});
    assert!(
        judge(two, &status)
            .unwrap_err()
            .starts_with("gateway inner")
    );
}

#[test]
fn an_unreadable_status_is_no_acceptance() {
    let problem = judge(&gateway(""), &json!({"parents": [{"conditions": 1}]})).unwrap_err();
    assert!(problem.contains("unreadable"), "{problem}");
}

#[test]
fn istio_gives_no_verdict() {
    assert_eq!(judge(&istio(""), &json!({"observedGeneration": 1})), Ok(()));
}

#[test]
fn contour_must_find_the_latest_proxy_valid() {
    let judge = |status: &str| judge(&provider("contour", ""), &yaml(status));
    let valid = |fields: &str| judge(&format!("conditions: [{{type: Valid, {fields}}}]"));
    assert!(
        judge("currentStatus: NotReconciled")
            .unwrap_err()
            .contains("--ingress-class")
    );
    assert_eq!(valid("status: 'True', observedGeneration: 7"), Ok(()));
    let stale = valid("status: 'True', observedGeneration: 6").unwrap_err();
    assert!(stale.contains("has not seen"), "{stale}");
    let orphaned = valid("status: 'False', message: see errors, errors: [{message: no root}]");
    assert!(orphaned.unwrap_err().ends_with(": no root"));
}

#[test]
fn a_refused_backend_or_a_dropped_rule_counts_but_a_side_without_pods_does_not() {
    let judge = |service: &str, condition: &str| {
        let conditions = [ACCEPTED, condition].map(|fields| yaml(&format!("{{{fields}}}")));
        judge(
            &gateway(service),
            &json!({ "parents": [{ "parentRef": yaml(OURS), "conditions": conditions }] }),
        )
    };
    let unresolved =
        |reason: &str| format!("type: ResolvedRefs, status: 'False', reason: {reason}");
    for reason in ["RefNotPermitted", "UnsupportedValue", "InvalidKind"] {
        assert!(judge("", &unresolved(reason)).unwrap_err().contains(reason));
    }
    assert!(
        judge("", "type: PartiallyInvalid, status: 'True'")
            .unwrap_err()
            .contains("dropped a rule")
    );
    let mirror = "mirror: [{backendRef: {name: shop-copy, port: 80}}]";
    assert_eq!(
        judge(
            mirror,
            &unresolved("BackendNotFound, message: no prod/shop-canary")
        ),
        Ok(())
    );
    assert!(
        judge(
            mirror,
            &unresolved("BackendNotFound, message: no prod/shop-copy")
        )
        .is_err()
    );
    assert_eq!(
        judge("", &unresolved("RefNotPermitted, observedGeneration: 6")),
        Ok(())
    );
}

#[test]
fn nginx_needs_pods_behind_the_apex_and_plain_values() {
    let nginx = provider("nginx", "");
    assert!(router::apex_leads_to_target(
        &plan(&nginx),
        router::Routing::CANARY
    ));
    assert!(!router::apex_leads_to_target(
        &plan(&nginx),
        router::Routing::Split { canary: 99 }
    ));
    let matching = |condition: &str| {
        try_plan(&format!(
            "{nginx}, analysis: {{iterations: 1, match: [{{headers: {{x-user: {{{condition}}}}}}}]}}"
        ))
    };
    for dropped in [
        "exact: a@b.test",
        "regex: 'Mozilla/5 .*'",
        "regex: 'a{1,2}'",
    ] {
        assert_eq!(
            matching(dropped).unwrap_err().field,
            "spec.analysis.match[0].headers.x-user"
        );
    }
    for kept in ["exact: beta tester", "regex: '^(a|b).+test$'"] {
        matching(kept).unwrap();
    }
}

#[test]
fn linkerd_is_heard_under_the_group_core_and_not_believed_of_a_filter_that_it_drops() {
    let in_mesh = |more| {
        format!(
            "provider: 'gatewayapi:v1', service: {{gatewayRefs: [{{group: '', kind: Service, name: shop}}], {more}}}"
        )
    };
    let said = |condition| {
        let mut entry = entry("{group: core, kind: Service, name: shop}", condition);
        entry["controllerName"] = "linkerd.io/policy-controller".into();
        json!({ "parents": [entry] })
    };
    assert_eq!(judge(&in_mesh(""), &said(ACCEPTED)), Ok(()));
    assert!(
        judge(&in_mesh(""), &said(REFUSED))
            .unwrap_err()
            .contains("NoListener")
    );
    let problem = judge(&in_mesh("rewrite: {uri: /}"), &said(ACCEPTED)).unwrap_err();
    assert!(problem.contains("spec.service.rewrite.uri"), "{problem}");
}

#[test]
fn gke_must_have_applied_the_latest_route_unless_a_side_has_no_pods() {
    let with = |changes: &str, applied: &str| {
        let conditions = [ACCEPTED, &format!("type: Reconciled, {applied}")]
            .map(|it| yaml(&format!("{{{it}}}")));
        judge(
            changes,
            &json!({ "parents": [{ "parentRef": yaml(OURS), "conditions": conditions }] }),
        )
    };
    let at_rest = gateway("");
    let of_service = format!("targetRef: {{apiVersion: v1, kind: Service}}, {at_rest}");
    for applied in ["status: 'True', observedGeneration: 7", "status: 'False'"] {
        assert_eq!(with(&at_rest, applied), Ok(()));
    }
    for (changes, applied) in [
        (&at_rest, "status: 'True', observedGeneration: 6"),
        (&of_service, "status: 'False'"),
    ] {
        assert!(
            with(changes, applied)
                .unwrap_err()
                .contains("has not applied")
        );
    }
}
