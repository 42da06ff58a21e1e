//! The page that answers a form is kept, and the browser is redirected to it. So a reload shows it
//! again, and sends nothing.

use std::num::NonZeroUsize;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use lru::LruCache;
use parking_lot::Mutex;

use super::Failure;
use super::access::{Visitor, new_secret};

const MAX_PAGES: NonZeroUsize = NonZeroUsize::new(500).unwrap();
/// Of all pages together, since one may quote a whole form.
const MAX_BYTES: usize = 16 << 20;

/// By the user and a random id.
pub struct Results(Mutex<LruCache<(String, String), (StatusCode, String)>>);

impl Default for Results {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_PAGES)))
    }
}

pub fn keep(visitor: &Visitor, status: StatusCode, html: String) -> Redirect {
    let id = new_secret();
    let redirect = Redirect::to(&format!("/-/results/{id}"));
    let key = (visitor.user().unwrap_or_default().into(), id);
    let mut pages = visitor.dashboard.results.0.lock();
    pages.put(key, (status, html));
    while pages.iter().map(|(_, (_, html))| html.len()).sum::<usize>() > MAX_BYTES {
        pages.pop_lru();
    }
    redirect
}

pub async fn page(
    visitor: Visitor,
    Path(id): Path<String>,
) -> Result<(StatusCode, Html<String>), Failure> {
    let key = (visitor.user().unwrap_or_default().into(), id);
    let kept = visitor.dashboard.results.0.lock().get(&key).cloned();
    let (status, html) = kept.ok_or_else(|| {
        Failure::not_found(
            "This answer is no longer kept. Each Canary's page lists the commands that it got.",
        )
    })?;
    Ok((status, Html(html)))
}
