//! `nginx`: a canary Ingress, which ingress-nginx merges into the user's.

use super::Measured;
use super::copy::{self, INGRESS};
use super::desired::opt_out_of_gitops;
use super::{Desired, Driver, Feature, Inspector, Provider, Rendered, Routing, Support};
use crate::api::ServiceSpec;
use crate::plan::{Plan, SourceField, SpecError, Strategy};
use crate::query::builtin::{Latency, Series};
use crate::query::promql::{Labels, literal};
use crate::query::source::Source;
use crate::workload::Role;
use crate::workload::services::DEFAULT_PORT_NAME;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[INGRESS],
    source: Some((SourceField::Ingress, INGRESS)),
    check: |_| {
        Ok(Support {
            features: &[Feature::Weights, Feature::HeaderMatch],
            limits,
            ..Support::weights_only("an NGINX Ingress")
        })
    },
    render,
    inspector: Inspector {
        refusal: |plan, _| dropped_value(plan),
        ..Inspector::BLIND
    },
    series,
};

/// As in Flagger, `exact` on this header is the name of a cookie. Its value must be `always`.
const COOKIE: &str = "cookie";

/// NGINX tests one header and one cookie, and either is enough.
fn limits(provider: Provider, _: &ServiceSpec, strategy: &Strategy) -> Result<(), SpecError> {
    let mut taken = Vec::new();
    for (index, entry) in strategy.matches.iter().enumerate() {
        let refuse = |path: &str, problem: &str| {
            let field = format!("spec.analysis.match[{index}].headers{path}");
            Err(SpecError::new(field, format!("{provider} {problem}")))
        };
        let cookie = entry.headers.get(COOKIE);
        if entry.headers.len() > 1 {
            return refuse(
                "",
                "cannot require two headers at once; keep one in each entry",
            );
        }
        if cookie.is_some_and(|cookie| cookie.exact.is_none()) {
            return refuse(
                ".cookie",
                "matches a cookie by its name; set exact to that name",
            );
        }
        if taken.contains(&cookie.is_some()) {
            return refuse(
                "",
                "can test only one header and one cookie; remove this entry",
            );
        }
        taken.push(cookie.is_some());
    }
    Ok(())
}

/// ingress-nginx validates the values of annotations, and drops one that has any other character.
fn dropped_value(plan: &Plan) -> Option<SpecError> {
    const IN_TEXT: &str = "-._~/: ";
    const IN_REGEX: &str = r"-._~/:^$[](){}*+?|&=\";
    let stray = |text: Option<&str>, allowed: &str| {
        text?
            .chars()
            .find(|c| !c.is_ascii_alphanumeric() && !allowed.contains(*c))
    };
    let mut entries = plan.all_matches().flat_map(|(field, entries)| {
        entries
            .iter()
            .enumerate()
            .map(move |(index, entry)| (format!("{field}[{index}]"), entry))
    });
    entries.find_map(|(field, entry)| {
        entry.headers.iter().find_map(|(name, condition)| {
            let character = stray(Some(name), IN_TEXT)
                .or(stray(condition.exact.as_deref(), IN_TEXT))
                .or(stray(condition.regex.as_deref(), IN_REGEX))?;
            let problem = format!(
                "ingress-nginx drops a value with {character:?}, so no request would reach the canary; \
                 use a regex with a dot in its place"
            );
            Some(SpecError::new(format!("{field}.headers.{name}"), problem))
        })
    })
}

fn render(desired: &Desired) -> Rendered {
    let plan = desired.plan;
    // An annotation, and the start of all the others that steer a canary Ingress.
    let switch = format!("{}/canary", plan.router_options.annotations_prefix);
    copy::render(desired, "canary", |ingress, [_, canary]| {
        opt_out_of_gitops(ingress);
        let annotations = &mut ingress.annotations;
        annotations.retain(|key, _| !key.starts_with(&switch));
        let rules = [("", "true".into())].into_iter().chain(rules(desired));
        annotations.extend(rules.map(|(suffix, value)| (format!("{switch}{suffix}"), value)));
        copy::redirect_paths(ingress, &plan.apex, &[&canary.service])
    })
}

/// The weight applies to the requests that meet no other rule.
fn rules(desired: &Desired) -> Vec<(&'static str, String)> {
    let (weight, matches) = match desired.routing {
        Routing::Matched { canary: 100 } => (0, &desired.plan.strategy.matches[..]),
        Routing::Matched { .. } => (0, &[][..]),
        routing => (routing.weight(), desired.joined_matches()),
    };
    let mut rules = vec![("-weight", weight.to_string())];
    for (name, condition) in matches.iter().flat_map(|entry| &entry.headers) {
        let exact = condition.exact.clone();
        if name == COOKIE {
            rules.extend(exact.map(|cookie| ("-by-cookie", cookie)));
        } else {
            rules.push(("-by-header", name.clone()));
            rules.extend(exact.map(|value| ("-by-header-value", value)));
            rules.extend(
                condition
                    .regex
                    .clone()
                    .map(|regex| ("-by-header-pattern", regex)),
            );
        }
    }
    rules
}

/// Requests are counted under the user's Ingress, with the canary's upstream in a label.
/// A ServiceMonitor has the labels `namespace` and `service` itself, and renames those of NGINX.
fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    let under = |prefix: &str| {
        let scope = Labels::default()
            .equal(&format!("{prefix}namespace"), &plan.namespace)
            .equal("ingress", plan.source_name());
        let upstream = literal(&format!("{}-{}-", plan.namespace, side.service));
        let scope = match side.role {
            Role::Canary => scope.matching("canary", &format!("{upstream}.+")),
            Role::Primary => scope
                .equal("canary", "")
                .equal(&format!("{prefix}service"), &plan.apex),
        };
        let latency = Latency::MeanSeconds("nginx_ingress_controller_response_duration_seconds");
        Source::from(Series::by_status(
            scope,
            "nginx_ingress_controller_requests",
            "status",
            latency,
        ))
    };
    // Traefik can stand in for ingress-nginx. It names both sides after the user's Ingress and Service.
    let users = literal(&format!(
        "{}-{}-{}",
        plan.namespace,
        plan.source_name(),
        plan.apex
    ));
    let suffix = if side.role == Role::Canary {
        "-canary"
    } else {
        ""
    };
    let port = plan
        .service
        .port_name
        .as_deref()
        .unwrap_or(DEFAULT_PORT_NAME);
    let traefiks = format!(
        "{users}-([0-9]+|{}){suffix}@kubernetesingressnginx",
        literal(port)
    );
    vec![
        under("").or(under("exported_")),
        super::traefik::source(&traefiks),
    ]
}
