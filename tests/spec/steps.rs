//! `analysis.steps`: their routes, and what is refused.

use serin::plan::Plan;
use serin::router::Routing;

use crate::refusals::assert_refused;
use crate::support::{analysis, objects, plan, provider, try_plan, yaml};

const STAFF: &str = "match: [{headers: {x-staff: {exact: 'yes'}}}]";

fn steps(list: &str) -> String {
    analysis(&format!("stepWeight: null, steps: [{list}]"))
}

fn by(name: &str, list: &str) -> String {
    format!("{}, {}", provider(name, ""), steps(list))
}

#[test]
#[rustfmt::skip]
fn a_mistake_is_named_with_its_step() {
    assert_refused("spec.analysis.steps", steps, &[
        ("", "", "at least one"),
        ("{weight: 5}, {}", "[1]", "set weight"),
        ("{weight: 5}, {approval: {}}", "[1]", "weight: 0"),
        ("{weight: 0, duration: 1m}", "[0]", "set weight"),
        ("{weight: 101}", "[0].weight", "0 to 100"),
        ("{weight: 5, duration: 1ms}", "[0].duration", "1s or more"),
        ("{weight: 5, replicas: 0}", "[0].replicas", "from 1"),
        ("{weight: 5, mirror: true}", "[0].mirror", "a step of its own"),
        ("{weight: 5, checks: [smoke]}", "[0].checks[0]", "add one"),
        ("{weight: 5, name: a}, {weight: 6, name: a}", "[1].name", "rename"),
        ("{match: [{}]}", "[0].match[0]", "set headers"),
    ]);
    for shorthand in ["stepWeight: 5", "stepWeights: [5]", "maxWeight: 5", "iterations: 5", STAFF, "mirror: true"] {
        let (field, _) = shorthand.split_once(':').unwrap();
        let unset = if field == "stepWeight" { "" } else { "stepWeight: null," };
        let error = try_plan(&analysis(&format!("{unset} steps: [{{weight: 5}}], {shorthand}"))).unwrap_err();
        assert_eq!(error.field, format!("spec.analysis.{field}"));
    }
    let hooks = "webhooks: [{name: done, type: post-rollout, url: 'http://a'}, {name: smoke, url: 'http://a'}]";
    assert_refused("spec.analysis.steps[0].checks", analysis, &[
        (&format!("stepWeight: null, {hooks}, steps: [{{weight: 5, checks: [smoke, done]}}]"), "[1]", "type rollout"),
        (&format!("stepWeight: null, {hooks}, steps: [{{weight: 5, checks: [smok]}}]"), "[0]", "one of smoke"),
    ]);
}

#[test]
fn a_router_that_cannot_express_a_step_names_it() {
    for (name, step, field) in [
        ("traefik", STAFF, "match"),
        ("kubernetes", "weight: 5", "weight"),
        ("contour", "mirror: true", "mirror"),
        (
            "nginx",
            "match: [{headers: {a: {exact: b}, c: {exact: d}}}]",
            "match[0].headers",
        ),
        ("replicas", "weight: 100, replicas: 2", "replicas"),
        ("replicas", "weight: 5", "weight"),
    ] {
        let error = try_plan(&by(
            name,
            &format!("{{weight: 100}}, {{name: odd, {step}}}"),
        ))
        .unwrap_err();
        assert_eq!(error.field, format!("spec.analysis.steps[1].{field}"));
        assert!(error.problem.starts_with("in step \"odd\", "), "{error}");
    }
}

fn route(plan: &Plan, step: usize) -> serin::object::Object {
    objects(plan, plan.steps[step].routing).pop().unwrap()
}

#[test]
fn the_matching_requests_go_to_the_canary_and_the_weight_divides_the_others() {
    let list = format!("{{{STAFF}, weight: 10}}, {{weight: 10}}");
    for (name, rules, backends) in [
        ("istio", "http", "route"),
        ("gatewayapi:v1", "rules", "backendRefs"),
    ] {
        let plan = plan(&by(name, &list));
        let weights = |rule: &serde_json::Value| {
            [0, 1].map(|side| rule[backends][side]["weight"].as_u64().unwrap())
        };
        let joined = route(&plan, 0).spec;
        assert!(joined[rules][0].to_string().contains("x-staff"), "{joined}");
        assert_eq!(
            [0, 1].map(|rule| weights(&joined[rules][rule])),
            [[0, 100], [90, 10]]
        );
        assert_eq!(
            route(&plan, 1).spec[rules],
            serde_json::json!([joined[rules][1]])
        );
        assert!(
            !objects(&plan, Routing::PRIMARY)
                .pop()
                .unwrap()
                .spec
                .to_string()
                .contains("x-staff")
        );
    }

    let nginx = plan(&by("nginx", &list));
    let ingress = yaml("{spec: {rules: [{http: {paths: [{backend: {service: {name: shop}}}]}}]}}");
    let canary = crate::support::render(&nginx, nginx.steps[0].routing, Some(&ingress))
        .objects
        .pop()
        .unwrap();
    let annotation =
        |name| canary.annotations[&format!("nginx.ingress.kubernetes.io/canary-{name}")].as_str();
    assert_eq!(
        ["weight", "by-header", "by-header-value"].map(annotation),
        ["10", "x-staff", "yes"]
    );
}

#[test]
fn a_match_that_an_edit_has_changed_takes_no_request_under_the_old_routing() {
    let [before, after] = [STAFF.into(), STAFF.replace("yes", "all")]
        .map(|it: String| plan(&steps(&format!("{{{it}}}"))));
    assert_eq!(
        objects(&after, before.steps[0].routing),
        objects(&after, Routing::PRIMARY)
    );
}
