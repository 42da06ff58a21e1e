//! Signing in with OpenID Connect: the authorization code flow, with PKCE. The ID token that it ends
//! with, or the access token, is the visitor's token for the API server, which must trust the provider.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::future::BoxFuture;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreErrorResponseType, CoreProviderMetadata,
    CoreTokenResponse,
};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, NonceVerifier,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::is_same_secret;
use crate::digest;
use crate::outbound::http;
use crate::time::Timestamp;

pub const CALLBACK_PATH: &str = "/-/oidc/callback";
const EXCHANGE_LIMIT: Duration = Duration::from_secs(10);

type Provider = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub struct OidcSettings {
    pub issuer: IssuerUrl,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// For the provider's sign-in page, beside the standard ones.
    pub parameters: BTreeMap<String, String>,
    pub sends_access_token: bool,
    /// Where browsers reach the dashboard.
    pub dashboard: Url,
}

pub struct Oidc {
    settings: OidcSettings,
    http: http::Client,
}

/// A sign-in that is under way. The browser keeps it in a cookie, so it costs the server nothing.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub state: String,
    nonce: String,
    verifier: String,
    pub next: String,
}

pub struct Grant {
    /// For the API server.
    pub token: String,
    pub renewal: Option<Renewal>,
}

pub struct Renewal {
    /// Of the token.
    pub expiry: Timestamp,
    refresh_token: RefreshToken,
}

#[derive(Debug, thiserror::Error)]
pub enum RenewalError {
    #[error("the provider has ended the session")]
    Ended,
    /// The refresh token may still be good.
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

impl Pending {
    /// Each has a cookie of its own, so that several tabs can sign in at once.
    pub fn cookie_name(state: &str) -> String {
        format!("serin-sign-in-{}", digest::of_bytes(state.as_bytes()))
    }
}

impl Oidc {
    pub fn new(settings: OidcSettings) -> anyhow::Result<Self> {
        Ok(Self {
            settings,
            http: http::Client::new()?,
        })
    }

    pub(super) fn is_https(&self) -> bool {
        self.settings.dashboard.scheme() == "https"
    }

    /// Gives the provider's page to send the browser to.
    pub(super) async fn begin(&self, next: &str) -> anyhow::Result<(Url, Pending)> {
        let provider = self.discover().await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = self
            .settings
            .scopes
            .iter()
            .filter(|scope| *scope != "openid");
        let mut request = provider
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(challenge);
        let mut parameters = self.settings.parameters.clone();
        // The standard has a provider ignore that scope unless the visitor is asked.
        if self
            .settings
            .scopes
            .iter()
            .any(|scope| scope == "offline_access")
        {
            parameters
                .entry("prompt".into())
                .or_insert("consent".into());
        }
        for (name, value) in parameters {
            request = request.add_extra_param(name, value);
        }
        let (url, state, nonce) = request.url();
        let pending = Pending {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
            next: next.into(),
        };
        Ok((url, pending))
    }

    pub(super) async fn finish(
        &self,
        pending: &Pending,
        state: &str,
        code: String,
    ) -> anyhow::Result<Grant> {
        ensure!(
            is_same_secret(state, &pending.state),
            "this answer belongs to another sign-in; start again"
        );
        let provider = self.discover().await?;
        let request = provider.exchange_code(AuthorizationCode::new(code))?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(pending.verifier.clone()));
        let tokens = request.request_async(self).await;
        let tokens = tokens.context("the provider gave no token")?;
        self.grant(&provider, &tokens, &Nonce::new(pending.nonce.clone()), None)
    }

    pub(super) async fn renew(&self, renewal: &Renewal) -> Result<Grant, RenewalError> {
        let provider = self.discover().await?;
        let request = provider.exchange_refresh_token(&renewal.refresh_token);
        let tokens = request
            .map_err(anyhow::Error::from)?
            .request_async(self)
            .await;
        let tokens = tokens.map_err(|error| match error {
            RequestTokenError::ServerResponse(answer)
                if *answer.error() == CoreErrorResponseType::InvalidGrant =>
            {
                RenewalError::Ended
            }
            error => anyhow::Error::from(error).into(),
        })?;
        // A nonce ties a token to a browser's request, and a renewal has none.
        let any_nonce = |_: Option<&Nonce>| Ok(());
        Ok(self.grant(&provider, &tokens, any_nonce, Some(&renewal.refresh_token))?)
    }

    fn grant(
        &self,
        provider: &Provider,
        tokens: &CoreTokenResponse,
        nonce: impl NonceVerifier,
        earlier: Option<&RefreshToken>,
    ) -> anyhow::Result<Grant> {
        let id_token = tokens
            .id_token()
            .ok_or(anyhow!("the provider gave no ID token"))?;
        // The token is also meant for the API server, which may be another audience.
        let verifier = provider
            .id_token_verifier()
            .set_other_audience_verifier_fn(|_| true);
        let claims = id_token
            .claims(&verifier, nonce)
            .context("the provider's ID token is not valid")?;
        let expiry = Timestamp::from_micros(claims.expiration().timestamp_micros());
        let (token, expiry) = match self.settings.sends_access_token {
            true => (
                tokens.access_token().secret().clone(),
                tokens
                    .expires_in()
                    .map_or(expiry, |left| Timestamp::now() + left),
            ),
            false => (id_token.to_string(), expiry),
        };
        let refresh_token = tokens.refresh_token().or(earlier).cloned();
        Ok(Grant {
            token,
            renewal: refresh_token.map(|refresh_token| Renewal {
                expiry,
                refresh_token,
            }),
        })
    }

    /// Done for each sign-in, so that the provider may change its keys, or be down when this starts.
    async fn discover(&self) -> anyhow::Result<Provider> {
        let settings = &self.settings;
        let metadata = CoreProviderMetadata::discover_async(settings.issuer.clone(), self).await;
        let metadata =
            metadata.with_context(|| format!("cannot use the provider at {}", *settings.issuer))?;
        let provider = CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(settings.client_id.clone()),
            settings.client_secret.clone().map(ClientSecret::new),
        );
        Ok(provider.set_redirect_uri(RedirectUrl::from_url(
            settings.dashboard.join(CALLBACK_PATH)?,
        )))
    }
}

/// Lets the library use the client that has our limits on time and size.
impl<'c> AsyncHttpClient<'c> for Oidc {
    type Error = http::Failure;
    type Future = BoxFuture<'c, Result<HttpResponse, http::Failure>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.http.relay(request, EXCHANGE_LIMIT))
    }
}
