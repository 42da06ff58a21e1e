//! Server-sent events. Each `page` event holds the whole changing part of a page, as HTML.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::http::HeaderMap;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures::stream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use super::access::Visitor;
use super::fleet::Key;
use super::form::Query;
use super::pages::list::Filter;
use super::{Dashboard, Failure, pages};
use crate::time::Timestamp;

pub const MAX_OPEN_PAGES: usize = 1000;
/// Changes that come sooner than this after an event are sent together.
const GATHERING: Duration = Duration::from_millis(400);
/// A page also changes as time passes. The script takes a longer silence as a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(3);

enum Subject {
    List(Filter),
    Canary(Key),
}

pub async fn list(
    visitor: Visitor,
    headers: HeaderMap,
    Query(filter): Query<Filter>,
) -> Result<Response, Failure> {
    open(visitor.dashboard, headers, Subject::List(filter))
}

pub async fn canary(
    visitor: Visitor,
    headers: HeaderMap,
    Path(key): Path<Key>,
) -> Result<Response, Failure> {
    open(visitor.dashboard, headers, Subject::Canary(key))
}

fn open(
    dashboard: Arc<Dashboard>,
    headers: HeaderMap,
    subject: Subject,
) -> Result<Response, Failure> {
    let place = Arc::clone(&dashboard.open_pages).try_acquire_owned();
    let page = OpenPage {
        _place: place.map_err(|_| Failure::unavailable("Too many pages are open."))?,
        dashboard,
        headers,
        subject,
        sent: None,
    };
    let events = stream::unfold(page, async |mut page| {
        let event = page.next_event().await;
        Some((Ok::<_, Infallible>(event), page))
    });
    // Without this header nginx holds events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events)).into_response())
}

struct OpenPage {
    dashboard: Arc<Dashboard>,
    /// The visitor is looked up for each event, so that signing out or losing a role takes effect.
    headers: HeaderMap,
    subject: Subject,
    /// The last HTML, and the revision of the subject that it was made from.
    sent: Option<(String, Option<u64>)>,
    _place: OwnedSemaphorePermit,
}

impl OpenPage {
    async fn next_event(&mut self) -> Event {
        let key = match &self.subject {
            Subject::List(_) => None,
            Subject::Canary(key) => Some(key),
        };
        let fleet = &self.dashboard.fleet;
        if let Some((_, revision)) = &self.sent {
            sleep(GATHERING).await;
            let _ = timeout(HEARTBEAT, fleet.changed_since(key, *revision)).await;
        }
        let revision = fleet.revision(key);
        let rendered = self.render().await;
        let html = rendered.as_ref().map_or(String::new(), String::clone);
        let is_news = self.sent.as_ref().is_none_or(|(sent, _)| *sent != html);
        self.sent = Some((html, revision));
        let event = match rendered {
            Ok(html) if is_news => Event::default().event("page").data(html.replace('\r', "")),
            Ok(_) => Event::default().event("same").data("-"),
            Err(failure) => Event::default().event("failure").data(failure.message()),
        };
        // Countdowns go by this clock, since the visitor's may be wrong.
        event.id((Timestamp::now().as_micros() / 1000).to_string())
    }

    async fn render(&self) -> Result<String, Failure> {
        let visitor = Visitor::of(&self.dashboard, &self.headers, "/").await?;
        match &self.subject {
            Subject::List(filter) => pages::list::live_part(&visitor, filter).await,
            Subject::Canary(key) => pages::canary::live_part(&visitor, key).await,
        }
    }
}
