//! Makes one call: a hook, a query or an alert. What it refers to is read for each call, so that
//! no credential stays in memory.

use std::sync::Arc;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use crate::api::{AlertProviderSpec, MetricTemplateSpec, SecretRef};
use crate::controller::cache::Key;
use crate::controller::client::{Kube, bounded};
use crate::controller::clock::Clock;
use crate::controller::telemetry::Telemetry;
use crate::messages::{
    Answer, Chat, Endpoint, Message, Payload, Reading, SECRET_READ_LIMIT, SecretData,
};
use crate::object::Kind;
use crate::outbound::hooks::{self, Credentials};
use crate::outbound::http::{self, MAX_BODY_BYTES};
use crate::outbound::metrics::{self, external};
use crate::plan::{Hook, Metric, MetricSource, Receiver};
use crate::query::template::{self, Context};
use crate::query::{Backend, Period};
use crate::rollout::{CallResult, METRIC_CALL_LIMIT, Request};
use crate::time::{Timestamp, human};

const ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";

pub struct Outbound {
    pub kube: Kube,
    /// The same cluster without our identity, for a template that brings a token.
    pub anonymous: Option<kube::Client>,
    pub http: http::Client,
    pub chat: Option<Chat>,
    pub cluster_name: Option<String>,
    pub clock: Clock,
    pub telemetry: Arc<Telemetry>,
}

/// For whom a call is made.
#[derive(Clone)]
pub struct Caller {
    pub namespace: String,
    /// See [`Period::not_before`].
    pub not_before: Option<Timestamp>,
}

impl Outbound {
    pub async fn perform(&self, caller: &Caller, request: Request) -> CallResult {
        let http = self.http.for_namespace(&caller.namespace);
        match request {
            Request::Hook(hook, payload) => CallResult::Hook(self.hook(&hook, &payload).await),
            Request::Metric(metric) => {
                let too_slow = |_| Err(format!("no answer in {}", human(METRIC_CALL_LIMIT)));
                let reading = timeout(METRIC_CALL_LIMIT, self.read(&http, caller, metric)).await;
                let reading = reading.unwrap_or_else(too_slow);
                CallResult::Metric(reading.unwrap_or_else(Reading::Unavailable))
            }
            Request::Alert(receiver, message) => {
                let answer = self.alert(&http, receiver, message).await;
                let answer = answer.unwrap_or_else(Answer::Unreachable);
                self.telemetry.alerted(&answer);
                CallResult::Hook(answer)
            }
        }
    }

    pub async fn hook(&self, hook: &Hook, payload: &Payload) -> Answer {
        let Some(endpoint) = &hook.endpoint else {
            return Answer::Unreachable("it has no url".into());
        };
        let (began, http) = (Instant::now(), self.http.for_namespace(&payload.namespace));
        let credentials = self.credentials(endpoint, &payload.namespace);
        let too_slow = |_| Err("its Secret could not be read in time".into());
        let answer = match timeout(SECRET_READ_LIMIT, credentials)
            .await
            .unwrap_or_else(too_slow)
        {
            Ok(credentials) => hooks::call_with(&http, endpoint, payload, &credentials).await,
            Err(why) => Answer::Unreachable(why),
        };
        self.telemetry.called(hook.kind, &answer, began.elapsed());
        answer
    }

    async fn credentials(
        &self,
        endpoint: &Endpoint,
        namespace: &str,
    ) -> Result<Credentials, String> {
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
        credentials.map_err(|problem| format!("secretRef: Secret {name} {problem}"))
    }

    async fn read(
        &self,
        http: &http::Client,
        caller: &Caller,
        metric: Metric,
    ) -> Result<Reading, String> {
        let (backend, query) = match metric.source {
            MetricSource::Query { server, query } => (Backend::at(server), query),
            MetricSource::Template {
                namespace,
                name,
                context,
            } => {
                let key = Key::new(Kind::METRIC_TEMPLATE, &namespace, &name);
                let resolved = self.resolve(&key, context).await;
                resolved.map_err(|why| format!("MetricTemplate {namespace}/{name}: {why}"))?
            }
        };
        let period = Period {
            now: self.clock.now(),
            window: metric.window,
            not_before: caller.not_before,
        };
        let began = Instant::now();
        let reading = match backend.is_the_cluster() {
            true => (self.ask_cluster(&backend, &query, period).await)
                .unwrap_or_else(Reading::Unavailable),
            false => metrics::query(http, &backend, &query, period).await,
        };
        self.telemetry
            .queried(backend.kind(), &reading, began.elapsed());
        Ok(reading)
    }

    async fn ask_cluster(
        &self,
        backend: &Backend,
        query: &str,
        period: Period,
    ) -> Result<Reading, String> {
        let request = external::cluster_request(backend, query)?;
        let client = match request.headers().is_empty() {
            true => self.kube.client(),
            false => (self.anonymous.as_ref()).ok_or("this controller cannot use a token")?,
        };
        let answer = async {
            let (stream, mut body) = (client.request_stream(request).await?, Vec::new());
            let mut start = Box::pin(stream.take(MAX_BODY_BYTES as u64 + 1));
            (start.read_to_end(&mut body).await).map_err(kube::Error::ReadEvents)?;
            Ok(body)
        };
        let body = bounded(|| "read the external metric".into(), answer).await;
        match body.map_err(|error| error.to_string())? {
            body if body.len() > MAX_BODY_BYTES => Err(http::Failure::TooLarge.to_string()),
            body => Ok(external::cluster_reading(body, period)),
        }
    }

    async fn resolve(&self, key: &Key, context: Context) -> Result<(Backend, String), String> {
        let spec: MetricTemplateSpec = self.spec(key, "templateRef").await?;
        let secret = self.secret_data(key, &spec.provider.secret_ref).await?;
        let backend = Backend::from_template(&spec, secret.as_ref())?;
        let query = tokio::task::spawn_blocking(move || template::render(&spec.query, &context));
        let query = query.await.map_err(|error| error.to_string())?;
        Ok((
            backend,
            query.map_err(|error| format!("spec.query: {error}"))?,
        ))
    }

    async fn alert(
        &self,
        http: &http::Client,
        to: Receiver,
        mut message: Message,
    ) -> Result<Answer, String> {
        let chat = match to {
            Receiver::Global => self.chat.clone().ok_or("no chat is set")?,
            Receiver::Provider { namespace, name } => {
                let key = Key::new(Kind::ALERT_PROVIDER, &namespace, &name);
                let chat = self.chat_of(&key).await;
                chat.map_err(|why| format!("AlertProvider {namespace}/{name}: {why}"))?
            }
        };
        let cluster = self.cluster_name.clone().map(|name| ("Cluster", name));
        message.fields.splice(..0, cluster);
        Ok(chat.post(http, &message).await)
    }

    async fn chat_of(&self, key: &Key) -> Result<Chat, String> {
        let spec: AlertProviderSpec = self.spec(key, "providerRef").await?;
        Chat::from_provider(
            &spec,
            self.secret_data(key, &spec.secret_ref).await?.as_ref(),
        )
    }

    async fn spec<T: DeserializeOwned>(&self, key: &Key, field: &str) -> Result<T, String> {
        let object = self
            .kube
            .get(key)
            .await
            .map_err(|error| error.to_string())?;
        let object = object.ok_or(format!("it does not exist; create it, or correct {field}"))?;
        T::deserialize(&object.data["spec"]).map_err(|error| format!("spec: {error}"))
    }

    /// Of the Secret that the object at `key` names.
    async fn secret_data(
        &self,
        key: &Key,
        named: &Option<SecretRef>,
    ) -> Result<Option<SecretData>, String> {
        match named {
            Some(named) => Ok(self.secret(&key.namespace, &named.name).await?.map(data)),
            None => Ok(None),
        }
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>, String> {
        let secret = self
            .kube
            .get_as(&Key::new(Kind::SECRET, namespace, name))
            .await;
        secret.map_err(|error| error.to_string())
    }
}

fn data(secret: Secret) -> SecretData {
    let entries = secret.data.into_iter().flatten();
    entries.map(|(name, value)| (name, value.0)).collect()
}
