//! Access for many people. Each brings a token that the API server accepts, and the dashboard sends
//! that token with whatever it does for them. It impersonates nobody.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use kube::config::AuthInfo;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;
use tracing::{info, warn};

use super::oidc::{Grant, Renewal, RenewalError};
use super::sessions::Sessions;
use super::{Oidc, cookies};
use crate::remote;
use crate::time::Timestamp;
use crate::web::agent::Rights;
use crate::web::{Agent, Failure};

pub const SESSION_COOKIE: &str = "serin-session";
/// Anyone may try a token, so the requests that this causes are limited.
const MAX_SIGN_INS_AT_ONCE: usize = 8;
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// For one request. The renewal goes on without it.
const RENEWAL_WAIT: Duration = Duration::from_secs(4);

struct Credentials {
    agent: Arc<Agent>,
    renewal: Option<Renewal>,
    /// Of a renewal that has failed.
    next_try: Timestamp,
}

pub struct Shared {
    /// How to reach the API server, without credentials.
    cluster: kube::Config,
    pub(super) oidc: Option<Oidc>,
    pub(super) allows_anonymous: bool,
    sessions: Sessions<Mutex<Credentials>>,
    signing_in: Semaphore,
    rights: Arc<Rights>,
}

impl Shared {
    pub fn new(mut cluster: kube::Config, oidc: Option<Oidc>, allows_anonymous: bool) -> Self {
        cluster.auth_info = AuthInfo::default();
        Self {
            cluster,
            oidc,
            allows_anonymous,
            sessions: Sessions::new(),
            signing_in: Semaphore::new(MAX_SIGN_INS_AT_ONCE),
            rights: Arc::default(),
        }
    }

    /// Gives the value of the session's cookie. The session that the browser had ends.
    pub(super) async fn sign_in(
        &self,
        grant: Grant,
        headers: &HeaderMap,
    ) -> Result<String, remote::Error> {
        let client = self.client_with(grant.token)?;
        let agent = {
            let _turn = self.signing_in.acquire().await;
            Agent::of(client, Arc::clone(&self.rights)).await?
        };
        let user = agent.user.clone();
        info!(user, "signed in");
        self.sign_out(headers);
        let credentials = Mutex::new(Credentials {
            agent: agent.into(),
            renewal: grant.renewal,
            next_try: Timestamp::default(),
        });
        Ok(self.sessions.begin(&user, credentials, Timestamp::now()))
    }

    pub(super) fn sign_out(&self, headers: &HeaderMap) {
        if let Some(id) = cookies::read(headers, SESSION_COOKIE) {
            self.sessions.end(&id);
        }
    }

    pub(super) fn has_session(&self, headers: &HeaderMap) -> bool {
        let id = cookies::read(headers, SESSION_COOKIE);
        id.is_some_and(|id| self.sessions.find(&id, Timestamp::now()).is_some())
    }

    /// `None` for a visitor who is not signed in.
    pub(super) async fn agent_of(
        self: &Arc<Self>,
        headers: &HeaderMap,
    ) -> Result<Option<Arc<Agent>>, Failure> {
        let id = cookies::read(headers, SESSION_COOKIE).unwrap_or_default();
        let Some(session) = self.sessions.find(&id, Timestamp::now()) else {
            return Ok(None);
        };
        // Held while renewing, because a provider may accept each refresh token only once.
        let shared = Arc::clone(self);
        let renewed = async move {
            let mut credentials = session.lock_owned().await;
            // A task of its own, so that the next refresh token is kept even if the visitor leaves.
            tokio::spawn(async move { (shared.renew(&mut credentials).await, credentials) }).await
        };
        let unrenewed = || {
            Failure::unavailable(
                "The sign-in provider has not renewed your token yet. You stay signed in, and the dashboard keeps asking.",
            )
        };
        let Ok((Ok(()), credentials)) = timeout(RENEWAL_WAIT, renewed)
            .await
            .map_err(|_| unrenewed())?
        else {
            self.sessions.end(&id);
            return Ok(None);
        };
        if credentials
            .renewal
            .as_ref()
            .is_some_and(|it| it.expiry <= Timestamp::now())
        {
            return Err(unrenewed());
        }
        Ok(Some(Arc::clone(&credentials.agent)))
    }

    /// Fails only if the session is over.
    async fn renew(&self, credentials: &mut Credentials) -> Result<(), RenewalError> {
        let now = Timestamp::now();
        let is_due =
            |it: &&Renewal| it.expiry <= now + RENEWAL_MARGIN && credentials.next_try <= now;
        let Some((oidc, renewal)) = self
            .oidc
            .as_ref()
            .zip(credentials.renewal.as_ref().filter(is_due))
        else {
            return Ok(());
        };
        let renewed = oidc.renew(renewal).await;
        credentials.next_try = Timestamp::now() + RETRY_PAUSE;
        match renewed {
            Ok(grant) => {
                let client = self.client_with(grant.token).map_err(anyhow::Error::from)?;
                credentials.agent = credentials.agent.with_client(client).into();
                credentials.renewal = grant.renewal;
            }
            Err(RenewalError::Failed(error)) => {
                warn!(user = credentials.agent.user, %error, "cannot renew a token")
            }
            Err(ended) => return Err(ended),
        }
        Ok(())
    }

    fn client_with(&self, token: String) -> Result<kube::Client, remote::Error> {
        // The client's library panics on a token that cannot be a header.
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(remote::Error::Unauthorized);
        }
        let mut config = self.cluster.clone();
        config.auth_info.token = Some(token.into());
        kube::Client::try_from(config).map_err(|error| remote::Error::Refused(error.to_string()))
    }
}
