//! `analysis.alerts`.

use super::Warning;
use super::values::{UniqueNames, at_most, reference};
use crate::api::{CanarySpec, Severity};
use crate::plan::{Receiver, Settings, SpecError, Subscription};

const FIELD: &str = "spec.analysis.alerts";
const MAX_SUBSCRIPTIONS: usize = 20;

/// As in Flagger, a Canary's own entries replace the global chat.
pub fn planned(
    namespace: &str,
    spec: &CanarySpec,
    settings: &Settings,
) -> Result<Vec<Subscription>, SpecError> {
    let alerts = &spec.analysis.alerts;
    at_most(FIELD, alerts.len(), MAX_SUBSCRIPTIONS)?;
    let global = (alerts.is_empty() && settings.chat.is_some()).then(|| Subscription {
        name: "global".into(),
        least: Severity::Info,
        receiver: Receiver::Global,
    });
    let (mut subscriptions, mut names) = (Vec::from_iter(global), UniqueNames::default());
    for (index, alert) in alerts.iter().enumerate() {
        let field = format!("{FIELD}[{index}].providerRef");
        let (namespace, name) = reference(&field, &alert.provider_ref, namespace)?;
        subscriptions.push(Subscription {
            name: names.claim(&alert.name),
            least: alert.severity.unwrap_or(Severity::Unset),
            receiver: Receiver::Provider { namespace, name },
        });
    }
    Ok(subscriptions)
}

pub fn warnings(subscriptions: &[Subscription]) -> Vec<Warning> {
    let silent = subscriptions.iter().enumerate();
    let silent = silent.filter(|(_, subscription)| subscription.least == Severity::Unset);
    let problem = "is unset, so nothing is sent; set info, warn or error";
    silent
        .map(|(index, _)| Warning::new(format!("{FIELD}[{index}].severity"), problem))
        .collect()
}
