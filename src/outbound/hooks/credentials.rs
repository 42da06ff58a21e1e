//! What a hook's Secret adds to a call.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};

use super::signature::Signer;
use crate::messages::{HEADER_PREFIX, SecretData, sensitive};
use crate::time::Timestamp;

const TOKEN_KEY: &str = "token";
const SIGNING_KEY: &str = "signingKey";

const MAX_HEADERS: usize = 64;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct Credentials {
    headers: HeaderMap,
    signer: Option<Signer>,
}

impl Credentials {
    /// The error completes "Secret NAME", and has the remedy.
    pub fn from_secret(secret: &SecretData) -> Result<Self, String> {
        let mut credentials = Self::default();
        for (key, value) in secret {
            let (name, scheme) = match key.strip_prefix(HEADER_PREFIX) {
                Some(name) => (HeaderName::try_from(name).ok(), ""),
                None if key == TOKEN_KEY => (Some(AUTHORIZATION), "Bearer "),
                None => continue,
            };
            let header = name.zip(sensitive(scheme, value));
            let (name, value) = header.ok_or(format!(
                "has a key {key} that is no header, or a control character in its value; correct it"
            ))?;
            credentials.headers.insert(name, value);
            if credentials.headers.len() > MAX_HEADERS {
                return Err(format!("has too many headers; keep at most {MAX_HEADERS}"));
            }
        }
        let key = secret.get(SIGNING_KEY).map(|key| key.trim_ascii());
        credentials.signer = key.map(Signer::new);
        if key.is_some_and(<[u8]>::is_empty) {
            return Err(format!("has an empty {SIGNING_KEY}; fill it in"));
        }
        if credentials.headers.is_empty() && key.is_none() {
            return Err(format!(
                "has no credentials; add the key {TOKEN_KEY}, {SIGNING_KEY} or {HEADER_PREFIX}NAME"
            ));
        }
        Ok(credentials)
    }

    /// Whether a call was made with these credentials. `path` has the query too.
    pub(crate) fn accept(
        &self,
        headers: &HeaderMap,
        path: &str,
        body: &[u8],
        now: Timestamp,
    ) -> bool {
        let has_headers = self.headers.iter().all(|(name, expected)| {
            headers.get(name).is_some_and(|given| {
                verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
            })
        });
        let signer = self.signer.as_ref();
        has_headers && signer.is_none_or(|it| it.has_signed(headers, path, body, now))
    }

    pub(super) fn headers_for(&self, path: &str, body: &[u8], now: Timestamp) -> HeaderMap {
        let mut headers = self.headers.clone();
        if let Some(signer) = &self.signer {
            headers.extend(signer.sign(path, body, now));
        }
        headers
    }
}
