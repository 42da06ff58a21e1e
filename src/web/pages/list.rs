//! `/`: the Canaries that a visitor may see, first those that harm users.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::response::{Html, Redirect};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Badge, Frame, Outage};
use crate::api::CheckOutcome;
use crate::text::{grouped, is_name};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, Category, Rank, changes};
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
    pub q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub state: Option<Category>,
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

    /// The query string that another view takes over.
    pub fn shared(&self) -> String {
        Self {
            page: None,
            ..self.clone()
        }
        .link("")
    }

    /// Those to choose from.
    pub fn namespaces(&self, canaries: &[Arc<StoredCanary>]) -> Vec<String> {
        let mut namespaces = namespaces_of(canaries);
        if !self.namespace.is_empty() && !namespaces.contains(&self.namespace) {
            namespaces.push(self.namespace.clone());
        }
        namespaces
    }

    pub fn has_state(&self, category: Category) -> bool {
        self.state.is_none_or(|state| state == category)
    }

    /// Those of the namespace that have every word, in any state.
    pub fn search(
        &self,
        canaries: Vec<Arc<StoredCanary>>,
        now: Timestamp,
    ) -> Vec<(Rank, Arc<StoredCanary>)> {
        let words = self.q.split_whitespace().take(MAX_SEARCH_WORDS);
        let words: Vec<_> = words.map(str::to_lowercase).collect();
        let is_found = |canary: &Arc<StoredCanary>| {
            (self.namespace.is_empty() || self.namespace == canary.namespace)
                && (words.is_empty() || {
                    let text = searchable(canary, now);
                    words.iter().all(|word| text.contains(word))
                })
        };
        let found = canaries.into_iter().filter(is_found);
        found
            .map(|canary| (Rank::of(&canary, now), canary))
            .collect()
    }
}

/// All that its row shows, and the causes behind that.
fn searchable(canary: &StoredCanary, now: Timestamp) -> String {
    let status = &canary.status;
    let mut parts = vec![
        canary.title(),
        view::headline(canary, now),
        view::summary(canary, now),
        change(canary),
    ];
    parts.extend(status.reason.map(|reason| reason.to_string()));
    parts.extend(canary.pause().and_then(|pause| pause.reason.clone()));
    parts.extend(
        status
            .primary
            .iter()
            .chain(&status.canary)
            .flat_map(|side| side.images.clone()),
    );
    parts.extend(view::problems(canary).map(|(_, it)| format!("{} {}", it.reason, it.message)));
    let troubled = status
        .checks
        .iter()
        .filter(|it| it.outcome != CheckOutcome::Passed);
    parts.extend(troubled.map(|check| check.name.clone()));
    parts.join(" ").to_lowercase()
}

fn change(canary: &StoredCanary) -> String {
    match (&canary.status.rollout, &canary.status.primary) {
        (Some(rollout), _) => changes::describe(&rollout.images, &rollout.changes)
            .into_iter()
            .next()
            .unwrap_or_default(),
        (None, Some(primary)) => changes::listed(&primary.images),
        (None, None) => String::new(),
    }
}

#[derive(Template)]
#[template(path = "list.html", config = "src/web/askama.toml")]
struct Page<'a> {
    frame: Frame,
    filter: &'a Filter,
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
    /// The class that colours it.
    look: &'static str,
}

struct Row {
    canary: Arc<StoredCanary>,
    badge: Badge,
    summary: String,
    change: String,
    time: String,
    can_select: bool,
}

pub async fn page(visitor: Visitor, Query(filter): Query<Filter>) -> Result<Html<String>, Failure> {
    let canaries = visitor.canaries().await?;
    let page = Page {
        frame: Frame::new(&visitor, "Canaries".into()).live(filter.link("/-/live")),
        filter: &filter,
        namespaces: filter.namespaces(&canaries),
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
        let now = feed.as_of();
        let mut found = filter.search(canaries, now);
        let tabs = tabs(filter, |state| {
            let is_counted =
                |(rank, _): &&(Rank, _)| state.is_none_or(|state| state == rank.category);
            found.iter().filter(is_counted).count()
        });
        found.retain(|(rank, _)| filter.has_state(rank.category));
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
        for (Rank { category, .. }, canary) in ranks.into_iter().zip(shown) {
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

    fn can_select_any(&self) -> bool {
        self.groups
            .iter()
            .flat_map(|(_, rows)| rows)
            .any(|row| row.can_select)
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
            look: match state {
                Some(_) if count == 0 => "none",
                Some(Category::Harm) => "alarming bad",
                Some(Category::Attention) => "alarming warning",
                _ => "",
            },
        }
    };
    states.map(tab).collect()
}

impl Row {
    fn new(canary: Arc<StoredCanary>, may_act: bool, now: Timestamp) -> Self {
        Self {
            badge: Badge::of(&canary, now),
            summary: view::summary(&canary, now),
            change: change(&canary),
            time: view::timing(&canary, now),
            can_select: may_act,
            canary,
        }
    }
}
