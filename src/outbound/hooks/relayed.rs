//! The mark on a request whose body a user wrote, as that of a tester's task or of a query.
//!
//! Such a request could name another team's Canary, and it comes from a pod that the tester admits.
//! No list of the tester's addresses would be complete, so the tester refuses the mark instead.

use reqwest::Request;
use reqwest::header::{
    CONNECTION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING,
};

const RELAYED: HeaderName = HeaderName::from_static("x-serin-relayed");

/// Call it after the user's own headers are set.
pub fn mark(request: &mut Request) {
    let has_body = request.body().is_some();
    let headers = request.headers_mut();
    // A proxy drops the headers that this one names.
    let is_plain = |value: &HeaderValue| {
        let is = |word: &str| value.as_bytes().eq_ignore_ascii_case(word.as_bytes());
        is("close") || is("keep-alive")
    };
    if !headers.get_all(CONNECTION).iter().all(is_plain) {
        headers.remove(CONNECTION);
    }
    // With a false length, a body could pass for a second request that has no mark.
    if has_body {
        headers.remove(CONTENT_LENGTH);
        headers.remove(TRANSFER_ENCODING);
    }
    headers.insert(RELAYED, HeaderValue::from_static("true"));
}

pub fn is_marked(headers: &HeaderMap) -> bool {
    headers.contains_key(RELAYED)
}
