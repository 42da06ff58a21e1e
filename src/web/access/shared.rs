//! Access for many people. Each brings a token that the API server accepts, and the dashboard sends
//! that token with whatever it does for them. It impersonates nobody.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use kube::config::AuthInfo;
use tokio::sync::{Mutex, Semaphore};
use tracing::{info, warn};

use super::oidc::Renewal;
use super::sessions::Sessions;
use super::{Oidc, cookies};
use crate::remote;
use crate::time::Timestamp;
use crate::web::Agent;

pub const SESSION_COOKIE: &str = "serin-session";
/// Anyone may try a token, so the requests that this causes are limited.
const MAX_SIGN_INS_AT_ONCE: usize = 8;
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

struct Credentials {
    agent: Arc<Agent>,
    renewal: Option<Renewal>,
}

pub struct Shared {
    /// How to reach the API server, without credentials.
    cluster: kube::Config,
    pub(super) oidc: Option<Oidc>,
    pub(super) allows_anonymous: bool,
    sessions: Sessions<Mutex<Credentials>>,
    signing_in: Semaphore,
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
        }
    }

    /// Gives the value of the session's cookie.
    pub(super) async fn sign_in(
        &self,
        token: String,
        renewal: Option<Renewal>,
    ) -> Result<String, remote::Error> {
        let agent = self.agent_with(token).await?;
        let user = agent.user.clone();
        info!(user, "signed in");
        let credentials = Mutex::new(Credentials { agent, renewal });
        Ok(self.sessions.begin(&user, credentials, Timestamp::now()))
    }

    pub(super) fn sign_out(&self, headers: &HeaderMap) {
        if let Some(id) = cookies::read(headers, SESSION_COOKIE) {
            self.sessions.end(&id);
        }
    }

    /// `None` for a visitor who is not signed in.
    pub(super) async fn agent_of(&self, headers: &HeaderMap) -> Option<Arc<Agent>> {
        let id = cookies::read(headers, SESSION_COOKIE)?;
        let session = self.sessions.find(&id, Timestamp::now())?;
        // Held while renewing, because a provider may accept each refresh token only once.
        let mut credentials = session.lock().await;
        let is_due = |renewal: &mut Renewal| renewal.expiry <= Timestamp::now() + RENEWAL_MARGIN;
        if let Some(renewal) = credentials.renewal.take_if(is_due) {
            match self.renew(renewal).await {
                Ok(renewed) => *credentials = renewed,
                Err(error) => {
                    warn!(user = credentials.agent.user, %error, "cannot renew an ID token")
                }
            }
        }
        Some(Arc::clone(&credentials.agent))
    }

    async fn renew(&self, renewal: Renewal) -> anyhow::Result<Credentials> {
        let oidc = self.oidc.as_ref().ok_or(remote::Error::Unauthorized)?;
        let grant = oidc.renew(renewal).await?;
        Ok(Credentials {
            agent: self.agent_with(grant.id_token).await?,
            renewal: grant.renewal,
        })
    }

    async fn agent_with(&self, token: String) -> Result<Arc<Agent>, remote::Error> {
        let _turn = self.signing_in.acquire().await;
        let mut config = self.cluster.clone();
        config.auth_info.token = Some(token.into());
        // Only a token that cannot be a header makes this fail.
        let client = kube::Client::try_from(config).map_err(|_| remote::Error::Unauthorized)?;
        Agent::of(client).await.map(Arc::new)
    }
}
