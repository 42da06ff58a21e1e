//! `analysis.webhooks`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::values::{UniqueNames, at_most, http_url, object_name, within};
use crate::api::{CanarySpec, Webhook, WebhookType, non_empty};
use crate::messages::{Endpoint, JobCall};
use crate::plan::{
    Gate, Hook, HookKind, LimitSource, Settings, SpecError, duration, positive_duration,
    webhook_field,
};

const FIELD: &str = "spec.analysis.webhooks";
const MAX_HOOKS: usize = 50;
const MAX_RETRIES: u32 = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_mins(5);

pub fn planned(spec: &CanarySpec, settings: &Settings) -> Result<Vec<Hook>, SpecError> {
    let webhooks = &spec.analysis.webhooks;
    at_most(FIELD, webhooks.len(), MAX_HOOKS)?;
    let mut names = BTreeMap::<HookKind, UniqueNames>::new();
    let mut hooks = Vec::new();
    for (index, webhook) in webhooks.iter().enumerate() {
        let kind = HookKind::of(webhook);
        if spec.skip_analysis && !kind.runs_without_analysis() {
            continue;
        }
        hooks.push(Hook {
            kind,
            name: names.entry(kind).or_default().claim(&webhook.name),
            job: job(&webhook_field(index), webhook)?,
            endpoint: endpoint(&webhook_field(index), webhook, settings)?,
            metadata: webhook.metadata.clone(),
            gate: gate(index, webhook, settings)?,
        });
    }
    if !names.contains_key(&HookKind::Event) {
        hooks.extend(settings.event_webhook.clone().map(global_event_hook));
    }
    Ok(hooks)
}

fn global_event_hook(url: url::Url) -> Hook {
    Hook {
        kind: HookKind::Event,
        name: "--event-webhook".into(),
        endpoint: Some(Endpoint {
            url,
            timeout: DEFAULT_TIMEOUT,
            retries: 0,
            skip_tls_verification: false,
            secret: None,
        }),
        job: None,
        metadata: BTreeMap::new(),
        gate: None,
    }
}

/// Zero is Go's "no limit", which no call gets here, so it counts as unset.
fn timeout(field: &str, webhook: &Webhook) -> Result<Option<Duration>, SpecError> {
    let timeout = duration(&format!("{field}.timeout"), &webhook.timeout)?;
    Ok(timeout.filter(|timeout| !timeout.is_zero()))
}

fn job(field: &str, webhook: &Webhook) -> Result<Option<JobCall>, SpecError> {
    let Some(reference) = &webhook.job_ref else {
        return Ok(None);
    };
    for (name, is_set, remedy) in [
        ("url", webhook.url.is_some(), "remove one of the two"),
        (
            "secretRef",
            webhook.secret_ref.is_some(),
            "give the Secret to the CronJob's pods",
        ),
        (
            "retries",
            webhook.retries.is_some_and(|count| count > 0),
            "set backoffLimit in the CronJob's template",
        ),
        (
            "type",
            HookKind::of(webhook) == HookKind::Event,
            "an event hook needs a url",
        ),
    ] {
        if is_set {
            return Err(SpecError::new(
                format!("{field}.{name}"),
                format!("cannot be used with jobRef; {remedy}"),
            ));
        }
    }
    Ok(Some(JobCall {
        cron_job: object_name(&format!("{field}.jobRef.name"), &reference.name)?,
        timeout: timeout(field, webhook)?.unwrap_or(DEFAULT_JOB_TIMEOUT),
    }))
}

fn endpoint(
    field: &str,
    webhook: &Webhook,
    settings: &Settings,
) -> Result<Option<Endpoint>, SpecError> {
    let Some(url) = &webhook.url else {
        let problem = "is missing; set it or jobRef, as only a confirm-* hook can do without";
        return match HookKind::of(webhook).default_limit(settings) {
            Some(_) => Ok(None),
            None if webhook.job_ref.is_some() => Ok(None),
            None => Err(SpecError::new(format!("{field}.url"), problem)),
        };
    };
    let retries = webhook.retries.unwrap_or(0).max(0);
    Ok(Some(Endpoint {
        url: http_url(&format!("{field}.url"), url)?,
        timeout: timeout(field, webhook)?.unwrap_or(DEFAULT_TIMEOUT),
        retries: within(&format!("{field}.retries"), retries, 0..=MAX_RETRIES)?,
        skip_tls_verification: webhook.disable_tls,
        secret: webhook
            .secret_ref
            .as_ref()
            .map(|secret| object_name(&format!("{field}.secretRef.name"), &secret.name))
            .transpose()?,
    }))
}

fn gate(index: usize, webhook: &Webhook, settings: &Settings) -> Result<Option<Gate>, SpecError> {
    let (kind, field) = (HookKind::of(webhook), &webhook_field(index));
    let Some(default_limit) = kind.default_limit(settings) else {
        let stray = match (non_empty(&webhook.deadline), webhook.on_deadline) {
            (None, None) => return Ok(None),
            (Some(_), _) => "deadline",
            (None, Some(_)) => "onDeadline",
        };
        let problem = format!("applies only to confirm-* hooks, not to {kind}; remove it");
        return Err(SpecError::new(format!("{field}.{stray}"), problem));
    };
    let deadline = positive_duration(&format!("{field}.deadline"), &webhook.deadline)?;
    let timeout = timeout(field, webhook)?.filter(|_| !settings.gate_timeout_per_request);
    let (limit, limit_from) = match (deadline, timeout) {
        (Some(deadline), _) => (deadline, LimitSource::Deadline),
        (None, Some(timeout)) => (timeout, LimitSource::Timeout),
        (None, None) => (default_limit, LimitSource::Default),
    };
    Ok(Some(Gate {
        index,
        limit,
        limit_from,
        on_deadline: webhook.on_deadline.unwrap_or_default(),
        mutes_alerts: webhook.mute_alert,
    }))
}

impl HookKind {
    fn of(webhook: &Webhook) -> Self {
        match webhook.kind {
            None | Some(WebhookType::Unset | WebhookType::Rollout) => Self::Rollout,
            Some(WebhookType::ConfirmRollout) => Self::ConfirmRollout,
            Some(WebhookType::PreRollout) => Self::PreRollout,
            Some(WebhookType::ConfirmTrafficIncrease) => Self::ConfirmTrafficIncrease,
            Some(WebhookType::ConfirmPromotion) => Self::ConfirmPromotion,
            Some(WebhookType::PostRollout) => Self::PostRollout,
            Some(WebhookType::Rollback) => Self::Rollback,
            Some(WebhookType::Event) => Self::Event,
        }
    }

    fn runs_without_analysis(self) -> bool {
        matches!(
            self,
            Self::ConfirmRollout | Self::Rollback | Self::PostRollout | Self::Event
        )
    }
}
