//! `serin check --cluster` runs each query. Between releases the canary has no requests, so it asks
//! about what serves now: the primary, or the app before its adoption.

mod cause;
mod server;
mod signals;

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use self::cause::{causes, likeliest, pieces};
use self::server::Server;
use super::lookup::Lookup;
use super::review::Remark;
use crate::api::{MetricProviderType, MetricTemplateSpec};
use crate::messages::{Reading, SecretData};
use crate::object::Kind;
use crate::outbound::{http, metrics};
use crate::plan::{Metric, MetricSource, Plan, Settings, unmarked};
use crate::query::builtin::Builtin;
use crate::query::probes::Probes;
use crate::query::source::{self, Selector, Source};
use crate::query::{Backend, Period, template};
use crate::router::{self, Measured};
use crate::time::Timestamp;
use crate::workload::{Role, about_primary};

const METRICS: &str = "spec.analysis.metrics";
const COUNTERS: &str = "spec.analysis.counters";
/// Between edges that are this far apart, a percentile is little more than a guess.
const COARSE_RATIO: f64 = 3.0;

pub struct Queries {
    http: http::Client,
    /// The controller's namespace.
    home: Option<String>,
    /// So that a server which does not answer is waited for only once.
    servers: HashMap<Url, Result<Server, String>>,
}

/// One query, in each form that could have data now.
struct Trial {
    forms: Vec<String>,
    /// A query over alternatives, of which one must have series. `None` if every selector must.
    alternatives: Option<String>,
}

fn any_of(selectors: impl Iterator<Item = Selector>, window: Option<&str>) -> String {
    let each = selectors.map(|it| {
        window.map_or(format!("count({it})"), |window| {
            format!("count(rate({it}[{window}]))")
        })
    });
    unmarked(&Vec::from_iter(each).join(" or "))
}

impl Trial {
    fn of_text(query: &str, plan: &Plan, is_adopted: bool) -> Self {
        let mut forms = vec![unmarked(query)];
        if is_adopted {
            let as_primary = match plan.is_held {
                true => query.replace(&plan.canary_workload(), &plan.target),
                false => about_primary(query, &plan.target),
            };
            let as_primary = unmarked(&as_primary);
            forms.insert(
                0,
                as_primary.replace(&plan.canary_service(), &plan.primary_service()),
            );
        }
        Self {
            forms,
            alternatives: None,
        }
    }

    /// `None` if it has data.
    async fn problem(&self, server: &Server) -> Result<Option<Problem>, String> {
        for form in &self.forms {
            if server
                .rows(form)
                .await?
                .iter()
                .any(|row| !row.value.is_nan())
            {
                return Ok(None);
            }
        }
        let asked = self.alternatives.iter().chain(&self.forms).next();
        let pieces = asked.map(|query| pieces(query)).unwrap_or_default();
        let cause = likeliest(causes(server, &pieces).await?, self.alternatives.is_some());
        Ok(Some(cause.map_or(Problem::Quiet, Problem::Found)))
    }

    async fn remark(&self, server: &Server, field: &str, subject: &str) -> Option<Remark> {
        Some(match self.problem(server).await {
            Ok(problem) => match problem? {
                Problem::Found(cause) => {
                    Remark::warning(field, format!("{subject} has no data: {cause}"))
                }
                Problem::Quiet => Remark::note(
                    field,
                    format!(
                        "{subject} has its series but no value now; it will have one only if the canary gets requests"
                    ),
                ),
            },
            Err(why) => Remark::warning(field, format!("{subject} fails: {why}")),
        })
    }
}

enum Problem {
    Found(String),
    Quiet,
}

/// The series of whatever serves now. A route of the user's reaches that through the apex Service.
fn serving(plan: &Plan, settings: &Settings, is_adopted: bool) -> [Vec<Source>; 2] {
    let side = || {
        Measured::of(
            plan,
            if is_adopted {
                Role::Primary
            } else {
                Role::Canary
            },
        )
    };
    let by_apex = Measured {
        role: Role::Primary,
        service: plan.apex.clone(),
        ..side()
    };
    let mut sides = [side(), by_apex];
    if !is_adopted || !plan.own_routes.is_empty() {
        sides.reverse();
    }
    sides.map(|side| router::sources(plan, &settings.mesh_provider, &side))
}

impl Queries {
    pub fn new(home: Option<String>) -> anyhow::Result<Self> {
        Ok(Self {
            http: http::Client::new()?,
            home,
            servers: HashMap::new(),
        })
    }

    pub async fn remarks(
        &mut self,
        lookup: &mut Lookup<'_>,
        plan: &Plan,
        settings: &Settings,
    ) -> anyhow::Result<Vec<Remark>> {
        if plan.metrics.is_empty() && plan.counters.is_none() {
            return Ok(Vec::new());
        }
        let live = lookup
            .live(Kind::CANARY, &plan.namespace, &plan.name)
            .await?;
        let is_adopted =
            live.is_some_and(|live| live.data["status"]["lastPromotedSpec"].is_string());
        let (mut remarks, mut skipped) = (Vec::new(), Vec::new());
        for metric in &plan.metrics {
            match self
                .of_metric(lookup, (plan, settings), metric, is_adopted)
                .await
            {
                Ok(remark) => remarks.extend(remark),
                Err(why) => skipped.push((METRICS, why)),
            }
        }
        match self.of_counters(lookup, (plan, settings), is_adopted).await {
            Ok(found) => remarks.extend(found),
            Err(why) => skipped.push((COUNTERS, why)),
        }
        skipped.dedup_by(|(_, one), (_, other)| one == other);
        remarks.extend(skipped.iter().map(|(field, why)| {
            Remark::note(field, format!("a query was not run from here: {why}"))
        }));
        Ok(remarks)
    }

    /// `backend` may have headers and credentials, which only a direct call takes along.
    async fn server(&mut self, lookup: &Lookup<'_>, backend: Backend) -> Result<Server, String> {
        let address = backend.url("")?;
        let is_plain = backend.headers.is_empty() && backend.login.is_none();
        if let Some(known) = self
            .servers
            .get(&address)
            .filter(|known| is_plain || known.is_err())
        {
            return known.clone();
        }
        let proxied = Server::through_cluster(lookup, &address, self.home.as_deref()).await;
        let server = proxied
            .filter(|_| is_plain)
            .unwrap_or(Server::Direct(self.http.clone(), backend.into()));
        let reached = server.rows("vector(1)").await.map(|_| server);
        if is_plain {
            self.servers.insert(address, reached.clone());
        }
        reached
    }

    /// The error says why the query was not run.
    async fn of_metric(
        &mut self,
        lookup: &mut Lookup<'_>,
        (plan, settings): (&Plan, &Settings),
        metric: &Metric,
        is_adopted: bool,
    ) -> Result<Option<Remark>, String> {
        let subject = format!("\"{}\"", metric.name);
        let (backend, query) = match &metric.source {
            MetricSource::Query { server, query } => (Backend::at(server.clone()), query.clone()),
            MetricSource::Template {
                namespace,
                name,
                context,
            } => {
                // One that is missing or wrong has been named already.
                let Some((backend, text)) = resolve(lookup, namespace, name).await? else {
                    return Ok(None);
                };
                let Ok(query) = template::render(&text, context) else {
                    return Ok(None);
                };
                if let Some(MetricSource::Template { context, .. }) =
                    metric.comparison.and(metric.primary_source.as_ref())
                    && let Err(error) = template::render_for_primary(&text, context)
                {
                    return Ok(Some(Remark::error(
                        METRICS,
                        format!(
                            "{subject} cannot be compared by its MetricTemplate's query: {error}"
                        ),
                    )));
                }
                (backend, query)
            }
        };
        if let Some(cloud) = backend.login.as_ref().and_then(|login| login.borrows()) {
            return Err(format!(
                "{subject} has no key of its own, so it works only if the controller runs with --cloud-identity={cloud}"
            ));
        }
        let mut trial = Trial::of_text(&query, plan, is_adopted);
        if backend.kind() != MetricProviderType::Prometheus {
            return self.of_other_provider(&backend, &trial, metric).await;
        }
        let server = self.server(lookup, backend).await?;
        let Some(builtin) = Builtin::named(&metric.name).filter(|_| metric.template().is_none())
        else {
            return Ok(trial.remark(&server, METRICS, &subject).await);
        };
        let sides = serving(plan, settings, is_adopted);
        let window = format!("{}ms", metric.window.as_millis());
        let needed = || {
            sides
                .iter()
                .flatten()
                .flat_map(|source| source.needed_by(builtin))
        };
        let target = lookup
            .object(plan.target_kind.into(), &plan.namespace, &plan.target)
            .await;
        let target = target
            .unwrap_or_default()
            .map(|target| target.data)
            .unwrap_or_default();
        let probes = Probes::of(&target["spec"]["template"]["spec"]);
        trial.forms = sides
            .iter()
            .map(|side| {
                probes.fill(&unmarked(&source::answer(
                    side,
                    builtin,
                    (metric.window, &window),
                )))
            })
            .collect();
        trial.alternatives = Some(any_of(needed(), Some(&window)));
        Ok(match trial.remark(&server, METRICS, &subject).await {
            None if builtin == Builtin::Duration => {
                coarse_buckets(&server, &sides.concat(), metric).await
            }
            remark => remark,
        })
    }

    async fn of_other_provider(
        &self,
        backend: &Backend,
        trial: &Trial,
        metric: &Metric,
    ) -> Result<Option<Remark>, String> {
        if backend.is_the_cluster() {
            return Err("only the controller reads external metrics".into());
        }
        for form in &trial.forms {
            let period = Period::ending(Timestamp::now(), metric.window, backend);
            match metrics::query(&self.http, backend, form, period)
                .await
                .unwrap_or_else(Reading::from)
            {
                Reading::Values(_) => return Ok(None),
                Reading::NoData => {}
                Reading::Unavailable(why) => return Err(why),
            }
        }
        let news = format!(
            "\"{}\" has no data now; check its names and tags, and provider.ingestionLag",
            metric.name
        );
        Ok(Some(Remark::note(METRICS, news)))
    }

    /// Counters of errors have no series until the first one, so they are not asked for.
    async fn of_counters(
        &mut self,
        lookup: &Lookup<'_>,
        (plan, settings): (&Plan, &Settings),
        is_adopted: bool,
    ) -> Result<Vec<Remark>, String> {
        let Some(counters) = plan
            .counters
            .as_ref()
            .filter(|it| plan.guard.is_some() || it.min_requests.is_some())
        else {
            return Ok(Vec::new());
        };
        let server = self
            .server(lookup, Backend::at(counters.server.clone()))
            .await?;
        let own = counters.sources.iter().map(|sides| {
            sides
                .primary
                .as_ref()
                .filter(|_| is_adopted)
                .unwrap_or(&sides.canary)
        });
        let mut sources = Vec::from_iter(own.cloned());
        let usual = router::sources(
            plan,
            &settings.mesh_provider,
            &Measured::of(plan, Role::Canary),
        );
        if counters
            .sources
            .iter()
            .map(|it| &it.canary.requests)
            .eq(usual.iter().map(|it| &it.requests))
        {
            sources.extend(serving(plan, settings, is_adopted).concat());
        }
        let mut remarks = Vec::new();
        let judges_latency = plan.guard.is_some_and(|guard| guard.enforces_latency);
        for (builtin, subject) in [
            (Builtin::SuccessRate, "the count of requests"),
            (Builtin::Duration, "the histogram of durations"),
        ] {
            if builtin == Builtin::SuccessRate || judges_latency {
                let query = any_of(
                    sources.iter().flat_map(|source| source.needed_by(builtin)),
                    None,
                );
                let trial = Trial {
                    forms: vec![query.clone()],
                    alternatives: Some(query),
                };
                remarks.extend(trial.remark(&server, COUNTERS, subject).await);
            }
        }
        Ok(remarks)
    }
}

/// A MetricTemplate's backend and query. A Secret goes only where the cluster's own copy of the
/// template sends it, so that checking somebody's file cannot give credentials away.
async fn resolve(
    lookup: &mut Lookup<'_>,
    namespace: &str,
    name: &str,
) -> Result<Option<(Backend, String)>, String> {
    let spec = |object: Option<kube::api::DynamicObject>| {
        MetricTemplateSpec::deserialize(&object?.data["spec"]).ok()
    };
    let found = lookup.object(Kind::METRIC_TEMPLATE, namespace, name).await;
    let Some(template) = spec(found.map_err(|error| error.to_string())?) else {
        return Ok(None);
    };
    let mut data = None;
    if let Some(secret) = &template.provider.secret_ref {
        let live = spec(
            lookup
                .live(Kind::METRIC_TEMPLATE, namespace, name)
                .await
                .unwrap_or_default(),
        );
        if live.is_none_or(|live| live.provider != template.provider) {
            return Err(format!(
                "MetricTemplate {name} has credentials, which are used only once the cluster has the same provider"
            ));
        }
        let secret = lookup
            .live(Kind::SECRET, namespace, &secret.name)
            .await
            .unwrap_or_default();
        let secret = secret.and_then(|secret| Secret::deserialize(json!(secret)).ok());
        let entries = secret
            .ok_or(format!(
                "the Secret of MetricTemplate {name} cannot be read"
            ))?
            .data;
        data = Some(SecretData::from_iter(
            entries
                .into_iter()
                .flatten()
                .map(|(key, value)| (key, value.0)),
        ));
    }
    Ok(Backend::from_template(&template, data.as_ref())
        .ok()
        .map(|backend| (backend, template.query)))
}

/// A percentile is read off a straight line between two edges, so it can cross a limit between them.
async fn coarse_buckets(server: &Server, sources: &[Source], metric: &Metric) -> Option<Remark> {
    let limit = metric.bounds.max?;
    for source in sources.iter().filter(|source| !source.gives_mean) {
        let buckets: Vec<_> = source
            .needed_by(Builtin::Duration)
            .iter()
            .map(ToString::to_string)
            .collect();
        let rows = server
            .rows(&unmarked(&format!(
                "count by (le) ({})",
                buckets.join(" or ")
            )))
            .await
            .ok()?;
        let scale = if source.is_in_millis { 1.0 } else { 1000.0 };
        let edges: Vec<_> = rows
            .iter()
            .filter_map(|row| Some(row.labels.get("le")?.parse::<f64>().ok()? * scale))
            .collect();
        if edges.is_empty() {
            continue;
        }
        let below = edges
            .iter()
            .copied()
            .filter(|edge| *edge <= limit)
            .reduce(f64::max)?;
        let above = edges
            .iter()
            .copied()
            .filter(|edge| *edge >= limit && edge.is_finite())
            .reduce(f64::min)?;
        let news = format!(
            "the histogram behind request-duration has no bucket between {below} and {above} ms, so requests just over {below} ms can fail the maximum of {limit}; add a bucket there"
        );
        return (above > COARSE_RATIO * below).then(|| Remark::note(METRICS, news));
    }
    None
}
