//! The controller's own identity in a cloud. It is used only if the operator lends it, because
//! every author of a MetricTemplate could then read all that it may read.

use reqsign_aws_core::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider,
};
use reqsign_core::{Context, Env, Error, OsEnv, ProvideCredential, SigningCredential};
use reqsign_google::{
    FileCredentialProvider, ServiceAccountTokenCredentialProvider, Token,
    VmMetadataCredentialProvider,
};
use tokio::sync::Mutex;

use super::adapters::{self, Files};
use super::{GOOGLE_SCOPE, cause, exchange, none_found};
use crate::api::Cloud;
use crate::outbound::CallError;
use crate::outbound::http::{self, Client, Destinations};

/// Where credentials come from. Only the operator's environment chooses among these.
const SOURCES: [&str; 7] = [
    "0.0.0.0/0",
    "::/0",
    "169.254.0.0/16",
    "fd00:ec2::254",
    "fd20:ce::254",
    "*.amazonaws.com",
    "*.googleapis.com",
];

/// The default lends nothing.
#[derive(Default)]
pub struct Identity {
    lent: Vec<Cloud>,
    context: Context,
    aws: Mutex<Option<Credential>>,
    google: Mutex<Option<Token>>,
}

impl Identity {
    pub fn lent_for(clouds: Vec<Cloud>) -> Result<Self, http::Error> {
        if clouds.is_empty() {
            return Ok(Self::default());
        }
        let sources = SOURCES.iter().filter_map(|source| source.parse().ok());
        let client = Client::restricted_to(Destinations(sources.collect()))?;
        Ok(Self::found_in(OsEnv, client, clouds))
    }

    pub(super) fn found_in(environment: impl Env, client: Client, lent: Vec<Cloud>) -> Self {
        let context = adapters::context(client)
            .with_env(environment)
            .with_file_read(Files);
        Self {
            lent,
            context,
            ..Self::default()
        }
    }

    pub(super) async fn aws(&self) -> Result<Credential, CallError> {
        self.kept(Cloud::Aws, &self.aws, self.fetch_aws()).await
    }

    pub(super) async fn google(&self) -> Result<Token, CallError> {
        self.kept(Cloud::Google, &self.google, self.fetch_google())
            .await
    }

    /// Fetches a credential unless the last one is still good.
    async fn kept<T: SigningCredential>(
        &self,
        cloud: Cloud,
        slot: &Mutex<Option<T>>,
        fetch: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, CallError> {
        if !self.lent.contains(&cloud) {
            return Err(format!(
                "it has no credentials; give the MetricTemplate a Secret with a key, or run the controller with --cloud-identity={cloud}"
            ).into());
        }
        let mut slot = slot.lock().await;
        if let Some(credential) = slot.as_ref().filter(|it| it.is_valid()) {
            return Ok(credential.clone());
        }
        let credential = Box::pin(fetch).await.map_err(|error| {
            CallError::own(format!(
                "the controller has no credentials for {cloud}: {}",
                cause(&error)
            ))
        })?;
        Ok(slot.insert(credential).clone())
    }

    /// Asks the one source that the environment names. A chain would hide that source's error,
    /// and go on to the node's role.
    async fn fetch_aws(&self) -> Result<Credential, Error> {
        let context = &self.context;
        let has = |name| context.env_var(name).is_some();
        let found = if has("AWS_ACCESS_KEY_ID") {
            EnvCredentialProvider::new()
                .provide_credential(context)
                .await
        } else if has("AWS_WEB_IDENTITY_TOKEN_FILE") {
            AssumeRoleWithWebIdentityCredentialProvider::default()
                .provide_credential(context)
                .await
        } else if has("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
            ECSCredentialProvider::default()
                .provide_credential(context)
                .await
        } else {
            IMDSv2CredentialProvider::default()
                .provide_credential(context)
                .await
        };
        found?.ok_or_else(none_found)
    }

    async fn fetch_google(&self) -> Result<Token, Error> {
        let context = &self.context;
        let found = match context.env_var("GOOGLE_APPLICATION_CREDENTIALS") {
            Some(file) => {
                FileCredentialProvider::new(file)
                    .with_scope(GOOGLE_SCOPE)
                    .provide_credential(context)
                    .await
            }
            None => {
                VmMetadataCredentialProvider::new()
                    .with_scope(GOOGLE_SCOPE)
                    .provide_credential(context)
                    .await
            }
        };
        let found = found?.ok_or_else(none_found)?;
        match found.service_account {
            Some(key) => exchange(ServiceAccountTokenCredentialProvider::new(key), context).await,
            None => found.token.ok_or_else(none_found),
        }
    }
}
