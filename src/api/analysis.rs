//! `spec.analysis`: steps, metrics, webhooks and alerts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AfterPromotionSpec, CountersSpec, GuardSpec, NamespacedRef, SecretRef, StepSpec, StringMatch,
};

/// Go's duration syntax, without a sign.
pub(super) const DURATION: &str = r"^(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+$";

/// The same, or a whole number with one of Graphite's units.
const WINDOW: &str = r"^((([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+|[0-9]+(sec|seconds?|min|minutes?|hours?|d|days?))$";

/// The most entries in `steps` or `stepWeights`. The bound also keeps the admission rules cheap.
pub(crate) const MAX_STEPS: usize = 100;

/// The steps of a rollout and the checks that it must pass.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    /// A RolloutTemplate that gives every field which is not set here. Metrics, webhooks and alerts
    /// merge by name. A rollout keeps the template as it was at its start.
    pub template_ref: Option<NamespacedRef>,
    /// The steps, each a whole state. stepWeight, stepWeights, iterations, match and mirror are
    /// shorthand for such a list, and cannot stand beside it.
    #[schemars(length(min = 1, max = MAX_STEPS))]
    pub steps: Option<Vec<StepSpec>>,
    /// The time between checks, such as 30s, 5m or 1h. At least 1s; defaults to 1m.
    #[schemars(pattern(DURATION))]
    pub interval: Option<String>,
    /// The number of failed checks, counted over the whole rollout, that rolls it back. Defaults to
    /// 1.
    pub threshold: Option<i64>,
    /// The number of passed checks that a blue/green or A/B rollout needs.
    pub iterations: Option<i64>,
    /// The percentage of traffic that each step adds to the canary.
    pub step_weight: Option<i64>,
    /// With stepWeight, the canary weight at or above which the revision is promoted. Defaults to
    /// 100.
    pub max_weight: Option<i64>,
    /// The canary's weight at each step, never falling. Use it instead of stepWeight and maxWeight.
    #[schemars(length(max = MAX_STEPS))]
    pub step_weights: Vec<i64>,
    /// The percentage of traffic that returns to the promoted primary each interval. By default all
    /// of it returns at once.
    pub step_weight_promotion: Option<i64>,
    /// Sends the canary a copy of the requests and discards its responses.
    #[serde(default)]
    pub mirror: bool,
    /// The percentage of requests that mirror copies. Defaults to all.
    pub mirror_weight: Option<i64>,
    /// The percentage of the primary's pods that must be available. Defaults to 100.
    pub primary_ready_threshold: Option<i64>,
    /// The percentage of the canary's pods that must be available. Defaults to 100.
    pub canary_ready_threshold: Option<i64>,
    /// How long a side keeps its pods after it has lost its traffic. Defaults to interval, at most
    /// 30s.
    #[schemars(pattern(DURATION))]
    pub drain: Option<String>,
    /// How long a metric may have no data before the rollout fails with NoData. Defaults to the
    /// longer of threshold times interval, and the metric's window plus 2m.
    #[schemars(pattern(DURATION))]
    pub no_data_deadline: Option<String>,
    /// The requests that an A/B test sends to the canary. A request needs to meet one entry.
    #[serde(rename = "match")]
    pub matches: Vec<AnalysisMatch>,
    /// The metrics that must be within bounds at each check.
    pub metrics: Vec<MetricCheck>,
    /// The requests that the canary must serve in each step. Until it has, the step is held, and after
    /// noDataDeadline the rollout fails with NotEnoughTraffic.
    pub min_requests: Option<i64>,
    /// Compares the canary with the primary, and brakes and rolls back one that is worse. An empty
    /// object gives the defaults.
    pub guard: Option<GuardSpec>,
    /// Where the metrics server has each side's requests, for minRequests and guard.
    pub counters: Option<CountersSpec>,
    /// Goes on judging a revision for a while after it is promoted.
    pub after_promotion: Option<AfterPromotionSpec>,
    /// Lets a return to one of the last three promoted revisions skip the steps, gates and policies,
    /// unless that revision has been undone since.
    pub fast_rollback: Option<bool>,
    /// Where to send notifications about this Canary.
    pub alerts: Vec<Alert>,
    /// HTTP endpoints that gate, test or observe the rollout.
    pub webhooks: Vec<Webhook>,
    /// Keeps a client on the side that first served it, by cookie.
    pub session_affinity: Option<SessionAffinity>,
}

/// Conditions that a request must all meet to reach the canary.
#[serde_with::apply(BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnalysisMatch {
    /// Conditions on request headers, by name.
    pub headers: BTreeMap<String, HeaderMatch>,
    /// Conditions on query parameters, by name.
    pub query_params: BTreeMap<String, StringMatch>,
    /// Labels of the calling workload. Istio only.
    pub source_labels: BTreeMap<String, String>,
}

/// One condition on a header's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub struct HeaderMatch {
    /// The value equals this text.
    pub exact: Option<String>,
    /// The value starts with this text.
    pub prefix: Option<String>,
    /// The value ends with this text.
    pub suffix: Option<String>,
    /// The value matches this regular expression.
    pub regex: Option<String>,
}

/// A metric and its bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricCheck {
    /// The name shown in status. request-success-rate (percent) and request-duration (milliseconds)
    /// also select a built-in query.
    pub name: String,
    /// The window that the query looks back over. Defaults to 1m. Graphite's spelling, such as
    /// 1min, is taken too.
    #[schemars(pattern(WINDOW))]
    pub interval: Option<String>,
    /// The values that pass, both ends included.
    pub threshold_range: Option<ThresholdRange>,
    /// Deprecated: use thresholdRange. The lowest passing value of request-success-rate, and the
    /// highest of any other metric.
    pub threshold: Option<f64>,
    /// Deprecated: use templateRef. A PromQL template that is sent to the metrics server.
    pub query: Option<String>,
    /// The MetricTemplate that holds the query and its backend.
    pub template_ref: Option<NamespacedRef>,
    /// Values that the query template reads as variables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub template_variables: BTreeMap<String, String>,
    /// How long this metric may have no data. Takes precedence over analysis.noDataDeadline.
    #[schemars(pattern(DURATION))]
    pub no_data_deadline: Option<String>,
    /// What an empty or NaN answer means: wait (the default) holds the weight until noDataDeadline,
    /// pass counts as within bounds, and fail is a failed check.
    pub on_no_data: Option<OnNoData>,
    /// Runs the query for both sides, and fails a canary that stays worse than the primary. The
    /// metric then has no fixed limit unless it states one. The query must use side or workload.
    pub compare: Option<CompareSpec>,
    /// What a failure does: enforce (the default) counts a failed check, hold waits for a person's
    /// approval, and report only shows it.
    pub mode: Option<MetricMode>,
}

/// How much worse than the primary's value the canary's may be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompareSpec {
    /// Which values are the bad ones: higher (the default) or lower.
    pub worse_if: Option<WorseIf>,
    /// The factor by which it may be worse. At least 1; defaults to 1.2.
    pub ratio: Option<f64>,
    /// What is allowed on top of that, in the metric's unit. Defaults to 0.
    pub plus: Option<f64>,
}

/// Which values of a metric are the bad ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum WorseIf {
    #[default]
    Higher,
    Lower,
}

/// What a metric's failure does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum MetricMode {
    #[default]
    Enforce,
    Hold,
    Report,
}

/// Inclusive bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ThresholdRange {
    /// The lowest value that passes. No lower bound if unset.
    pub min: Option<f64>,
    /// The highest value that passes. No upper bound if unset.
    pub max: Option<f64>,
}

/// What a metric without a value does to its step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum OnNoData {
    #[default]
    Wait,
    Pass,
    Fail,
}

/// A receiver of notifications.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    /// A name for this entry.
    pub name: String,
    /// The lowest severity that is sent. Without one, nothing is.
    pub severity: Option<Severity>,
    /// The AlertProvider to send to.
    pub provider_ref: NamespacedRef,
}

/// How serious an alert is, from the mildest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Severity {
    #[serde(rename = "")]
    Unset,
    Info,
    Warn,
    Error,
}

/// An HTTP endpoint that is called with a JSON description of the rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// The name shown in status and Events.
    pub name: String,
    /// When the hook is called and what its answer decides. Defaults to rollout.
    #[serde(rename = "type")]
    pub kind: Option<WebhookType>,
    /// The http or https URL to POST to. Status 200, 201 or 202 passes. A confirm-* hook without this
    /// or jobRef is opened only by `serin approve`.
    pub url: Option<String>,
    /// In place of url: a suspended CronJob in the Canary's namespace. Each call runs its template as
    /// a Job, which passes if it completes within timeout, by default 5m.
    pub job_ref: Option<JobRef>,
    /// A Secret in the Canary's namespace. Its key token is sent as a bearer token, each key
    /// header.NAME as that header, and with the key signingKey the body is signed.
    pub secret_ref: Option<SecretRef>,
    /// The limit on each attempt; defaults to 10s. On a confirm-* hook without a deadline it also
    /// limits the whole wait, unless the controller runs with --gate-timeout-per-request.
    #[schemars(pattern(DURATION))]
    pub timeout: Option<String>,
    /// On a confirm-* hook, the limit on the whole wait. Takes precedence over timeout and the
    /// controller's defaults.
    #[schemars(pattern(DURATION))]
    pub deadline: Option<String>,
    /// On a confirm-* hook, what happens when the wait expires: rollback (the default) or proceed.
    pub on_deadline: Option<OnDeadline>,
    /// Further attempts after a connection error, a timeout, status 429, or any 5xx but 501.
    /// Defaults to 0.
    pub retries: Option<i64>,
    /// Sends no alert when the rollout waits at this gate.
    #[serde(default)]
    pub mute_alert: bool,
    /// Accepts any server certificate.
    #[serde(default)]
    #[serde(rename = "disableTLS")]
    pub disable_tls: bool,
    /// Keys and values that are sent in the payload as they are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

/// When a webhook is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum WebhookType {
    #[serde(rename = "")]
    Unset,
    ConfirmRollout,
    PreRollout,
    Rollout,
    ConfirmTrafficIncrease,
    ConfirmPromotion,
    PostRollout,
    Rollback,
    Event,
}

/// What a gate does when nobody opens it in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum OnDeadline {
    #[default]
    Rollback,
    Proceed,
}

/// The cookies that pin a client to one side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionAffinity {
    /// The name of the cookie that pins a client to the canary.
    pub cookie_name: String,
    /// The name of the cookie that pins a client to the primary for one interval. Without it, the
    /// cookie is `<cookieName>-primary`, and pins a client until the weight changes.
    pub primary_cookie_name: Option<String>,
    /// The lifetime of the canary cookie, in seconds.
    #[schemars(extend("default" = 86400))]
    pub max_age: Option<i64>,
    /// The cookie's Domain attribute.
    pub domain: Option<String>,
    /// The cookie's Path attribute.
    pub path: Option<String>,
    /// Sets the cookie's HttpOnly attribute.
    #[serde(default)]
    pub http_only: bool,
    /// Sets the cookie's Secure attribute.
    #[serde(default)]
    pub secure: bool,
    /// Sets the cookie's Partitioned attribute.
    #[serde(default)]
    pub partitioned: bool,
    /// The cookie's SameSite attribute.
    pub same_site: Option<SameSite>,
}

/// The `SameSite` attribute of a cookie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum SameSite {
    Strict,
    Lax,
    None,
}

/// A CronJob whose template a hook runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobRef {
    /// The CronJob's name.
    pub name: String,
}
