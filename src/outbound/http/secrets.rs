//! Keeps a request's credentials out of what is quoted from its answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Request;

/// Hiding every "/" or "a" would garble the text and protect nothing.
const SHORTEST_SECRET: usize = 4;
/// A part of a path or query that is this long may be a token.
const SHORTEST_TOKEN: usize = 16;

/// What of a request may be a credential. Error pages often echo the request.
#[derive(Clone, Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(request: &Request, url_is_secret: bool) -> Self {
        let values = request.headers().values().filter(|v| v.is_sensitive());
        let mut secrets = Vec::new();
        for value in values.filter_map(|value| value.to_str().ok()) {
            let last_word = value.split(' ').next_back().unwrap_or(value);
            secrets.push(last_word.to_owned());
            secrets.extend(value.strip_prefix("Basic ").and_then(password));
        }
        if url_is_secret {
            let url = request.url();
            let whole = [url.query().unwrap_or_default(), url.path()];
            let parts = whole.iter().flat_map(|text| text.split(['/', '&', '=']));
            let tokens = parts.filter(|part| part.len() >= SHORTEST_TOKEN);
            secrets.extend(whole.into_iter().chain(tokens).map(String::from));
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Self(secrets)
    }

    pub fn hide(&self, said: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "***");
        self.0.iter().fold(said.to_owned(), hide)
    }
}

fn password(basic: &str) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(basic).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}
