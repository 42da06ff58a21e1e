//! How a server's words get into a call's result.
//!
//! Replies are read without I/O, but cleaning their words needs the cluster's Secrets. So for the
//! controller a result has only a mark for each quote, until [`Heard`] puts the clean words there.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::Request;

use crate::text::excerpt;
use crate::workload::redaction::{Quote, SecretValues, Untrusted};

const MAX_QUOTE_BYTES: usize = 300;
/// Hiding every "/" or "a" would garble the text and protect nothing.
const SHORTEST_CREDENTIAL: usize = 4;
/// A part of a path or query that is this long may be a token.
const SHORTEST_TOKEN: usize = 16;

/// What the servers said during one call.
#[derive(Clone, Default)]
pub(crate) struct Heard(Arc<Mutex<Vec<Untrusted>>>);

impl Heard {
    /// Replaces the marks in `text`. `clean` is called only for those that it has.
    pub async fn fill<F: Future<Output = Quote>>(
        &self,
        text: &mut String,
        clean: impl Fn(Untrusted) -> F,
    ) {
        let heard = self.0.lock().clone();
        for (number, said) in heard.into_iter().enumerate() {
            if text.contains(&mark(number)) {
                let quote = shown(&clean(said).await);
                *text = text.replace(&mark(number), &quote);
            }
        }
    }
}

fn mark(number: usize) -> String {
    format!("[reply {number} is not quoted]")
}

fn shown(quote: &Quote) -> String {
    excerpt(quote.as_str(), MAX_QUOTE_BYTES)
}

#[derive(Clone, Default)]
pub(super) struct Quoting {
    /// What of the request may be a credential. Error pages often echo the request.
    credentials: Vec<String>,
    /// `None` for a caller that has no Secrets to search.
    heard: Option<Heard>,
}

impl Quoting {
    pub fn through(heard: Heard) -> Self {
        Self {
            credentials: Vec::new(),
            heard: Some(heard),
        }
    }

    pub fn of_reply_to(&self, request: &Request, url_is_secret: bool) -> Self {
        let values = request.headers().values().filter(|v| v.is_sensitive());
        let mut credentials = Vec::new();
        for value in values.filter_map(|value| value.to_str().ok()) {
            let last_word = value.split(' ').next_back().unwrap_or(value);
            credentials.push(last_word.to_owned());
            credentials.extend(value.strip_prefix("Basic ").and_then(password));
        }
        if url_is_secret {
            let url = request.url();
            let whole = [url.query().unwrap_or_default(), url.path()];
            let parts = whole.iter().flat_map(|text| text.split(['/', '&', '=']));
            let tokens = parts.filter(|part| part.len() >= SHORTEST_TOKEN);
            credentials.extend(whole.into_iter().chain(tokens).map(String::from));
        }
        credentials.retain(|credential| credential.len() >= SHORTEST_CREDENTIAL);
        Self {
            credentials,
            heard: self.heard.clone(),
        }
    }

    pub fn quote(&self, said: &str) -> String {
        if excerpt(said, MAX_QUOTE_BYTES).is_empty() {
            return String::new();
        }
        let (said, credentials) = (Untrusted::new(said), SecretValues::of(&self.credentials));
        let Some(Heard(heard)) = &self.heard else {
            return shown(&said.cleaned(&credentials));
        };
        let said = said.without(&credentials);
        let mut heard = heard.lock();
        heard.push(said);
        mark(heard.len() - 1)
    }
}

fn password(basic: &str) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(basic).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}
