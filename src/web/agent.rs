//! Acts in one user's name. It holds that user's credentials and no others, so the API server
//! decides what the user may do, and its audit log names them.

use std::future::ready;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Demo;
use super::failure::sentence;
use super::fleet::{Fleet, Key};
use crate::api::{Command, CommandAnswer, RolloutRecord};
use crate::object::Kind;
use crate::remote::{self, Delivery, Fate, Frozen, Objects, Permission, Remote};
use crate::time::human;
use crate::view::stored::StoredCanary;

/// For how long an answer of RBAC is believed.
const RIGHTS_LIFETIME: Duration = Duration::from_secs(30);
/// For all visitors together.
const MAX_KNOWN_RIGHTS: NonZeroUsize = NonZeroUsize::new(50_000).unwrap();
/// How long the controller has to answer, before the command expires.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);

enum Backend {
    Cluster(kube::Client),
    Demo(Arc<Demo>),
}

/// What RBAC has answered, and when, by the id of the agent that asked.
pub struct Rights(Mutex<LruCache<(u64, Permission), (bool, Instant)>>);

impl Default for Rights {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_KNOWN_RIGHTS)))
    }
}

pub struct Agent {
    pub user: String,
    backend: Backend,
    /// Two tokens of one user may bring different groups, so each has answers of its own.
    id: u64,
    rights: Arc<Rights>,
}

impl Agent {
    /// Fails unless the cluster accepts the client's credentials.
    pub async fn of(client: kube::Client, rights: Arc<Rights>) -> Result<Self, remote::Error> {
        let user = remote::whoami(&client).await?.name;
        Ok(Self::new(user, Backend::Cluster(client), rights))
    }

    pub fn in_demo(demo: Arc<Demo>) -> Self {
        Self::new("demo-user".into(), Backend::Demo(demo), Arc::default())
    }

    /// The same user, with a renewed token.
    pub(super) fn with_client(&self, client: kube::Client) -> Self {
        Self::new(
            self.user.clone(),
            Backend::Cluster(client),
            Arc::clone(&self.rights),
        )
    }

    fn new(user: String, backend: Backend, rights: Arc<Rights>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self {
            user,
            backend,
            id,
            rights,
        }
    }

    pub async fn may(&self, permission: Permission) -> Result<bool, remote::Error> {
        let Backend::Cluster(client) = &self.backend else {
            return Ok(true);
        };
        let key = (self.id, permission);
        let known = self.rights.0.lock().get(&key).copied();
        if let Some((is_allowed, _)) = known.filter(|(_, at)| at.elapsed() < RIGHTS_LIFETIME) {
            return Ok(is_allowed);
        }
        let is_allowed = remote::is_allowed(client, &key.1).await?;
        self.rights.0.lock().put(key, (is_allowed, Instant::now()));
        Ok(is_allowed)
    }

    pub(super) async fn records(
        &self,
        canary: &StoredCanary,
    ) -> Result<Vec<RolloutRecord>, remote::Error> {
        match &self.backend {
            Backend::Cluster(client) => {
                Remote::new(client.clone(), &canary.namespace, &canary.name)
                    .records(canary)
                    .await
            }
            Backend::Demo(demo) => Ok(demo.records(&Key::of(canary))),
        }
    }

    /// The freezes of this kind of policy, in one namespace or in all.
    pub(super) async fn freezes(
        &self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<Frozen>, remote::Error> {
        match &self.backend {
            Backend::Cluster(client) => {
                Objects::new(client.clone(), kind, namespace)
                    .freezes()
                    .await
            }
            Backend::Demo(demo) if kind == Kind::POLICY => Ok(demo.freezes()),
            Backend::Demo(_) => Ok(Vec::new()),
        }
    }

    /// Gives the freeze that was in force already, if there was one.
    pub(super) async fn freeze(
        &self,
        namespace: &str,
        reason: &str,
    ) -> Result<Option<Frozen>, remote::Error> {
        match &self.backend {
            Backend::Cluster(client) => {
                Objects::new(client.clone(), Kind::POLICY, Some(namespace))
                    .freeze_once(reason)
                    .await
            }
            Backend::Demo(demo) => Ok(demo.freeze(namespace, reason)),
        }
    }

    /// Gives the freeze that has taken the place of `seen` and stays, if there is one.
    pub(super) async fn thaw(&self, seen: &Frozen) -> Result<Option<Frozen>, remote::Error> {
        match &self.backend {
            Backend::Cluster(client) => {
                Objects::new(client.clone(), seen.kind(), seen.namespace.as_deref())
                    .thaw(seen)
                    .await
            }
            Backend::Demo(demo) => Ok(demo.thaw(seen)),
        }
    }

    /// The error says why there is no answer, and whether the command may still act.
    pub(super) async fn send(
        &self,
        fleet: &Fleet,
        canary: &StoredCanary,
        command: Command,
    ) -> Result<CommandAnswer, String> {
        let silence = format!("no controller answered in {}", human(ANSWER_LIMIT));
        let client = match &self.backend {
            Backend::Cluster(client) => client,
            Backend::Demo(demo) => {
                let key = Key::of(canary);
                let answer = demo.send(&key, command).ok_or(sentence(&silence))?;
                // The next page is made from the fleet, and must show the answer.
                let is_shown = fleet.follow(key).any(|canary| {
                    ready(canary.is_ok_and(|canary| canary.status.commands.contains(&answer)))
                });
                let _ = timeout(ANSWER_LIMIT, is_shown).await;
                return Ok(answer);
            }
        };
        let remote = Remote::new(client.clone(), &canary.namespace, &canary.name);
        let mut delivery = Delivery::new(&remote, canary.uid.clone(), command, ANSWER_LIMIT).await;
        let answer = delivery.deliver(fleet.follow(Key::of(canary)));
        let cause = match timeout(ANSWER_LIMIT, answer).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error.to_string(),
            Err(_) => silence,
        };
        match delivery.give_up().await {
            Fate::Answered(answer) => Ok(answer),
            Fate::Unanswered(fate) => Err(sentence(&format!("{cause}; {fate}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Verb;
    use crate::time::Timestamp;

    #[tokio::test]
    async fn pages_have_the_demos_answer_by_the_time_that_it_is_given() {
        let demo = Arc::new(Demo::new(Timestamp::now()).unwrap());
        let fleet = Fleet::new(&[None]);
        let key = Key {
            namespace: "shop".into(),
            name: "checkout".into(),
        };
        let abort = async {
            let canary = fleet.get(&key).unwrap();
            let command = Command::next(Verb::Abort, &canary.status);
            Agent::in_demo(Arc::clone(&demo))
                .send(&fleet, &canary, command)
                .await
        };
        let answer = tokio::select! {
            biased;
            never = demo.play(|change| fleet.apply(&None, change)) => match never {},
            answer = abort => answer.unwrap(),
        };
        assert_eq!(fleet.get(&key).unwrap().status.commands[0], answer);
    }
}
