//! Where a query goes, and with which credentials.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::cloud::Login;
use super::period::{INGESTION_LAG, STACKDRIVER_LAG};
use super::web::Web;
use crate::api::duration::parse_duration;
use crate::api::spec_error::SpecError;
use crate::api::{MetricProviderType as Provider, MetricTemplateSpec};
use crate::messages::{HEADER_PREFIX, SecretData, basic, parse_url, sensitive};
use crate::text::excerpt;

/// Far below the size at which a `HeaderMap` panics.
const MAX_HEADER_VALUES: usize = 64;

fn bad_address() -> SpecError {
    let problem = "must be an http or https URL, like http://prometheus:9090";
    SpecError::new("spec.provider.address", problem)
}

#[derive(Clone, PartialEq)]
pub struct Backend {
    pub(crate) kind: Provider,
    /// `None` for the cluster's own API server.
    address: Option<Url>,
    pub(crate) headers: HeaderMap,
    /// New Relic's account, InfluxDB's organization, or Google's project.
    pub(crate) account: String,
    pub(crate) skip_tls_verification: bool,
    pub ingestion_lag: Duration,
    pub(crate) login: Option<Login>,
    pub(crate) web: Option<Web>,
}

/// Leaves out the address and the headers, which may hold credentials.
impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend")
            .field("skip_tls_verification", &self.skip_tls_verification)
            .finish_non_exhaustive()
    }
}

impl Backend {
    /// A Prometheus that needs no credentials.
    pub fn at(address: Url) -> Self {
        Self {
            kind: Provider::Prometheus,
            address: Some(address),
            headers: HeaderMap::new(),
            account: String::new(),
            skip_tls_verification: false,
            ingestion_lag: INGESTION_LAG,
            login: None,
            web: None,
        }
    }

    /// `secret` is the data of the Secret that `secretRef` names, if it exists.
    /// The error names the MetricTemplate's field and the remedy.
    pub fn from_template(
        spec: &MetricTemplateSpec,
        secret: Option<&SecretData>,
    ) -> Result<Self, String> {
        let mut backend = Self::without_secret(spec)?;
        if let Some(reference) = &spec.provider.secret_ref {
            let missing = "is missing; create it in the MetricTemplate's namespace";
            let logged_in = secret.ok_or(missing.into()).and_then(|s| backend.log_in(s));
            logged_in.map_err(|problem| {
                let name = excerpt(&reference.name, 253);
                format!("spec.provider.secretRef: Secret {name} {problem}")
            })?;
        }
        backend
            .check_borrowed_identity()
            .map_err(|error| error.to_string())?;
        Ok(backend)
    }

    /// The template's author chooses the address, and must not get the controller's credentials by
    /// that. A `Host` header could steer a request to another tenant of the same front end.
    fn check_borrowed_identity(&self) -> Result<(), SpecError> {
        let Some(login) = self
            .login
            .as_ref()
            .filter(|login| login.borrows().is_some())
        else {
            return Ok(());
        };
        let is_home = self
            .address
            .as_ref()
            .is_some_and(|address| login.is_home(address));
        let (field, rule) = if !is_home {
            ("address", format!("must be at {}", login.home()))
        } else if self.skip_tls_verification {
            ("insecureSkipVerify", "cannot be set".into())
        } else if !self.headers.is_empty() {
            ("headers", "cannot be set".into())
        } else {
            return Ok(());
        };
        let problem = format!(
            "{rule} while the controller's own identity is used; change it, or name a Secret with a key"
        );
        Err(SpecError::new(format!("spec.provider.{field}"), problem))
    }

    /// Checks all of the template that does not depend on its Secret.
    pub fn without_secret(spec: &MetricTemplateSpec) -> Result<Self, String> {
        Self::validated(spec).map_err(|error| error.to_string())
    }

    /// The same, with the field apart from its problem.
    pub(crate) fn validated(spec: &MetricTemplateSpec) -> Result<Self, SpecError> {
        let (provider, kind) = (&spec.provider, spec.provider.kind);
        let login = Login::of(provider)?;
        let home = login.as_ref().map(Login::home);
        let (usual_address, needs_secret) = match kind {
            Provider::Datadog => (Some("https://api.datadoghq.com"), true),
            Provider::NewRelic => (Some("https://insights-api.newrelic.com"), true),
            Provider::Dynatrace | Provider::Splunk => (None, true),
            Provider::CloudWatch => (home.as_deref(), false),
            Provider::Stackdriver => (home.as_deref(), true),
            Provider::Prometheus
            | Provider::Graphite
            | Provider::InfluxDb
            | Provider::Web
            | Provider::ExternalMetrics => (None, false),
            Provider::Keptn => return Err(keptn_is_refused()),
        };
        if needs_secret && provider.secret_ref.is_none() {
            let problem = format!("is missing; name a Secret with the credentials for {kind}");
            return Err(SpecError::new("spec.provider.secretRef", problem));
        }
        let written = provider.address.as_deref().filter(|text| !text.is_empty());
        let address = match written.or(usual_address) {
            None if kind == Provider::ExternalMetrics => None,
            text => Some(
                text.and_then(|text| match kind {
                    Provider::Splunk => stream_url(text),
                    _ => parse_url(text).ok(),
                })
                .ok_or_else(bad_address)?,
            ),
        };
        let usual_lag = match kind {
            Provider::Stackdriver => STACKDRIVER_LAG,
            _ => INGESTION_LAG,
        };
        let backend = Self {
            kind,
            address,
            login,
            web: Web::of(provider)?,
            headers: headers(&provider.headers)?,
            account: String::new(),
            skip_tls_verification: provider.insecure_skip_verify,
            ingestion_lag: provider
                .ingestion_lag
                .as_deref()
                .map_or(Ok(usual_lag), parse_duration)
                .map_err(|problem| SpecError::new("spec.provider.ingestionLag", problem))?,
        };
        if provider.secret_ref.is_none() {
            backend.check_borrowed_identity()?;
        }
        Ok(backend)
    }

    pub fn kind(&self) -> Provider {
        self.kind
    }

    pub fn is_the_cluster(&self) -> bool {
        self.address.is_none()
    }

    /// `path` goes below the address's own, and may have a query.
    pub(crate) fn url(&self, path: &str) -> Result<Url, String> {
        let mut url = self
            .address
            .clone()
            .ok_or_else(|| bad_address().to_string())?;
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.set_query(Some(query));
        }
        Ok(url)
    }

    /// The same for a path that a template has rendered, which may not climb out of the address's.
    pub(crate) fn url_below(&self, path: &str) -> Result<Url, String> {
        let mut url = self
            .address
            .clone()
            .ok_or_else(|| bad_address().to_string())?;
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let base = format!("{}/", url.path().trim_end_matches('/'));
        if !path.is_empty() {
            url.set_path(&format!("{base}{}", path.trim_start_matches('/')));
            if path.contains("://") || !url.path().starts_with(&base) {
                return Err("spec.query must be a path below the address; correct it".into());
            }
        }
        let parameters = url
            .query()
            .into_iter()
            .chain([query])
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("&");
        url.set_query(Some(parameters.as_str()).filter(|it| !it.is_empty()));
        Ok(url)
    }

    /// The error completes "Secret NAME".
    fn log_in(&mut self, secret: &SecretData) -> Result<(), String> {
        if let Some(login) = &mut self.login {
            // Stackdriver's Secret may hold the project alone.
            login.take_key(secret, self.kind != Provider::Stackdriver)?;
        }
        let value = |key: &str| secret.get(key).ok_or(format!("has no key {key}; add it"));
        let text = |key| Ok::<_, String>(String::from_utf8_lossy(value(key)?).trim().to_owned());
        let token = |scheme, key| {
            let problem = format!("has a control character in its {key}; remove it");
            sensitive(scheme, value(key)?).ok_or(problem)
        };
        let login = || {
            let both = secret.get("username").zip(secret.get("password"));
            both.and_then(|(username, password)| basic(username, password))
        };
        let mut set = |name, value: HeaderValue| drop(self.headers.insert(name, value));
        let named = HeaderName::from_static;
        match self.kind {
            Provider::Datadog => {
                set(named("dd-api-key"), token("", "datadog_api_key")?);
                let application = token("", "datadog_application_key")?;
                set(named("dd-application-key"), application);
            }
            Provider::NewRelic => {
                set(named("x-query-key"), token("", "newrelic_query_key")?);
                self.account = text("newrelic_account_id")?;
                if self.account.parse::<u64>().is_err() {
                    return Err("has a newrelic_account_id that is no number; correct it".into());
                }
            }
            Provider::Dynatrace => set(AUTHORIZATION, token("Api-Token ", "dynatrace_token")?),
            Provider::InfluxDb => {
                set(AUTHORIZATION, token("Token ", "token")?);
                self.account = text("org")?;
            }
            Provider::Splunk => set(named("x-sf-token"), token("", "sf_token_key")?),
            Provider::Stackdriver => {
                self.account = text("project")?;
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "-:.".contains(c);
                if !self.account.starts_with(char::is_alphanumeric)
                    || !self.account.chars().all(is_plain)
                {
                    return Err("has a project that is no project ID; correct it".into());
                }
            }
            _ if self.login.is_some() => {}
            Provider::Web if secret.keys().any(|key| key.starts_with(HEADER_PREFIX)) => {
                for key in secret.keys().take(MAX_HEADER_VALUES) {
                    let Some(name) = key.strip_prefix(HEADER_PREFIX) else {
                        continue;
                    };
                    let name = HeaderName::try_from(name)
                        .map_err(|_| format!("has a key {key} that is no header; correct it"))?;
                    set(name, token("", key)?);
                }
                if secret.contains_key("token") {
                    set(AUTHORIZATION, token("Bearer ", "token")?);
                }
            }
            Provider::Graphite => {
                let problem = "has no credentials; add the keys username and password";
                set(AUTHORIZATION, login().ok_or(problem)?);
            }
            _ if secret.contains_key("token") => set(AUTHORIZATION, token("Bearer ", "token")?),
            Provider::ExternalMetrics => {}
            _ => {
                let problem = "has no credentials; add the key token, or username and password";
                set(AUTHORIZATION, login().ok_or(problem)?);
            }
        }
        Ok(())
    }
}

pub(crate) fn keptn_is_refused() -> SpecError {
    let problem = "keptn is not supported: Keptn has lost its main maintainers; ask the backend behind the KeptnMetric directly";
    SpecError::new("spec.provider.type", problem)
}

/// Flagger's templates name Splunk's API host, or a WebSocket. SignalFlow is on the stream host.
fn stream_url(text: &str) -> Option<Url> {
    let text = text
        .strip_prefix("ws")
        .map_or(text.into(), |rest| format!("http{rest}"));
    parse_url(&text.replacen("://api.", "://stream.", 1)).ok()
}

fn headers(written: &BTreeMap<String, Vec<String>>) -> Result<HeaderMap, SpecError> {
    if written.values().flatten().count() > MAX_HEADER_VALUES {
        let problem = format!("has too many values; keep at most {MAX_HEADER_VALUES}");
        return Err(SpecError::new("spec.provider.headers", problem));
    }
    let mut headers = HeaderMap::new();
    for (name, values) in written {
        let field = format!("spec.provider.headers.{}", excerpt(name, 100));
        let refuse = |problem: &str| SpecError::new(&field, problem);
        let name = HeaderName::try_from(name)
            .map_err(|_| refuse("is not a header name; use letters, digits and dashes"))?;
        for value in values {
            let value = sensitive("", value.as_bytes())
                .ok_or_else(|| refuse("has a control character in a value; remove it"))?;
            headers.append(&name, value);
        }
    }
    Ok(headers)
}
