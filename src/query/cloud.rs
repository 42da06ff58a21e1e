//! Which cloud's credentials a query needs, and where the controller's own may be sent.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use url::Url;

use crate::api::spec_error::SpecError;
use crate::api::{Cloud, MetricProvider, MetricProviderType as Provider, non_empty};
use crate::messages::SecretData;

pub const GOOGLE_MONITORING: &str = "https://monitoring.googleapis.com";
const CLOUDWATCH_SERVICE: &str = "monitoring";
const PROMETHEUS_SERVICE: &str = "aps";

/// A region becomes part of a host name. `s3-us-west-2` in its place would name somebody's bucket.
static REGION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("^[a-z]{2,4}(-[a-z]{1,20}){1,2}-[0-9]{1,2}$").ok());

/// Without a key, a query is made under the controller's own identity.
#[derive(Clone, PartialEq)]
pub enum Login {
    Aws {
        service: &'static str,
        region: String,
        key: Option<AwsKey>,
    },
    Google {
        key: Option<GoogleKey>,
    },
}

#[derive(Clone, PartialEq)]
pub struct AwsKey {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

/// Only a service account's key is read. Google's other kinds of credentials name files and
/// addresses, which the author of a Secret must not make the controller read.
#[derive(Clone, PartialEq, Deserialize)]
pub struct GoogleKey {
    pub client_email: String,
    pub private_key: String,
    pub token_uri: Option<String>,
}

impl Login {
    pub fn of(provider: &MetricProvider) -> Result<Option<Self>, SpecError> {
        let aws = |service| {
            let is_region = |text: &&str| REGION.iter().any(|shape| shape.is_match(text));
            let problem = "is missing or not an AWS region; set one such as us-east-1";
            let region = non_empty(&provider.region).filter(is_region);
            let region = region.ok_or(SpecError::new("spec.provider.region", problem))?;
            Ok(Some(Self::Aws {
                service,
                region: region.into(),
                key: None,
            }))
        };
        match (provider.kind, provider.authentication) {
            (Provider::CloudWatch, None | Some(Cloud::Aws)) => aws(CLOUDWATCH_SERVICE),
            (Provider::Prometheus, Some(Cloud::Aws)) => aws(PROMETHEUS_SERVICE),
            (Provider::Stackdriver, None)
            | (Provider::Stackdriver | Provider::Prometheus, Some(Cloud::Google)) => {
                Ok(Some(Self::Google { key: None }))
            }
            (_, None) => Ok(None),
            (kind, Some(_)) => Err(SpecError::new(
                "spec.provider.authentication",
                format!("applies to prometheus, not to {kind}; remove it"),
            )),
        }
    }

    /// The cloud whose identity the controller must lend, if the template brings no key.
    pub fn borrows(&self) -> Option<Cloud> {
        match self {
            Self::Aws { key: None, .. } => Some(Cloud::Aws),
            Self::Google { key: None } => Some(Cloud::Google),
            _ => None,
        }
    }

    /// The scheme and host of the cloud's own service.
    pub fn home(&self) -> String {
        let Self::Aws {
            service, region, ..
        } = self
        else {
            return GOOGLE_MONITORING.into();
        };
        let host = if *service == PROMETHEUS_SERVICE {
            "aps-workspaces"
        } else {
            service
        };
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://{host}.{region}.amazonaws.com{suffix}")
    }

    /// Whether the controller's own credentials may go to this address. Both clouds rent out names
    /// under their domains, so nothing but the exact host will do.
    pub fn is_home(&self, address: &Url) -> bool {
        address.origin().ascii_serialization() == self.home()
    }

    /// The error completes "Secret NAME".
    pub fn take_key(&mut self, secret: &SecretData, is_required: bool) -> Result<(), String> {
        let text = |key: &str| Some(String::from_utf8_lossy(secret.get(key)?).trim().to_owned());
        match self {
            Self::Aws { key, .. } => {
                let pair = text("AWS_ACCESS_KEY_ID").zip(text("AWS_SECRET_ACCESS_KEY"));
                let (id, secret) = pair.ok_or(
                    "has no credentials; add the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or remove secretRef",
                )?;
                *key = Some(AwsKey {
                    id,
                    secret,
                    session_token: text("AWS_SESSION_TOKEN"),
                });
            }
            Self::Google { key } => match text("serviceAccountKey") {
                None if is_required => {
                    return Err("has no key serviceAccountKey; add it, or remove secretRef".into());
                }
                None => {}
                Some(file) => {
                    let problem = "has a serviceAccountKey that is not the JSON key of a service account; replace it";
                    *key = Some(
                        serde_json::from_str(file.trim_start_matches('\u{feff}'))
                            .map_err(|_| problem)?,
                    );
                }
            },
        }
        Ok(())
    }
}
