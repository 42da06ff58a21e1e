//! Makes one call: a hook, a query or an alert. What it refers to is read for each call, so that
//! no credential stays in memory.

use std::sync::Arc;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::logs;
use crate::api::{AlertProviderSpec, MetricProviderType, MetricTemplateSpec, SecretRef};
use crate::controller::cache::Key;
use crate::controller::client::{Failure, Kube, attempt, quotes};
use crate::controller::clock::Clock;
use crate::controller::telemetry::Telemetry;
use crate::messages::{
    Answer, Chat, DashboardUrl, Endpoint, Inquiry, Message, Observation, OwnTrouble, Payload,
    Reading, SECRET_READ_LIMIT, SecretData, Trace,
};
use crate::object::Kind;
use crate::outbound::CallError;
use crate::outbound::hooks::{self, Credentials};
use crate::outbound::http::{self, Heard, MAX_BODY_BYTES};
use crate::outbound::metrics::{self, counts, external, signals};
use crate::plan::{Asked, Hook, Metric, MetricSource, Receiver};
use crate::query::template::{self, Context};
use crate::query::{Backend, Period};
use crate::rollout::{CallResult, METRIC_CALL_LIMIT, Request};
use crate::text::excerpt;
use crate::time::{Timestamp, human};
use crate::workload::redaction::Untrusted;

const MAX_LABEL_BYTES: usize = 120;
const ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";

pub struct Outbound {
    pub kube: Kube,
    /// The same cluster without our identity, for a template that brings a token.
    pub anonymous: Option<kube::Client>,
    pub http: http::Client,
    pub chat: Option<Chat>,
    pub cluster_name: Option<String>,
    pub dashboard: Option<DashboardUrl>,
    /// Whether `guard.logs` may read the logs of pods.
    pub reads_logs: bool,
    pub clock: Clock,
    pub telemetry: Arc<Telemetry>,
}

/// The Canary that a call is made for.
#[derive(Clone)]
pub struct Caller {
    pub namespace: String,
    pub canary: String,
    /// See [`Period::not_before`].
    pub not_before: Option<Timestamp>,
}

impl Outbound {
    pub async fn perform(
        &self,
        caller: &Caller,
        request: Request,
        trace: &mut Trace,
    ) -> Result<CallResult, OwnTrouble> {
        let heard = Heard::default();
        let http = self.http.for_canary(&caller.namespace, &caller.canary);
        let mut result = self
            .send(http.quoting_through(&heard), caller, request, trace)
            .await;
        if let Some(words) = words_of(&mut result) {
            heard
                .fill(words, |said| self.kube.quote(&caller.namespace, said))
                .await;
        }
        result
    }

    async fn send(
        &self,
        http: http::Client,
        caller: &Caller,
        request: Request,
        trace: &mut Trace,
    ) -> Result<CallResult, OwnTrouble> {
        match request {
            Request::Hook(hook, payload) => self
                .hook(&http, &hook, &payload)
                .await
                .map(CallResult::Hook),
            Request::Metric(metric) => {
                let reading = within_limit(self.read(&http, caller, metric, trace)).await;
                reading
                    .or_else(CallError::into_reading)
                    .map(CallResult::Metric)
            }
            Request::Counts(counting) => {
                let began = Instant::now();
                let sample = within_limit(counts::count(&http, &counting)).await;
                let reading = match &sample {
                    Ok(sample) => sample.source.map_or(Reading::NoData, |_| {
                        Reading::Values(vec![sample.canary.requests as f64])
                    }),
                    Err(error) => Reading::Unavailable(error.to_string()),
                };
                self.telemetry
                    .queried(MetricProviderType::Prometheus, &reading, began.elapsed());
                Ok(CallResult::Counts(
                    sample.map_err(|error| error.to_string()),
                ))
            }
            Request::Signal(inquiry) => {
                let observation =
                    within_limit(Box::pin(self.inquire(&http, caller, inquiry))).await;
                Ok(CallResult::Signal(
                    observation.map_err(|error| error.to_string()),
                ))
            }
            Request::Alert(receiver, message) => {
                let page = self
                    .dashboard
                    .as_ref()
                    .map(|it| it.page(&caller.namespace, &caller.canary));
                let message = self.with_cluster(message);
                let answer = match self.chat(receiver).await {
                    Ok(chat) => chat.deliver(&http, &message, page.as_ref()).await,
                    Err(error) => error.into_answer(),
                };
                self.telemetry.alerted(&counted(&answer));
                answer.map(CallResult::Hook)
            }
        }
    }

    async fn inquire(
        &self,
        http: &http::Client,
        caller: &Caller,
        inquiry: Inquiry,
    ) -> Result<Observation, CallError> {
        let mut observation = match inquiry {
            Inquiry::Logs(_) if !self.reads_logs => {
                Observation::NoSource("the controller may not read logs; set the chart's value guard.readLogs, or --read-logs".into())
            }
            Inquiry::Logs(inquiry) => logs::read(&self.kube, &caller.namespace, &inquiry).await.map_err(CallError::own)?,
            Inquiry::Memory { server, query } => signals::memory(http, server, &query).await?,
            Inquiry::Slices(inquiry) => signals::slices(http, &inquiry).await?,
        };
        if let Observation::Slices { slices, .. } = &mut observation {
            // A label's value comes from a request, and a path can hold a token.
            let values = Vec::from_iter(slices.iter().map(|slice| Untrusted::new(&slice.value)));
            let quotes = self
                .kube
                .quotes(&caller.namespace, &values, quotes::TIME_LIMIT)
                .await;
            for (slice, quote) in slices.iter_mut().zip(quotes) {
                slice.value = excerpt(quote.as_str(), MAX_LABEL_BYTES);
            }
        }
        Ok(observation)
    }

    async fn hook(
        &self,
        http: &http::Client,
        hook: &Hook,
        payload: &Payload,
    ) -> Result<Answer, OwnTrouble> {
        let Some(endpoint) = &hook.endpoint else {
            return Ok(Answer::Unreachable("it has no url".into()));
        };
        let began = Instant::now();
        let credentials = self.credentials(endpoint, &payload.namespace);
        let too_slow = |_| Err(CallError::own("its Secret could not be read in time"));
        let answer = match timeout(SECRET_READ_LIMIT, credentials)
            .await
            .unwrap_or_else(too_slow)
        {
            Ok(credentials) => hooks::call(http, endpoint, payload, &credentials).await,
            Err(error) => error.into_answer(),
        };
        self.telemetry
            .called(hook.kind, &counted(&answer), began.elapsed());
        answer
    }

    async fn credentials(
        &self,
        endpoint: &Endpoint,
        namespace: &str,
    ) -> Result<Credentials, CallError> {
        let Some(name) = &endpoint.secret else {
            return Ok(Credentials::default());
        };
        let credentials = match self.secret(namespace, name).await? {
            None => Err("is missing; create it in the Canary's namespace".into()),
            Some(secret) if secret.type_.as_deref() == Some(ACCOUNT_TOKEN) => {
                Err("is a service account's token; make a Secret for the hook alone".into())
            }
            Some(secret) => Credentials::from_secret(&data(secret)),
        };
        credentials.map_err(|problem| format!("secretRef: Secret {name} {problem}").into())
    }

    async fn read(
        &self,
        http: &http::Client,
        caller: &Caller,
        metric: Metric,
        trace: &mut Trace,
    ) -> Result<Reading, CallError> {
        let (backend, query) = match metric.source {
            MetricSource::Query { server, query } => (Backend::at(server), query),
            MetricSource::Template {
                namespace,
                name,
                context,
            } => {
                let key = Key::new(Kind::METRIC_TEMPLATE, &namespace, &name);
                let resolved = self.resolve(&key, context, metric.subject).await;
                resolved
                    .map_err(|error| error.about(&format!("MetricTemplate {namespace}/{name}")))?
            }
        };
        let period = Period {
            not_before: caller
                .not_before
                .filter(|_| metric.subject == Asked::Canary),
            ..Period::ending(self.clock.now(), metric.window, &backend)
        };
        trace.query = Some(query.clone());
        let began = Instant::now();
        let reading = if backend.is_the_cluster() {
            self.ask_cluster(http, &backend, &query, period)
                .await
                .or_else(CallError::into_reading)
        } else {
            let values = metrics::values(http, &backend, &query, period).await;
            if let Err(CallError::Stale(age)) = values {
                trace.staleness = Some(age);
            }
            metrics::reading(values)
        };
        self.telemetry
            .queried(backend.kind(), &counted(&reading), began.elapsed());
        reading.map_err(CallError::Own)
    }

    async fn ask_cluster(
        &self,
        http: &http::Client,
        backend: &Backend,
        query: &str,
        period: Period,
    ) -> Result<Reading, CallError> {
        let request = external::cluster_request(backend, query)?;
        let client = if request.headers().is_empty() {
            self.kube.client()
        } else {
            self.anonymous
                .as_ref()
                .ok_or("this controller cannot use a token")?
        };
        let answer = async {
            let (stream, mut body) = (client.request_stream(request).await?, Vec::new());
            let mut start = Box::pin(stream.take(MAX_BODY_BYTES as u64 + 1));
            start
                .read_to_end(&mut body)
                .await
                .map_err(kube::Error::ReadEvents)?;
            Ok(body)
        };
        // The words are those of the metrics adapter, and of the backend behind it.
        let unread = |Failure { code, cause }| {
            let cause = code.map_or(cause.clone(), |_| http.quote(&cause));
            format!("cannot read the external metric: {cause}")
        };
        let body = attempt(answer).await;
        match body.map_err(unread)? {
            body if body.len() > MAX_BODY_BYTES => Err(http::Failure::TooLarge.into()),
            body => Ok(external::cluster_reading(body, period)),
        }
    }

    async fn resolve(
        &self,
        key: &Key,
        context: Context,
        subject: Asked,
    ) -> Result<(Backend, String), CallError> {
        let spec: MetricTemplateSpec = self.spec(key, "templateRef").await?;
        let secret = self.secret_data(key, &spec.provider.secret_ref).await?;
        let backend = Backend::from_template(&spec, secret.as_ref())?;
        let query = tokio::task::spawn_blocking(move || match subject {
            Asked::Primary => template::render_for_primary(&spec.query, &context),
            Asked::Canary | Asked::Promoted => template::render(&spec.query, &context),
        });
        let query = query.await.map_err(CallError::own)?;
        Ok((
            backend,
            query.map_err(|error| format!("spec.query: {error}"))?,
        ))
    }

    async fn chat(&self, to: Receiver) -> Result<Chat, CallError> {
        let Receiver::Provider { namespace, name } = to else {
            return Ok(self.chat.clone().ok_or("no chat is set")?);
        };
        let key = Key::new(Kind::ALERT_PROVIDER, &namespace, &name);
        let chat = self.chat_of(&key).await;
        chat.map_err(|error| error.about(&format!("AlertProvider {namespace}/{name}")))
    }

    fn with_cluster(&self, mut message: Message) -> Message {
        let cluster = self.cluster_name.clone().map(|name| ("Cluster", name));
        message.fields.splice(..0, cluster);
        message
    }

    async fn chat_of(&self, key: &Key) -> Result<Chat, CallError> {
        let spec: AlertProviderSpec = self.spec(key, "providerRef").await?;
        let secret = self.secret_data(key, &spec.secret_ref).await?;
        Ok(Chat::from_provider(&spec, secret.as_ref())?)
    }

    async fn spec<T: DeserializeOwned>(&self, key: &Key, field: &str) -> Result<T, CallError> {
        let object = self.kube.get(key).await.map_err(CallError::own)?;
        let object = object.ok_or(format!("it does not exist; create it, or correct {field}"))?;
        T::deserialize(&object.data["spec"]).map_err(|error| format!("spec: {error}").into())
    }

    /// Reads the Secret that the object at `key` names.
    async fn secret_data(
        &self,
        key: &Key,
        named: &Option<SecretRef>,
    ) -> Result<Option<SecretData>, CallError> {
        match named {
            Some(named) => Ok(self.secret(&key.namespace, &named.name).await?.map(data)),
            None => Ok(None),
        }
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>, CallError> {
        let secret = self
            .kube
            .get_as(&Key::new(Kind::SECRET, namespace, name))
            .await;
        secret.map_err(CallError::own)
    }
}

/// The text that may quote a server.
fn words_of(result: &mut Result<CallResult, OwnTrouble>) -> Option<&mut String> {
    match result {
        Ok(CallResult::Hook(
            Answer::Refused { body: words, .. }
            | Answer::Unreachable(words)
            | Answer::Failed(words),
        ))
        | Ok(
            CallResult::Metric(Reading::Unavailable(words))
            | CallResult::Counts(Err(words))
            | CallResult::Signal(Err(words)),
        )
        | Err(OwnTrouble(words)) => Some(words),
        Ok(_) => None,
    }
}

async fn within_limit<T>(
    query: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    let too_slow = |_| Err(format!("no answer in {}", human(METRIC_CALL_LIMIT)).into());
    timeout(METRIC_CALL_LIMIT, query)
        .await
        .unwrap_or_else(too_slow)
}

fn data(secret: Secret) -> SecretData {
    let entries = secret.data.into_iter().flatten();
    entries.map(|(name, value)| (name, value.0)).collect()
}

/// Serin's own metrics count its own trouble as a call without an answer.
fn counted<T: Clone + From<OwnTrouble>>(result: &Result<T, OwnTrouble>) -> T {
    result.clone().unwrap_or_else(T::from)
}
