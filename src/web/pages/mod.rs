//! The pages, and the parts that they share. Templates escape every value that they print.

pub mod canary;
mod chart;
pub mod holds;
pub mod list;
pub mod report;
mod rollout;
pub mod stats;

use std::sync::LazyLock;

use askama::Template;
use regex::Regex;

use super::access::{Access, Visitor};
use super::failure::sentence;
use super::fleet::Feed;
use crate::api::{Outcome, Reason};
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, Category, Rank, Urgency};

/// What surrounds every page.
#[derive(Default)]
pub struct Frame {
    pub title: String,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub can_sign_out: bool,
    /// Set if the visitor can sign in: the path to come back to.
    pub after_sign_in: Option<String>,
    /// Where the page's events come from.
    pub events: Option<String>,
}

impl Frame {
    pub fn bare(title: &str) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    pub fn new(visitor: &Visitor, title: String) -> Self {
        let dashboard = &visitor.dashboard;
        let user = visitor.user().map(String::from);
        Self {
            title,
            cluster: dashboard.cluster_name.clone(),
            can_sign_out: matches!(dashboard.access, Access::Shared(_)) && user.is_some(),
            after_sign_in: user.is_none().then(|| visitor.path().into()),
            user,
            events: None,
        }
    }

    fn live(self, events: String) -> Self {
        Self {
            events: Some(events),
            ..self
        }
    }

    pub fn assets(&self) -> &'static str {
        &super::assets::VERSION
    }
}

/// The name of a colour in the style sheet, and of the icon that says the same without colour.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Look {
    Bad,
    Warning,
    Active,
    Held,
    Good,
    Idle,
}

#[derive(Template)]
#[template(path = "parts/badge.html", config = "src/web/askama.toml")]
pub struct Badge {
    look: Look,
    text: String,
}

impl askama::filters::HtmlSafe for Badge {}

impl Badge {
    fn of(canary: &StoredCanary, now: Timestamp) -> Self {
        let rank = Rank::of(canary, now);
        let look = match (rank.urgency, rank.category) {
            (Urgency::Broken, _) | (_, Category::Harm) => Look::Bad,
            (Urgency::Watch, _) => Look::Warning,
            (_, Category::Queued | Category::Frozen) => Look::Held,
            (Urgency::Working, _) => Look::Active,
            (Urgency::Resting, _) => Look::Good,
        };
        Self {
            look,
            text: view::headline(canary, now),
        }
    }

    fn of_end(outcome: Outcome, reason: Reason) -> Self {
        let look = match outcome {
            Outcome::Succeeded => Look::Good,
            Outcome::Failed => Look::Bad,
            Outcome::Superseded | Outcome::Reverted | Outcome::Other(_) => Look::Idle,
        };
        Self {
            look,
            text: view::spaced(&reason.to_string()),
        }
    }
}

/// The time until or since `at`, which the script keeps current.
#[derive(Template)]
#[template(path = "parts/clock.html", config = "src/web/askama.toml")]
pub struct Clock {
    at: Timestamp,
    is_countdown: bool,
    text: String,
}

impl askama::filters::HtmlSafe for Clock {}

impl Clock {
    fn until(at: Timestamp, now: Timestamp) -> Self {
        Self {
            at,
            is_countdown: true,
            text: view::until(at, now),
        }
    }

    fn since(at: Timestamp, now: Timestamp) -> Self {
        Self {
            at,
            is_countdown: false,
            text: view::brief(now.since(at)),
        }
    }
}

/// The dashboard cannot see the cluster.
#[derive(Template)]
#[template(path = "parts/outage.html", config = "src/web/askama.toml")]
pub struct Outage {
    since: Timestamp,
    cause: String,
}

impl askama::filters::HtmlSafe for Outage {}

impl Outage {
    fn of(feed: &Feed) -> Option<Self> {
        let (since, cause) = feed.lost.as_ref()?;
        Some(Self {
            since: *since,
            cause: sentence(cause),
        })
    }
}

/// One of Serin's messages, which put commands and fields in backticks, and give times in UTC.
#[derive(Template)]
#[template(path = "parts/prose.html", config = "src/web/askama.toml")]
pub struct Prose {
    pieces: Vec<Piece>,
}

enum Piece {
    Text(String),
    Code(String),
    /// The script shows it in the visitor's time zone.
    Time(String),
}

impl askama::filters::HtmlSafe for Prose {}

pub fn prose(text: impl ToString) -> Prose {
    #[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
    static MARKED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"`([^`]+)`|[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z").unwrap()
    });
    let (text, mut pieces, mut end) = (text.to_string(), Vec::new(), 0);
    for found in MARKED.captures_iter(&text) {
        let whole = found.get_match();
        pieces.push(Piece::Text(text[end..whole.start()].into()));
        pieces.push(match found.get(1) {
            Some(code) => Piece::Code(code.as_str().into()),
            None => Piece::Time(whole.as_str().into()),
        });
        end = whole.end();
    }
    pieces.push(Piece::Text(text[end..].into()));
    Prose { pieces }
}
