//! `--no-cross-namespace-refs`.

use crate::api::{CanarySpec, non_empty};
use crate::plan::{Plan, Receiver, SpecError};

pub fn check(namespace: &str, spec: &CanarySpec) -> Result<(), SpecError> {
    let upstream = spec.upstream_ref.iter().filter(|to| !to.name.is_empty());
    let upstream = upstream.map(|to| ("upstreamRef".to_owned(), &to.namespace));
    let metrics = spec.analysis.metrics.iter().enumerate();
    let templates = metrics.filter_map(|(index, metric)| {
        let field = format!("analysis.metrics[{index}].templateRef");
        Some((field, &metric.template_ref.as_ref()?.namespace))
    });
    let providers = spec
        .analysis
        .alerts
        .iter()
        .enumerate()
        .map(|(index, alert)| {
            let field = format!("analysis.alerts[{index}].providerRef");
            (field, &alert.provider_ref.namespace)
        });
    let mut references = upstream.chain(templates).chain(providers);
    match references.find(|(_, to)| non_empty(to).is_some_and(|to| to != namespace)) {
        Some((field, _)) => Err(refusal(&format!("spec.{field}"), namespace)),
        None => Ok(()),
    }
}

pub fn refusal(field: &str, namespace: &str) -> SpecError {
    let problem = format!(
        "is another namespace, which --no-cross-namespace-refs forbids; copy the object to {namespace}, and remove the field"
    );
    SpecError::new(format!("{field}.namespace"), problem)
}

impl Plan {
    /// Without what is in other namespaces, for rolling back under a spec from before the flag.
    pub fn confined(mut self) -> Self {
        let own = self.namespace.as_str();
        self.source.take_if(|source| source.namespace != own);
        self.metrics
            .retain(|metric| metric.template().is_none_or(|(to, _)| to == own));
        self.alerts.retain(|alert| match &alert.receiver {
            Receiver::Provider { namespace, .. } => namespace == own,
            Receiver::Global => true,
        });
        self
    }
}
