//! What a Canary refers to, and what each of those must be like.

use serde::Deserialize;
use serde_json::Value;

use super::review::{Remark, unparsable};
use crate::api::CanarySpec;
use crate::object::Kind;
use crate::plan::{Metric, Plan, Receiver, Settings};
use crate::router;
use crate::workload::{Selector, job};

const GATEWAY: Kind = Kind {
    group: "gateway.networking.k8s.io",
    version: "v1",
    kind: "Gateway",
    plural: "gateways",
    is_namespaced: true,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    /// `None` if only the kind has to be installed.
    pub name: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Found {
    Spec(Value),
    /// With a sentence that says so.
    Missing(String),
    Forbidden,
    /// It is not among the manifests, and no cluster is asked.
    NotSought,
}

pub struct Reference {
    /// The Canary's field that names it.
    field: String,
    pub key: Key,
    /// The metric that it answers for.
    metric: Option<Metric>,
}

pub fn of(plan: &Plan, spec: &CanarySpec) -> Vec<Reference> {
    let reference = |field: &str, kind, namespace: Option<&str>, name: Option<&str>| Reference {
        field: format!("spec.{field}"),
        key: Key {
            kind,
            namespace: namespace.unwrap_or(&plan.namespace).into(),
            name: name.map(String::from),
        },
        metric: None,
    };
    let target = reference(
        "targetRef.name",
        plan.target_kind.into(),
        None,
        Some(&plan.target),
    );
    let scaler = plan.autoscaler.iter().map(|scaler| {
        reference(
            "autoscalerRef.name",
            scaler.kind.into(),
            None,
            Some(&scaler.name),
        )
    });
    let routes = plan
        .route_kinds()
        .iter()
        .map(|kind| reference("provider", *kind, None, None));
    let parents = plan.service.gateway_refs.iter().enumerate();
    let gateways = parents.filter_map(|(index, parent)| {
        let named = parent.kind.as_deref().unwrap_or(GATEWAY.kind);
        let kind = [GATEWAY, router::LISTENER_SET]
            .into_iter()
            .find(|kind| kind.kind == named)?;
        let field = format!("service.gatewayRefs[{index}].name");
        Some(reference(
            &field,
            kind,
            parent.namespace.as_deref(),
            Some(&parent.name),
        ))
    });
    // Each entry with a templateRef gives one such metric, in order.
    let entries = spec.analysis.metrics.iter().enumerate();
    let entries = entries.filter(|(_, entry)| entry.template_ref.is_some());
    let templated = plan
        .metrics
        .iter()
        .filter_map(|metric| Some((metric, metric.template()?)));
    let templates = entries
        .zip(templated)
        .map(|((index, _), (metric, (namespace, name)))| {
            let field = format!("analysis.metrics[{index}].templateRef");
            Reference {
                metric: Some(metric.clone()),
                ..reference(&field, Kind::METRIC_TEMPLATE, Some(namespace), Some(name))
            }
        });
    let source = plan.source.iter().map(|to| Reference {
        field: format!("{}.name", to.field.path()),
        ..reference("", to.kind, Some(&to.namespace), Some(&to.name))
    });
    let all = [target]
        .into_iter()
        .chain(scaler)
        .chain(routes)
        .chain(source);
    let receivers = plan.alerts.iter().enumerate().filter_map(|(index, alert)| {
        let Receiver::Provider { namespace, name } = &alert.receiver else {
            return None;
        };
        let field = format!("analysis.alerts[{index}].providerRef");
        Some(reference(
            &field,
            Kind::ALERT_PROVIDER,
            Some(namespace),
            Some(name),
        ))
    });
    let hooks = spec.analysis.webhooks.iter().enumerate();
    let secrets = hooks.filter_map(|(index, hook)| {
        let field = format!("analysis.webhooks[{index}].secretRef");
        Some(reference(
            &field,
            Kind::SECRET,
            None,
            Some(&hook.secret_ref.as_ref()?.name),
        ))
    });
    let cron_jobs = spec
        .analysis
        .webhooks
        .iter()
        .enumerate()
        .filter_map(|(index, hook)| {
            let field = format!("analysis.webhooks[{index}].jobRef");
            Some(reference(
                &field,
                Kind::CRON_JOB,
                None,
                Some(&hook.job_ref.as_ref()?.name),
            ))
        });
    let mirrors = plan
        .service
        .mirror
        .iter()
        .enumerate()
        .filter_map(|(index, mirror)| {
            let to = mirror
                .backend_ref
                .as_ref()
                .filter(|to| to.kind.iter().all(|kind| kind == "Service"));
            let to = router::gateway_kinds(plan).and(to)?;
            let field = format!("service.mirror[{index}].backendRef.name");
            Some(reference(
                &field,
                Kind::SERVICE,
                to.namespace.as_deref(),
                Some(&to.name),
            ))
        });
    all.chain(gateways)
        .chain(mirrors)
        .chain(templates)
        .chain(receivers)
        .chain(secrets)
        .chain(cron_jobs)
        .collect()
}

impl Reference {
    pub fn key_of(kind: Kind, namespace: &str, name: &str) -> Key {
        Key {
            kind,
            namespace: namespace.into(),
            name: Some(name.into()),
        }
    }

    /// The Canary's field and the server's address, if this is a MetricTemplate.
    pub fn metrics_address<'a>(&'a self, found: &'a Found) -> Option<(&'a str, &'a str)> {
        let Found::Spec(spec) = found else {
            return None;
        };
        Some((&self.field, spec["provider"]["address"].as_str()?))
    }

    /// The Secret that a MetricTemplate or an AlertProvider names in turn.
    pub fn credentials(&self, found: &Found) -> Option<Self> {
        let holder = match (self.key.kind, found) {
            (Kind::METRIC_TEMPLATE, Found::Spec(spec)) => &spec["provider"],
            (Kind::ALERT_PROVIDER, Found::Spec(spec)) => spec,
            _ => return None,
        };
        let name = holder["secretRef"]["name"].as_str()?;
        Some(Self {
            field: self.field.clone(),
            key: Key {
                kind: Kind::SECRET,
                namespace: self.key.namespace.clone(),
                name: Some(name.into()),
            },
            metric: None,
        })
    }

    pub fn judge(&self, found: &Found, settings: &Settings) -> Option<Remark> {
        let Key {
            kind, namespace, ..
        } = &self.key;
        match (found, &self.metric) {
            (Found::NotSought, _) => None,
            (Found::Missing(why), _) => Some(Remark::error(&self.field, why)),
            (Found::Forbidden, _) => {
                let plural = kind.plural;
                let why = format!("is not checked, as you may not get {plural} in {namespace}");
                Some(Remark::warning(&self.field, why))
            }
            (Found::Spec(spec), Some(metric)) => self.judge_template(metric, spec),
            (Found::Spec(spec), None) if matches!(*kind, Kind::DEPLOYMENT | Kind::DAEMON_SET) => {
                let selector = Deserialize::deserialize(&spec["selector"]).unwrap_or_default();
                let problem = Selector::by(&settings.workloads, selector).err()?;
                Some(Remark::error(
                    &self.field,
                    format!("the target's {problem}"),
                ))
            }
            (Found::Spec(spec), None) if *kind == Kind::CRON_JOB => Some(Remark::error(
                &self.field,
                format!("the CronJob {}", job::unusable(spec)?),
            )),
            (Found::Spec(_), None) => None,
        }
    }

    fn judge_template(&self, metric: &Metric, spec: &Value) -> Option<Remark> {
        let query = match metric.query_of_template(spec) {
            Ok(query) => query.filter(|_| spec["provider"]["type"] == "prometheus")?,
            Err(error) => return Some(Remark::error(&self.field, error.problem)),
        };
        let (problem, (_, name)) = (unparsable(&query)?, metric.template()?);
        let problem = format!("the query of MetricTemplate {name} {problem}");
        Some(Remark::warning(&self.field, problem))
    }
}
