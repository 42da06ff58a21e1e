//! Strategies: their steps, their routes, and what each router refuses.

use serde_json::{Value, json};
use serin::plan::Plan;
use serin::router::{self, Cookies, Provider, Routing, Surroundings};

use crate::refusals::assert_refused;
use crate::support::{analysis, cookies, objects, plan, provider, render, try_plan, yaml};

const GATEWAY: &str = "gatewayapi:v1";
const ITERATIONS: &str = "stepWeight: null, iterations: 2";
const BETA: &str = "match: [{headers: {x-beta: {exact: 'yes'}}}]";
const AFFINITY: &str = "sessionAffinity: {cookieName: next, primaryCookieName: stable}";
const MATCHING: Routing = Routing::Matched { canary: 100 };

fn changes(name: &str, service: &str, fields: &str) -> String {
    format!("{}, {}", provider(name, service), analysis(fields))
}

fn route(name: &str, service: &str, fields: &str, routing: Routing) -> Value {
    let plan = plan(&changes(name, service, fields));
    objects(&plan, routing).pop().unwrap().spec
}

/// The value at `path` in each item of a list.
fn each(list: &Value, path: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| json!(item.pointer(path))).collect()
}

#[test]
#[rustfmt::skip]
fn each_strategy_is_a_list_of_steps() {
    use Routing::{Matched, Mirrored, Split};
    let (none, all) = (Routing::PRIMARY, Routing::CANARY);
    for (name, fields, expected) in [
        ("istio", ITERATIONS.into(), &[none, none, all][..]),
        ("istio", format!("{ITERATIONS}, mirror: true"), &[Mirrored, Mirrored, all]),
        ("istio", format!("{ITERATIONS}, {BETA}"), &[MATCHING, MATCHING]),
        ("istio", "mirror: true".into(), &[Mirrored, Split { canary: 50 }, all]),
        ("istio", BETA.into(), &[Matched { canary: 50 }, MATCHING]),
        ("kubernetes", ITERATIONS.into(), &[none, none]),
        ("kubernetes", String::new(), &[none; 10]),
    ] {
        let Plan { steps, .. } = plan(&changes(name, "", &fields));
        let routings: Vec<_> = steps.iter().map(|step| step.routing).collect();
        assert_eq!(routings, expected, "{fields}");
    }
}

#[test]
#[rustfmt::skip]
fn a_router_runs_a_strategy_or_is_named_in_its_refusal() {
    let ab = |entry: &str| format!("{ITERATIONS}, match: [{entry}]");
    let gateways = "gatewayapi:v1 gatewayapi:v1beta1 istio";
    let all = Vec::from_iter(Provider::ALL.iter().map(Provider::to_string));
    for (fields, field, able) in [
        (ITERATIONS.into(), "", all.join(" ")),
        (ab("{headers: {a: {exact: b}}}"), "match", format!("contour {gateways} gloo nginx")),
        (ab("{headers: {a: {regex: b}}}"), "match", format!("contour {gateways} gloo nginx")),
        (ab("{headers: {a: {prefix: b}}}"), "match", "istio".into()),
        (ab("{headers: {a: {suffix: b}}}"), "match", String::new()),
        (ab("{queryParams: {a: {exact: b}}}"), "match", gateways.into()),
        (ab("{queryParams: {a: {prefix: b}}}"), "match", "istio".into()),
        (ab("{sourceLabels: {a: b}}"), "match", "istio".into()),
        (BETA.into(), "match", format!("contour {gateways} gloo")),
        ("mirror: true".into(), "mirror", gateways.into()),
        ("mirror: true, mirrorWeight: 10".into(), "mirror", "gatewayapi:v1 istio".into()),
        (AFFINITY.into(), "sessionAffinity", gateways.into()),
    ] {
        for name in &all {
            let refusal = try_plan(&changes(name, "", &fields)).err();
            assert_eq!(refusal.is_none(), able.split(' ').any(|able| able == name), "{name}: {fields}");
            if let Some(error) = refusal {
                assert!(error.field.starts_with(&format!("spec.analysis.{field}")), "{error}");
                assert!(error.problem.starts_with(&format!("{name} cannot ")), "{error}");
            }
        }
    }
}

#[test]
#[rustfmt::skip]
fn what_would_widen_a_match_or_break_a_cookie_is_refused() {
    let cookie = |fields: &str| format!("sessionAffinity: {{cookieName: a, {fields}}}");
    assert_refused("spec.analysis.", analysis, &[
        ("iterations: 10001", "iterations", "1 to 10000"),
        ("match: [{headers: {a: {exact: b}}}, {}]", "match[1]", "set headers"),
        ("match: [{headers: {a: {}}}]", "match[0].headers.a", "exact or regex"),
        ("match: [{headers: {a: {exact: ''}}}]", "match[0].headers.a", "exact or regex"),
        ("match: [{queryParams: {a: {exact: b, regex: c}}}]", "match[0].queryParams.a", "exact or regex"),
        ("match: [{headers: {'a b': {exact: c}}}]", "match[0].headers.a b", "letters"),
        ("match: [{headers: {A: {exact: b}, a: {exact: c}}}]", "match[0].headers.a", "keep one"),
        ("mirror: true, mirrorWeight: 101", "mirrorWeight", "0 to 100"),
        ("sessionAffinity: {cookieName: 'a; Domain=b'}", "sessionAffinity.cookieName", "letters"),
        ("sessionAffinity: {cookieName: '', primaryCookieName: a}", "sessionAffinity.cookieName", "letters"),
        (&cookie("primaryCookieName: a"), "sessionAffinity.primaryCookieName", "another name"),
        (&cookie("maxAge: -1"), "sessionAffinity.maxAge", "from 1 to"),
        (&cookie("path: '/; Secure'"), "sessionAffinity.path", "semicolon"),
        (&cookie(r#"domain: "a\r\nb: c""#), "sessionAffinity.domain", "ASCII"),
    ]);
    let nginx = |entries: &str| changes("nginx", "", &format!("{ITERATIONS}, match: [{entries}]"));
    let tcp = |fields| changes("istio", "appProtocol: tcp", fields);
    let many = vec!["{headers: {a: {exact: b}}}"; 16].join(", ");
    assert_refused("spec.analysis.", str::to_owned, &[
        (&nginx("{headers: {a: {exact: b}, cookie: {exact: c}}}"), "match[0].headers", "keep one"),
        (&nginx("{headers: {a: {exact: b}}}, {headers: {c: {exact: d}}}"), "match[1].headers", "remove"),
        (&nginx("{headers: {cookie: {regex: a=b}}}"), "match[0].headers.cookie", "set exact"),
        (&tcp(BETA), "match", "remove it"),
        (&tcp("mirror: true"), "mirror", "remove it"),
        (&tcp(AFFINITY), "sessionAffinity", "remove it"),
        (&changes(GATEWAY, "match: [{headers: {X-Beta: {regex: .*}}}]", BETA), "match[0].headers.x-beta", "remove one"),
        (&changes("istio", "match: [{sourceLabels: {a: b}}]", "match: [{sourceLabels: {a: c}}]"), "match[0].sourceLabels.a", "remove one"),
        (&changes("istio", "match: [{headers: {cookie: {regex: a}}}]", AFFINITY), "sessionAffinity", "remove one"),
        (&changes(GATEWAY, "rewrite: {type: ReplacePrefixMatch, uri: /}", &format!("match: [{many}]")), "match", "fewer"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_setting_that_the_strategy_has_no_use_for_warns() {
    let gate = "webhooks: [{name: h, type: confirm-traffic-increase, url: 'http://a'}]";
    for (name, fields, field) in [
        ("istio", "iterations: 2".into(), "stepWeight"),
        ("kubernetes", String::new(), "iterations"),
        ("istio", "mirrorWeight: 5".into(), "mirrorWeight"),
        ("istio", format!("{ITERATIONS}, {BETA}, mirror: true"), "mirror"),
        ("istio", format!("{ITERATIONS}, {AFFINITY}"), "sessionAffinity"),
        ("istio", format!("{ITERATIONS}, {gate}"), "webhooks"),
        ("nginx", format!("{ITERATIONS}, {BETA}, stepWeightPromotion: 10"), "stepWeightPromotion"),
        ("kubernetes", format!("{ITERATIONS}, stepWeightPromotion: 10"), "stepWeightPromotion"),
    ] {
        let checked = format!("metrics: [{{name: request-duration}}], {fields}");
        let warnings = plan(&changes(name, "", &checked)).warnings;
        let start = format!("spec.analysis.{field}: ");
        assert!(matches!(&warnings[..], [only] if only.starts_with(&start)), "{warnings:?}");
    }
}

#[test]
fn a_match_keeps_the_conditions_of_the_service() {
    let service = "match: [{uri: {prefix: /a}, headers: {tier: {exact: web}}}]";
    let fields = "match: [{headers: {b: {exact: c}}}, {queryParams: {d: {exact: e}}}]";
    let expected = "
        - {uri: {prefix: /a}, headers: {tier: {exact: web}, b: {exact: c}}}
        - {uri: {prefix: /a}, headers: {tier: {exact: web}}, queryParams: {d: {exact: e}}}";
    let spec = route("istio", service, fields, MATCHING);
    assert_eq!(spec["http"][0]["match"], yaml(expected));
    let matches = &route(GATEWAY, service, fields, MATCHING)["rules"][0]["matches"];
    assert_eq!(each(matches, "/headers/0/name"), yaml("[b, tier]"));
    assert_eq!(each(matches, "/headers/1/name"), yaml("[tier, null]"));
    assert_eq!(each(matches, "/queryParams/0/name"), yaml("[null, d]"));
}

#[test]
fn a_rewritten_prefix_has_a_rule_for_each_match() {
    let service = "match: [{uri: {prefix: /a}}], rewrite: {type: ReplacePrefixMatch, uri: /}";
    let fields = "match: [{headers: {b: {exact: c}}}, {headers: {d: {exact: e}}}]";
    let rules = &route(GATEWAY, service, fields, MATCHING)["rules"];
    assert_eq!(
        each(rules, "/matches/0/headers/0/name"),
        yaml("[b, d, null]")
    );
    assert_eq!(each(rules, "/matches/1"), yaml("[null, null, null]"));
    assert_eq!(each(rules, "/backendRefs/0/weight"), yaml("[0, 0, 100]"));
}

#[test]
fn contour_and_gloo_keep_entries_as_alternatives_and_serve_all_others() {
    let fields = "match: [{headers: {a: {exact: b}, c: {regex: d}}}, {headers: {e: {exact: f}}}]";
    let routes = &route("contour", "", fields, MATCHING)["routes"];
    let conditions = "
        - [{prefix: /, header: {name: a, exact: b}}, {header: {name: c, regex: d}}]
        - [{prefix: /, header: {name: e, exact: f}}]
        - [{prefix: /}]";
    assert_eq!(each(routes, "/conditions"), yaml(conditions));
    assert_eq!(
        each(routes, "/services/0/weight"),
        yaml("[null, null, 100]")
    );
    assert_eq!(each(routes, "/services/1/weight"), yaml("[100, 100, null]"));

    let routes = &route("gloo", "", fields, MATCHING)["routes"];
    let matchers = "
        - - headers: [{name: a, value: b}, {name: c, value: d, regex: true}]
          - headers: [{name: e, value: f}]
        - null";
    assert_eq!(each(routes, "/matchers"), yaml(matchers));
    let primary = "/routeAction/multi/destinations/0/weight";
    assert_eq!(each(routes, primary), yaml("[null, 100]"));
}

#[test]
fn a_canary_that_stands_in_for_the_primary_gets_every_request() {
    let fields = format!("{BETA}, {AFFINITY}");
    let rules = &route(GATEWAY, "", &fields, Routing::CANARY)["rules"];
    assert_eq!(each(rules, "/backendRefs/0/weight"), yaml("[0, 0, 0]"));
    let routes = &route("istio", "", &fields, Routing::CANARY)["http"];
    assert_eq!(each(routes, "/route/1/weight"), yaml("[100, 100, 100]"));
}

#[test]
fn nginx_has_either_a_weight_or_a_match() {
    let fields = format!("{ITERATIONS}, match: [{{headers: {{a: {{regex: b}}}}}}]");
    let plan = plan(&changes("nginx", "", &fields));
    let path = "{pathType: Prefix, backend: {service: {name: shop}}}";
    let ingress = yaml(&format!("spec: {{rules: [{{http: {{paths: [{path}]}}}}]}}"));
    for (routing, expected) in [
        (MATCHING, "by-header=a by-header-pattern=b weight=0"),
        (Routing::PRIMARY, "weight=0"),
        (Routing::CANARY, "weight=100"),
    ] {
        let copy = render(&plan, routing, Some(&ingress)).objects.remove(0);
        let rule =
            |(key, value): (&String, _)| Some(format!("{}={value}", key.split_once("/canary-")?.1));
        let rules: Vec<_> = copy.annotations.iter().filter_map(rule).collect();
        assert_eq!(rules.join(" "), expected);
    }
}

#[test]
fn without_its_match_a_route_gives_the_canary_nothing() {
    for name in Provider::ALL.iter().map(Provider::to_string) {
        let plan = plan(&provider(&name, ""));
        assert_eq!(objects(&plan, MATCHING), objects(&plan, Routing::PRIMARY));
    }
}

#[test]
fn a_mirror_copies_its_share() {
    let fields = "mirror: true, mirrorWeight: 10";
    let http = &route("istio", "", fields, Routing::Mirrored)["http"][0];
    assert_eq!(http["mirror"], yaml("{host: shop-canary}"));
    assert_eq!(http["mirrorPercentage"], yaml("{value: 10}"));
    assert_eq!(each(&http["route"], "/weight"), yaml("[100, 0]"));
    let rule = &route(GATEWAY, "", fields, Routing::Mirrored)["rules"][0];
    assert_eq!(rule["filters"][0]["requestMirror"]["percent"], 10);
    for name in ["istio", GATEWAY] {
        let later = route(name, "", fields, Routing::Split { canary: 50 });
        assert!(!later.to_string().contains("irror"), "{later}");
    }
}

#[test]
fn with_one_cookie_name_the_primarys_clients_stay_until_the_weight_changes() {
    let fields = "sessionAffinity: {cookieName: next, maxAge: 7200, secure: true}";
    let cookie_at = |canary| {
        let rules = route(GATEWAY, "", fields, Routing::Split { canary })["rules"].take();
        assert_eq!(
            each(&rules, "/backendRefs/1/weight"),
            json!([100, 0, canary])
        );
        let set = &rules[2]["backendRefs"][0]["filters"][0]["responseHeaderModifier"]["add"][0];
        let (cookie, attributes) = set["value"].as_str().unwrap().split_once("; ").unwrap();
        assert_eq!(attributes, "Max-Age=7200; Secure");
        let value = cookie.strip_prefix("next-primary=").unwrap().to_owned();
        assert_eq!(
            rules[1]["matches"][0]["headers"][0]["value"],
            format!(".*next-primary.*{value}.*")
        );
        value
    };
    assert_eq!(cookie_at(10), cookie_at(10));
    assert_ne!(cookie_at(10), cookie_at(25));
    let routes = route("istio", "", fields, Routing::Split { canary: 10 });
    assert_eq!(
        each(&routes["http"], "/route/1/weight"),
        yaml("[100, 0, 10]")
    );
    // So an upgrade changes no route at rest.
    assert_eq!(
        route(GATEWAY, "", fields, Routing::PRIMARY),
        route(GATEWAY, "", "", Routing::PRIMARY)
    );
}

#[test]
fn the_last_cookie_is_deleted_where_it_was_set() {
    let service = "headers: {response: {set: {a: b}}}";
    let fields = "sessionAffinity: {cookieName: v1.next, path: /a%20b, secure: true}";
    let around = Surroundings {
        cookies: Cookies {
            previous: cookies().canary,
            ..Cookies::default()
        },
        ..Surroundings::default()
    };
    let route = |name| {
        let plan = plan(&changes(name, service, fields));
        router::render(&plan, Routing::PRIMARY, &around)
            .objects
            .pop()
            .unwrap()
            .spec
    };
    let header = "v1.next=baaaaaaaaa; Max-Age=-1; Path=/a%20b; Secure";
    let rule = &route(GATEWAY)["rules"][0];
    assert_eq!(
        rule["matches"][0]["headers"][0]["value"],
        r".*v1\.next.*baaaaaaaaa.*"
    );
    assert_eq!(each(&rule["backendRefs"], "/weight"), yaml("[100, 0]"));
    let edits = json!({
        "add": [{"name": "Set-Cookie", "value": header}],
        "set": [{"name": "a", "value": "b"}],
    });
    assert_eq!(
        each(&rule["filters"], "/responseHeaderModifier"),
        json!([edits])
    );
    let edits = json!({"add": {"Set-Cookie": header.replace('%', "%%")}, "set": {"a": "b"}});
    assert_eq!(route("istio")["http"][0]["headers"]["response"], edits);
}

#[test]
fn skipping_the_analysis_widens_no_match_and_refuses_none() {
    let skipping = |name| plan(&format!("skipAnalysis: true, {}", changes(name, "", BETA)));
    assert_eq!(skipping("istio").strategy.matches.len(), 1);
    assert_eq!(skipping("traefik").steps, []);
}
