//! `/-/holds`: what people have paused or frozen, by the reason that they gave.

use std::collections::BTreeMap;
use std::sync::Arc;

use askama::Template;
use axum::response::Html;
use futures::{StreamExt, TryStreamExt, stream};

use super::Frame;
use crate::object::Kind;
use crate::policy::Policy;
use crate::remote::Frozen;
use crate::view::stored::StoredCanary;
use crate::view::{self, changes, position};
use crate::web::Failure;
use crate::web::access::{Visitor, namespaces_of};

const LISTS_AT_ONCE: usize = 16;
/// Of each reason's Canaries.
const MOST_SHOWN: usize = 100;

/// All that one reason holds.
#[derive(Default)]
pub struct Hold {
    /// Empty if none was given.
    pub reason: String,
    pub paused: Vec<Arc<StoredCanary>>,
    pub freezes: Vec<Frozen>,
    /// The releases that wait for those freezes to end.
    waiting: Vec<Arc<StoredCanary>>,
}

#[derive(Template)]
#[template(path = "holds.html", config = "src/web/askama.toml")]
struct Page {
    frame: Frame,
    holds: Vec<Hold>,
    /// Why the visitor can send no command.
    bar: Option<Failure>,
}

pub async fn page(visitor: Visitor) -> Result<Html<String>, Failure> {
    let page = Page {
        frame: Frame::new(&visitor, "Paused and frozen".into()),
        holds: find(&visitor).await?,
        bar: visitor.actor().err(),
    };
    Ok(Html(page.render()?))
}

pub async fn find(visitor: &Visitor) -> Result<Vec<Hold>, Failure> {
    let canaries = visitor.canaries().await?;
    let mut holds = BTreeMap::<String, Hold>::new();
    for canary in canaries.iter().filter(|canary| canary.is_paused()) {
        let reason = canary.pause().and_then(|pause| pause.reason.clone());
        holds
            .entry(reason.unwrap_or_default())
            .or_default()
            .paused
            .push(Arc::clone(canary));
    }
    let held = Vec::from_iter(
        canaries
            .iter()
            .filter_map(|it| Some((holding_policy(it)?, it))),
    );
    for frozen in freezes(visitor, namespaces_of(&canaries)).await? {
        let title = Policy::title(
            frozen.kind(),
            frozen.namespace.as_deref(),
            Policy::FREEZE_NAME,
        );
        let hold = holds
            .entry(frozen.reason.clone().unwrap_or_default())
            .or_default();
        hold.waiting.extend(
            held.iter()
                .filter(|(policy, _)| *policy == title)
                .map(|(_, it)| Arc::clone(it)),
        );
        hold.freezes.push(frozen);
    }
    Ok(holds
        .into_iter()
        .map(|(reason, hold)| Hold { reason, ..hold })
        .collect())
}

fn holding_policy(canary: &StoredCanary) -> Option<&str> {
    canary
        .status
        .rollout
        .as_ref()?
        .hold
        .as_ref()?
        .policy
        .as_deref()
}

/// Those that bear on `namespaces`, which are sorted, as far as the visitor may list policies.
async fn freezes(visitor: &Visitor, namespaces: Vec<String>) -> Result<Vec<Frozen>, Failure> {
    let Some(agent) = &visitor.agent else {
        return Ok(Vec::new());
    };
    let mut lists = Vec::new();
    for kind in Kind::POLICIES {
        if visitor.may("list", kind, None, None).await? {
            lists.push((kind, None));
        } else if kind.is_namespaced {
            let allowed = visitor
                .where_allowed("list", kind, namespaces.clone())
                .await?;
            lists.extend(allowed.into_iter().map(|name| (kind, Some(name))));
        }
    }
    let read = |(kind, namespace): (Kind, Option<String>)| async move {
        agent.freezes(kind, namespace.as_deref()).await
    };
    let mut all = stream::iter(lists)
        .map(read)
        .buffered(LISTS_AT_ONCE)
        .try_concat()
        .await?;
    all.retain(|it| {
        it.namespace
            .as_ref()
            .is_none_or(|name| namespaces.binary_search(name).is_ok())
    });
    Ok(all)
}

impl Hold {
    /// Each Canary, with a sentence on what is held.
    fn rows(&self) -> Vec<(String, String)> {
        let row = |canary: &Arc<StoredCanary>| {
            let change = canary
                .status
                .rollout
                .as_ref()
                .map(|it| changes::listed(&it.images));
            let share = position::share(&canary.status).map(|share| format!(", and keeps {share}"));
            let release = change
                .map(|it| format!(" Its release of {it} waits{}.", share.unwrap_or_default()));
            let state = match canary.pause() {
                Some(pause) => format!(
                    "Paused by {} at {}.",
                    pause.author.as_deref().unwrap_or("someone"),
                    pause.at
                ),
                None if canary.is_paused() => "Paused.".into(),
                None => "Frozen.".into(),
            };
            (canary.title(), state + &release.unwrap_or_default())
        };
        self.paused
            .iter()
            .chain(&self.waiting)
            .take(MOST_SHOWN)
            .map(row)
            .collect()
    }

    fn more(&self) -> Option<String> {
        let more = (self.paused.len() + self.waiting.len()).saturating_sub(MOST_SHOWN);
        (more > 0).then(|| view::count(more, "more Canary", "more Canaries"))
    }
}
