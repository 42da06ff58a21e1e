//! A metric's provider, as a MetricTemplate or a CronJob.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use url::{Position, Url};

use super::argo::{Datadog, Header, Job, Prometheus, Provider, Web};
use super::arguments::{Arguments, Query};
use super::findings::{Findings, Place};
use crate::api::{Cloud, MetricProvider, MetricProviderType, SecretRef, WebMethod};
use crate::plan::parse_duration;

/// How a metric is measured.
pub enum Measure {
    Query(Box<Measured>),
    /// The spec of a CronJob.
    Job(Value),
}

pub struct Measured {
    pub provider: MetricProvider,
    pub query: Query,
    /// How far back the query looks.
    pub window: Option<Duration>,
}

/// `member` is the part of the result that the condition reads. The error ends with the remedy.
pub fn convert(
    provider: &Provider,
    member: &str,
    arguments: &Arguments,
    (place, findings): (&Place, &mut Findings),
) -> Result<Measure, String> {
    let mut with_secret = |kind, name: &str, keys: &str| {
        findings.advice(
            place,
            format!(
                "needs the Secret {name} in the Canary's namespace; create it with the keys {keys}"
            ),
        );
        MetricProvider {
            kind,
            secret_ref: Some(SecretRef { name: name.into() }),
            ..MetricProvider::default()
        }
    };
    let measured = match provider {
        Provider { job: Some(job), .. } => return cron_job(job, arguments).map(Measure::Job),
        Provider { web: Some(web), .. } => from_web(web, member, arguments)?,
        Provider { new_relic: Some(it), .. } => Measured {
            provider: with_secret(MetricProviderType::NewRelic, "newrelic", "newrelic_account_id and newrelic_query_key"),
            query: arguments.query(&it.query, false)?,
            window: None,
        },
        _ if !member.is_empty() => return Err(format!("has a condition on result{member}; write a query that gives that one number")),
        Provider { prometheus: Some(it), .. } => from_prometheus(it, arguments)?,
        Provider { datadog: Some(it), .. } => {
            let provider = with_secret(MetricProviderType::Datadog, "datadog", "datadog_api_key and datadog_application_key");
            if let Some(other) = it.aggregator.as_ref().filter(|name| *name != "avg") {
                findings.differs(place, format!("it judges the mean over the interval, and not the {other}"));
            }
            from_datadog(it, provider, arguments)?
        }
        Provider { graphite: Some(it), .. } => Measured {
            provider: MetricProvider { kind: MetricProviderType::Graphite, address: Some(address(&it.address, arguments)?), ..MetricProvider::default() },
            query: arguments.query(&it.query, false)?,
            window: None,
        },
        Provider { others, .. } => return Err(match others.keys().next().map(String::as_str) {
            Some(name @ ("cloudWatch" | "influxdb")) => format!("is {name}, whose answers Serin reads in another way; write a MetricTemplate of that type"),
            Some("kayenta") => "is kayenta, which Serin cannot ask; set analysis.guard, which compares the canary with the primary".into(),
            Some(name) => format!("is {name}, which Serin cannot ask; use a MetricTemplate of the type web, or a webhook"),
            None => "is missing; set one".into(),
        }),
    };
    Ok(Measure::Query(measured.into()))
}

fn address(given: &Option<String>, arguments: &Arguments) -> Result<String, String> {
    arguments.fill(
        given
            .as_deref()
            .ok_or("has no address, which Argo takes from its own settings; set it")?,
    )
}

fn headers(given: &[Header], arguments: &Arguments) -> Result<MetricProvider, String> {
    let mut provider = MetricProvider::default();
    for Header { key, value } in given {
        provider
            .headers
            .entry(key.clone())
            .or_default()
            .push(arguments.fill(value)?);
    }
    Ok(provider)
}

fn from_prometheus(given: &Prometheus, arguments: &Arguments) -> Result<Measured, String> {
    static RANGE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\[\s*([0-9][0-9a-z]*)\s*[:\]]").ok());
    if given.range_query.is_some() {
        return Err(
            "has a rangeQuery, and Serin asks for one instant; use max_over_time or min_over_time"
                .into(),
        );
    }
    if let Some(kind) = given.authentication.keys().find(|kind| *kind != "sigv4") {
        return Err(format!(
            "authenticates by {kind}; put a token, or a username and password, into the secretRef of a MetricTemplate"
        ));
    }
    let signing = given.authentication.get("sigv4");
    let query = arguments.query(&given.query, true)?;
    let filled = query
        .variables
        .iter()
        .fold(query.text.clone(), |text, (key, value)| {
            text.replace(&format!("{{{{ variables.{key} }}}}"), value)
        });
    let ranges = RANGE.iter().flat_map(|range| range.captures_iter(&filled));
    Ok(Measured {
        window: ranges
            .filter_map(|range| parse_duration(&range[1]).ok())
            .max(),
        provider: MetricProvider {
            address: Some(address(&given.address, arguments)?),
            insecure_skip_verify: given.insecure,
            authentication: signing.map(|_| Cloud::Aws),
            region: signing
                .and_then(|it| it["region"].as_str())
                .map(|region| arguments.fill(region))
                .transpose()?,
            ..headers(&given.headers, arguments)?
        },
        query,
    })
}

fn from_datadog(
    given: &Datadog,
    provider: MetricProvider,
    arguments: &Arguments,
) -> Result<Measured, String> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let expanded = |part: &str| {
        let name = part.trim_end_matches(|c| !is_in_name(c));
        given.queries.get(name).map_or(part.into(), |query| {
            format!("({}){}", query.trim(), &part[name.len()..])
        })
    };
    let text = match (
        &given.formula,
        &given.query,
        &Vec::from_iter(given.queries.values())[..],
    ) {
        (Some(formula), ..) => formula
            .split_inclusive(|c| !is_in_name(c))
            .map(expanded)
            .collect(),
        (None, Some(query), []) | (None, None, &[query]) => query.clone(),
        _ => return Err("has no single query; set query, or queries and a formula".into()),
    };
    let window = arguments.fill(given.interval.as_deref().unwrap_or("5m"))?;
    Ok(Measured {
        provider,
        query: arguments.query(&text, false)?,
        window: parse_duration(&window).ok(),
    })
}

fn from_web(given: &Web, member: &str, arguments: &Arguments) -> Result<Measured, String> {
    if given.authentication.is_some() {
        return Err(
            "authenticates by itself; put a token into the secretRef of a MetricTemplate".into(),
        );
    }
    let url = Url::parse(&arguments.fill(&given.url)?)
        .map_err(|error| format!("has no usable url ({error}); correct it"))?;
    let (method, address, query) = match given.method.as_deref() {
        None | Some("GET") => (
            None,
            &url[..Position::BeforePath],
            url[Position::BeforePath..]
                .trim_start_matches('/')
                .to_owned(),
        ),
        Some("POST") => (
            Some(WebMethod::Post),
            url.as_str(),
            given
                .body
                .clone()
                .unwrap_or_else(|| given.json_body.as_ref().unwrap_or(&json!({})).to_string()),
        ),
        Some(other) => {
            return Err(format!(
                "uses the method {other}; have the endpoint take GET or POST"
            ));
        }
    };
    let path = given
        .json_path
        .as_deref()
        .unwrap_or("$")
        .trim_matches(['{', '}', ' ']);
    let provider = MetricProvider {
        kind: MetricProviderType::Web,
        address: Some(address.into()),
        json_path: Some(format!("${}{member}", path.trim_start_matches('$'))),
        method,
        insecure_skip_verify: given.insecure,
        ..headers(&given.headers, arguments)?
    };
    // The URL has had its arguments filled in.
    let query = if method.is_some() {
        arguments.query(&query, false)?
    } else {
        Query {
            text: query,
            variables: [].into(),
        }
    };
    Ok(Measured {
        provider,
        query,
        window: None,
    })
}

fn cron_job(job: &Job, arguments: &Arguments) -> Result<Value, String> {
    let mut template = json!({ "metadata": job.metadata, "spec": job.spec });
    // A Job has six tries by default, and a hook's has one.
    if !crate::workload::job::limits_retries(&template["spec"]) {
        crate::json::set(&mut template["spec"], "backoffLimit", 6.into());
    }
    arguments.fill_all(&mut template)?;
    Ok(json!({ "schedule": "@yearly", "suspend": true, "jobTemplate": template }))
}
