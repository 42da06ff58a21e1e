//! A Secret's values, and the headers that are made from them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;

/// A Secret's key `header.NAME` is sent as that header.
pub const HEADER_PREFIX: &str = "header.";

/// The values of a Secret, by key.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// A value that no redirect carries to another server. One stored from a file often ends in a line
/// break. `None` if it has a control character.
pub fn sensitive(scheme: &str, secret: &[u8]) -> Option<HeaderValue> {
    let bytes = [scheme.as_bytes(), secret.trim_ascii()].concat();
    let mut value = HeaderValue::from_bytes(&bytes).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub fn basic(username: &[u8], password: &[u8]) -> Option<HeaderValue> {
    let line = |text: &[u8]| text.strip_suffix(b"\n").unwrap_or(text).to_vec();
    let pair = BASE64_STANDARD.encode([line(username), b":".into(), line(password)].concat());
    sensitive("Basic ", pair.as_bytes())
}
