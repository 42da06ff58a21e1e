//! `/`: the Canaries that a visitor may see, those that need a person first.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::response::{Html, Redirect};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Badge, Frame, Outage};
use crate::api::Verb;
use crate::text::{grouped, is_name};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, Category, Urgency, changes};
use crate::web::Failure;
use crate::web::access::{Visitor, namespaces_of};
use crate::web::form::Query;

pub const PAGE_SIZE: usize = 100;
const MAX_SEARCH_WORDS: usize = 8;

/// The query string, so that a search can be bookmarked and shared.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    state: Option<Category>,
    page: Option<usize>,
}

impl Filter {
    fn link(&self, path: &str) -> String {
        let query = serde_html_form::to_string(self).unwrap_or_default();
        format!("{path}?{query}").trim_end_matches('?').into()
    }

    fn is_narrow(&self) -> bool {
        *self != Self::default()
    }

    /// Every word must be in the namespace and name, an image or the reason.
    fn search(&self) -> impl Fn(&StoredCanary) -> bool {
        let words = self.q.split_whitespace().take(MAX_SEARCH_WORDS);
        let words: Vec<_> = words.map(str::to_lowercase).collect();
        move |canary| {
            (self.namespace.is_empty() || self.namespace == canary.namespace)
                && (words.is_empty() || {
                    let text = searchable(canary);
                    words.iter().all(|word| text.contains(word))
                })
        }
    }
}

fn searchable(canary: &StoredCanary) -> String {
    let status = &canary.status;
    let mut text = canary.title();
    let reason = status.reason.map(|reason| reason.to_string());
    let images = status
        .primary
        .iter()
        .chain(&status.canary)
        .flat_map(|side| &side.images);
    for part in images.chain(&reason) {
        text.extend([" ", part]);
    }
    text.make_ascii_lowercase();
    text
}

#[derive(Template)]
#[template(path = "list.html", config = "src/web/askama.toml")]
struct Page<'a> {
    frame: Frame,
    namespaces: Vec<String>,
    list: List<'a>,
}

#[derive(Template)]
#[template(path = "list-live.html", config = "src/web/askama.toml")]
struct List<'a> {
    filter: &'a Filter,
    outage: Option<Outage>,
    is_listed: bool,
    /// Whether RBAC may hide some Canaries from this visitor.
    is_confined: bool,
    tabs: Vec<Tab>,
    groups: Vec<(Category, Vec<Row>)>,
    /// Which rows this page has, if there are more pages.
    range: Option<String>,
    earlier: Option<String>,
    later: Option<String>,
    /// Why the visitor can send no command.
    bar: Option<Failure>,
}

struct Tab {
    title: &'static str,
    count: String,
    link: String,
    is_current: bool,
    is_alarming: bool,
}

struct Row {
    canary: Arc<StoredCanary>,
    badge: Badge,
    summary: String,
    change: String,
    time: String,
    can_pause: bool,
}

pub async fn page(visitor: Visitor, Query(filter): Query<Filter>) -> Result<Html<String>, Failure> {
    let canaries = visitor.canaries().await?;
    let mut namespaces = namespaces_of(&canaries);
    if !filter.namespace.is_empty() && !namespaces.contains(&filter.namespace) {
        namespaces.push(filter.namespace.clone());
    }
    let page = Page {
        frame: Frame::new(&visitor, "Canaries".into()).live(filter.link("/-/live")),
        namespaces,
        list: List::new(&visitor, canaries, &filter).await,
    };
    Ok(Html(page.render()?))
}

pub async fn of_namespace(Path(namespace): Path<String>) -> Result<Redirect, Failure> {
    if is_name(&namespace) && !namespace.contains('.') {
        Ok(Redirect::to(&format!("/?namespace={namespace}")))
    } else {
        Err(Failure::no_such_page())
    }
}

pub async fn live_part(visitor: &Visitor, filter: &Filter) -> Result<String, Failure> {
    Ok(List::new(visitor, visitor.canaries().await?, filter)
        .await
        .render()?)
}

impl<'a> List<'a> {
    async fn new(visitor: &Visitor, canaries: Vec<Arc<StoredCanary>>, filter: &'a Filter) -> Self {
        let feed = visitor.dashboard.fleet.feed();
        let (now, is_found) = (feed.as_of(), filter.search());
        let rank = |canary: Arc<StoredCanary>| {
            let urgency = Urgency::of(&canary, now);
            ((Category::of(&canary, urgency), urgency), canary)
        };
        let mut found: Vec<_> = canaries
            .into_iter()
            .filter(|canary| is_found(canary))
            .map(rank)
            .collect();
        let tabs = tabs(filter, |state| {
            found
                .iter()
                .filter(|((category, _), _)| state.is_none_or(|state| state == *category))
                .count()
        });
        found.retain(|((category, _), _)| filter.state.is_none_or(|state| state == *category));
        found.sort_by_key(|(rank, _)| *rank);

        let (total, pages) = (found.len(), found.len().div_ceil(PAGE_SIZE).max(1));
        let page = filter.page.unwrap_or(1).clamp(1, pages);
        let skipped = (page - 1) * PAGE_SIZE;
        let (ranks, shown): (Vec<_>, Vec<_>) =
            found.into_iter().skip(skipped).take(PAGE_SIZE).unzip();
        let range =
            [skipped + 1, skipped + shown.len(), total].map(|number| grouped(number as u64));
        let link = |page| {
            Filter {
                page: Some(page),
                ..filter.clone()
            }
            .link("/")
        };

        let may_act_in = visitor.may_act_in(&shown).await;
        let mut groups: Vec<(Category, Vec<Row>)> = Vec::new();
        for ((category, _), canary) in ranks.into_iter().zip(shown) {
            let may_act = may_act_in.binary_search(&canary.namespace).is_ok();
            let row = Row::new(canary, may_act, now);
            match groups.last_mut().filter(|(last, _)| *last == category) {
                Some((_, rows)) => rows.push(row),
                None => groups.push((category, vec![row])),
            }
        }
        Self {
            filter,
            outage: Outage::of(&feed),
            is_listed: feed.is_listed,
            is_confined: !visitor.sees_all,
            tabs,
            groups,
            range: (pages > 1).then(|| format!("{} to {} of {}", range[0], range[1], range[2])),
            earlier: (page > 1).then(|| link(page - 1)),
            later: (page < pages).then(|| link(page + 1)),
            bar: visitor.actor().err(),
        }
    }

    fn can_pause_any(&self) -> bool {
        self.groups
            .iter()
            .flat_map(|(_, rows)| rows)
            .any(|row| row.can_pause)
    }
}

fn tabs(filter: &Filter, count: impl Fn(Option<Category>) -> usize) -> Vec<Tab> {
    let states = [None]
        .into_iter()
        .chain(Category::VARIANTS.iter().copied().map(Some));
    let tab = |state: Option<Category>| {
        let count = count(state);
        Tab {
            title: state.map_or("All", Category::title),
            count: grouped(count as u64),
            link: Filter {
                state,
                page: None,
                ..filter.clone()
            }
            .link("/"),
            is_current: state == filter.state,
            is_alarming: state == Some(Category::Attention) && count > 0,
        }
    };
    states.map(tab).collect()
}

impl Row {
    fn new(canary: Arc<StoredCanary>, may_act: bool, now: Timestamp) -> Self {
        let status = &canary.status;
        let change = match (&status.rollout, &status.primary) {
            (Some(rollout), _) => changes::describe(&rollout.images, &rollout.changes)
                .into_iter()
                .next()
                .unwrap_or_default(),
            (None, Some(primary)) => changes::listed(&primary.images),
            (None, None) => String::new(),
        };
        Self {
            badge: Badge::of(&canary, now),
            summary: view::summary(&canary, now),
            change,
            time: view::timing(&canary, now),
            can_pause: may_act && view::offers(&canary, now).contains(&Verb::Pause),
            canary,
        }
    }
}
