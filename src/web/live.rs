//! Server-sent events. Each `page` event holds the whole changing part of a page, as HTML.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::access::{Access, Visitor};
use super::fleet::Key;
use super::form::Query;
use super::pages::canary::Arrival;
use super::pages::list::Filter;
use super::{Dashboard, Failure, pages};
use crate::time::{Timestamp, human};

const MAX_PAGES: usize = 1000;
const MAX_PAGES_OF_USER: usize = 20;
const MAX_ANONYMOUS_PAGES: usize = 500;
/// Changes that come sooner than this after an event are sent together.
const GATHERING: Duration = Duration::from_millis(400);
/// A page also changes as time passes. The script takes a longer silence as a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// With a heartbeat, this stays below the silence at which the script blames the dashboard.
const RENDER_LIMIT: Duration = Duration::from_secs(5);

/// How many each user has. `None` counts those who have not signed in.
#[derive(Default)]
pub struct OpenPages(Mutex<HashMap<Option<String>, usize>>);

/// One of them.
struct Place(Arc<Dashboard>, Option<String>);

impl Place {
    fn take(visitor: &Visitor) -> Result<Self, Failure> {
        let (dashboard, user) = (&visitor.dashboard, visitor.user().map(String::from));
        let most = match (&dashboard.access, &user) {
            (Access::Local(_), _) => MAX_PAGES,
            (_, Some(_)) => MAX_PAGES_OF_USER,
            (_, None) => MAX_ANONYMOUS_PAGES,
        };
        let mut open = dashboard.open_pages.0.lock();
        if open.get(&user) >= Some(&most) || open.values().sum::<usize>() >= MAX_PAGES {
            return Err(Failure::forbidden(
                "Too many pages are open to keep this one current. Close some.",
            ));
        }
        *open.entry(user.clone()).or_default() += 1;
        Ok(Self(Arc::clone(dashboard), user))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.open_pages.0.lock().retain(|user, count| {
            *count -= usize::from(*user == self.1);
            *count > 0
        });
    }
}

enum Subject {
    List(Filter),
    Canary(Key, Arrival),
}

pub async fn list(
    State(dashboard): super::State,
    headers: HeaderMap,
    Query(filter): Query<Filter>,
) -> Response {
    open(dashboard, headers, Subject::List(filter))
}

pub async fn canary(
    State(dashboard): super::State,
    headers: HeaderMap,
    Path(key): Path<Key>,
    Query(arrival): Query<Arrival>,
) -> Response {
    open(dashboard, headers, Subject::Canary(key, arrival))
}

/// Whoever may not see the page is told so in the one event that they get.
fn open(dashboard: Arc<Dashboard>, headers: HeaderMap, subject: Subject) -> Response {
    let page = OpenPage {
        dashboard,
        headers,
        subject,
        sent: None,
        place: None,
    };
    let events = stream::unfold(Some(page), async |page| {
        let mut page = page?;
        let (event, goes_on) = page.next_event().await;
        // Countdowns go by this clock, since the visitor's may be wrong.
        let event = event.id((Timestamp::now().as_micros() / 1000).to_string());
        Some((Ok::<_, Infallible>(event), goes_on.then_some(page)))
    });
    // Without this header nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], Sse::new(events)).into_response()
}

struct OpenPage {
    dashboard: Arc<Dashboard>,
    /// The visitor is looked up for each event, so that signing out or losing a role takes effect.
    headers: HeaderMap,
    subject: Subject,
    /// The last HTML, and the revision of the subject that it was made from.
    sent: Option<(String, Option<u64>)>,
    place: Option<Place>,
}

impl OpenPage {
    /// With whether another follows.
    async fn next_event(&mut self) -> (Event, bool) {
        let key = match &self.subject {
            Subject::List(_) => None,
            Subject::Canary(key, _) => Some(key),
        };
        let fleet = &self.dashboard.fleet;
        if let Some((_, revision)) = &self.sent {
            sleep(GATHERING).await;
            let _ = timeout(HEARTBEAT, fleet.changed_since(key, *revision)).await;
        }
        let revision = fleet.revision(key);
        let rendered = timeout(RENDER_LIMIT, self.render())
            .await
            .unwrap_or_else(|_| {
                Err(Failure::unavailable(format!(
                    "The cluster has not answered the dashboard in {}.",
                    human(RENDER_LIMIT)
                )))
            });
        let html = rendered.as_ref().map_or(String::new(), String::clone);
        let is_news = self.sent.as_ref().is_none_or(|(sent, _)| *sent != html);
        self.sent = Some((html, revision));
        let event = |name, data: &str| Event::default().event(name).data(data.replace('\r', ""));
        match rendered {
            Ok(html) if is_news => (event("page", &html), true),
            Ok(_) => (event("same", "-"), true),
            Err(failure @ Failure::SignedOut(_)) => (event("signed-out", failure.message()), false),
            Err(Failure::Told(StatusCode::FORBIDDEN, _, why)) => (event("ended", &why), false),
            Err(failure) => (
                event(
                    if self.place.is_some() {
                        "failure"
                    } else {
                        "ended"
                    },
                    failure.message(),
                ),
                self.place.is_some(),
            ),
        }
    }

    async fn render(&mut self) -> Result<String, Failure> {
        let visitor = Visitor::of(&self.dashboard, &self.headers, Default::default()).await?;
        if self.place.is_none() {
            self.place = Some(Place::take(&visitor)?);
        }
        match &self.subject {
            Subject::List(filter) => pages::list::live_part(&visitor, filter).await,
            Subject::Canary(key, arrival) => pages::canary::live_part(&visitor, key, arrival).await,
        }
    }
}
