//! The person behind a request, and their rights. Handlers reach Canaries only through this.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use futures::{StreamExt, TryStreamExt, stream};

use super::Access;
use crate::object::Kind;
use crate::remote::{self, Permission};
use crate::view::stored::StoredCanary;
use crate::web::failure::WayBack;
use crate::web::fleet::Key;
use crate::web::{Agent, Dashboard, Failure};

const QUESTIONS_AT_ONCE: usize = 16;

pub struct Visitor {
    pub dashboard: Arc<Dashboard>,
    /// `None` for someone who has not signed in.
    pub agent: Option<Arc<Agent>>,
    /// Whether they may look at every Canary that the dashboard watches, whatever RBAC says.
    pub sees_all: bool,
    way_back: WayBack,
}

impl FromRequestParts<Arc<Dashboard>> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        dashboard: &Arc<Dashboard>,
    ) -> Result<Self, Failure> {
        let (uri, unsent) = (&parts.uri, !parts.method.is_safe());
        // A confirmation would be out of date by then, so they return to its Canary.
        let next = match uri.path().rsplit_once("/commands/") {
            Some((canary, _)) if !canary.is_empty() => canary.into(),
            _ if unsent => "/".into(),
            _ => uri
                .path_and_query()
                .map(ToString::to_string)
                .unwrap_or_default(),
        };
        Self::of(dashboard, &parts.headers, WayBack { next, unsent }).await
    }
}

impl Visitor {
    pub async fn of(
        dashboard: &Arc<Dashboard>,
        headers: &HeaderMap,
        way_back: WayBack,
    ) -> Result<Self, Failure> {
        let (agent, sees_all) = match &dashboard.access {
            // The guard has asked for the token.
            Access::Local(local) => (Some(Arc::clone(&local.agent)), true),
            Access::Shared(shared) => (shared.agent_of(headers).await?, shared.allows_anonymous),
        };
        if agent.is_none() && (!sees_all || way_back.unsent) {
            return Err(Failure::SignedOut(way_back));
        }
        Ok(Self {
            dashboard: Arc::clone(dashboard),
            agent,
            sees_all,
            way_back,
        })
    }

    pub fn path(&self) -> &str {
        &self.way_back.next
    }

    pub fn user(&self) -> Option<&str> {
        self.agent.as_ref().map(|agent| agent.user.as_str())
    }

    pub async fn may(
        &self,
        verb: &'static str,
        kind: Kind,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<bool, Failure> {
        let Some(agent) = &self.agent else {
            return Ok(false);
        };
        let permission = Permission {
            verb,
            kind,
            namespace: namespace.map(String::from),
            name: name.map(String::from),
        };
        agent.may(permission).await.map_err(|error| match error {
            remote::Error::Unauthorized => Failure::SignedOut(self.way_back.clone()),
            error => error.into(),
        })
    }

    /// Those of `namespaces` in which they may do this to every such object, in the same order.
    pub async fn where_allowed(
        &self,
        verb: &'static str,
        kind: Kind,
        namespaces: Vec<String>,
    ) -> Result<Vec<String>, Failure> {
        if self.may(verb, kind, None, None).await? {
            return Ok(namespaces);
        }
        let ask = |namespace: String| async move {
            let is_allowed = self.may(verb, kind, Some(&namespace), None).await?;
            Ok(is_allowed.then_some(namespace))
        };
        let answers = stream::iter(namespaces)
            .map(ask)
            .buffered(QUESTIONS_AT_ONCE);
        answers
            .try_filter_map(|allowed| std::future::ready(Ok(allowed)))
            .try_collect()
            .await
    }

    /// All that they may list, by namespace and name.
    pub async fn canaries(&self) -> Result<Vec<Arc<StoredCanary>>, Failure> {
        let mut canaries = self.dashboard.fleet.all();
        if !self.sees_all {
            let allowed = self
                .where_allowed("list", Kind::CANARY, namespaces_of(&canaries))
                .await?;
            canaries.retain(|canary| allowed.binary_search(&canary.namespace).is_ok());
        }
        Ok(canaries)
    }

    /// The refusal is the same whether or not the Canary exists.
    pub async fn canary(&self, key: &Key) -> Result<Arc<StoredCanary>, Failure> {
        let Key { namespace, name } = key;
        if !crate::text::is_name(namespace) || !crate::text::is_name(name) {
            return Err(Failure::no_such_page());
        }
        let may_see = self.sees_all
            || self
                .may("list", Kind::CANARY, Some(namespace), None)
                .await?
            || self
                .may("get", Kind::CANARY, Some(namespace), Some(name))
                .await?;
        if !may_see {
            return Err(Failure::forbidden(format!(
                "You may not read Canaries in namespace {namespace}. Ask for a role with the verbs get and list on canaries.flagger.app there."
            )));
        }
        let dashboard = &self.dashboard;
        dashboard
            .fleet
            .get(key)
            .ok_or_else(|| match &dashboard.namespaces {
                watched if !watched.is_empty() && !watched.contains(namespace) => {
                    Failure::not_found(format!(
                        "This dashboard does not watch namespace {namespace}."
                    ))
                }
                _ if !dashboard.fleet.feed().is_listed => Failure::unavailable(
                    "The dashboard has not read the cluster's Canaries yet. Try again in a moment.",
                ),
                _ => Failure::not_found(format!(
                    "There is no Canary {name} in namespace {namespace}. It may have been deleted."
                )),
            })
    }

    /// The error says why they can send no command at all.
    pub fn actor(&self) -> Result<&Arc<Agent>, Failure> {
        let why = match &self.agent {
            _ if self.dashboard.is_read_only => "This dashboard is read-only.",
            None => "Sign in to send commands.",
            Some(_) if self.dashboard.fleet.feed().lost.is_some() => {
                "No command can be sent until the dashboard reaches the cluster again."
            }
            Some(agent) => return Ok(agent),
        };
        Err(Failure::forbidden(why))
    }

    pub async fn actor_on(&self, canary: &StoredCanary) -> Result<&Arc<Agent>, Failure> {
        let agent = self.actor()?;
        if self
            .may(
                "patch",
                Kind::CANARY,
                Some(&canary.namespace),
                Some(&canary.name),
            )
            .await?
        {
            Ok(agent)
        } else {
            Err(Failure::forbidden(
                "You may look, but not act. Commands need the verb patch on this Canary.",
            ))
        }
    }

    /// The namespaces of these Canaries in which they may send commands, sorted.
    pub async fn may_act_in(&self, canaries: &[Arc<StoredCanary>]) -> Vec<String> {
        match self.actor() {
            Ok(_) => self
                .where_allowed("patch", Kind::CANARY, namespaces_of(canaries))
                .await
                .unwrap_or_default(),
            Err(_) => Vec::new(),
        }
    }
}

/// Sorted, and each once.
pub fn namespaces_of(canaries: &[Arc<StoredCanary>]) -> Vec<String> {
    let mut namespaces: Vec<_> = canaries.iter().map(|canary| &canary.namespace).collect();
    namespaces.sort_unstable();
    namespaces.dedup();
    namespaces.into_iter().cloned().collect()
}
