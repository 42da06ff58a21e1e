//! Signs a call, and checks a signature. `docs/webhooks.md` has the format.

use std::time::Duration;

use aws_lc_rs::hmac;
use reqwest::header::{HeaderMap, HeaderName};

use crate::messages::sensitive;
use crate::time::Timestamp;

const OF_THE_CALL: HeaderName = HeaderName::from_static("x-serin-signature");
const OF_THE_BODY: HeaderName = HeaderName::from_static("x-serin-signature-256");
/// How far a signature's time may be from the receiver's clock.
const TOLERANCE: Duration = Duration::from_mins(5);

pub(super) struct Signer(hmac::Key);

impl Signer {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    /// `path` has the query too.
    pub fn sign(&self, path: &str, body: &[u8], now: Timestamp) -> HeaderMap {
        let time = seconds(now);
        let header = |name, prefix: &str, text: &[u8]| {
            let code = hex::encode(hmac::sign(&self.0, text));
            Some((name, sensitive(prefix, code.as_bytes())?))
        };
        let prefix = format!("t={time},sha256=");
        let headers = [
            header(OF_THE_CALL, &prefix, &signed_text(time, path, body)),
            header(OF_THE_BODY, "sha256=", body),
        ];
        headers.into_iter().flatten().collect()
    }

    /// The signature of the body alone does not count, since it fits any path at any time.
    pub fn has_signed(&self, headers: &HeaderMap, path: &str, body: &[u8], now: Timestamp) -> bool {
        let given = || {
            let value = headers.get(OF_THE_CALL)?.to_str().ok()?;
            let (time, code) = value.strip_prefix("t=")?.split_once(",sha256=")?;
            Some((time.parse::<i64>().ok()?, hex::decode(code).ok()?))
        };
        given().is_some_and(|(time, code)| {
            time.abs_diff(seconds(now)) <= TOLERANCE.as_secs()
                && hmac::verify(&self.0, &signed_text(time, path, body), &code).is_ok()
        })
    }
}

/// A payload begins with a brace, so the signature of a body never fits this text.
fn signed_text(time: i64, path: &str, body: &[u8]) -> Vec<u8> {
    [format!("{time}\n{path}\n").as_bytes(), body].concat()
}

fn seconds(at: Timestamp) -> i64 {
    at.as_micros() / 1_000_000
}
