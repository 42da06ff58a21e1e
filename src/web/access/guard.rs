//! What every request must pass, and the headers that every response gets.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use tokio::time::timeout;

use super::Access;
use crate::web::Failure;

/// Until a response begins. It covers the upload of a form.
const REQUEST_LIMIT: Duration = Duration::from_secs(120);

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub async fn guard(State(dashboard): crate::web::State, request: Request, next: Next) -> Response {
    let can_sign_out = match &dashboard.access {
        Access::Shared(shared) => shared.has_session(request.headers()),
        Access::Local(_) => false,
    };
    let mut response = match admit(&dashboard.access, &request) {
        Some(answer) => answer,
        None => match timeout(REQUEST_LIMIT, next.run(request)).await {
            Ok(response) => response,
            Err(_) => Failure::unavailable(
                "The request took too long. Look at the Canary before you try again.",
            )
            .into_response(),
        },
    };
    if let Some(failure) = response.extensions_mut().remove::<Failure>() {
        response = (response.status(), Html(failure.page(can_sign_out))).into_response();
    }
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
}

/// The response to a request that goes no further.
fn admit(access: &Access, request: &Request) -> Option<Response> {
    if !request.method().is_safe() && is_cross_site(request.headers()) {
        let refusal =
            Failure::forbidden("This form was sent from another site, so nothing was done.");
        return Some(refusal.into_response());
    }
    match access {
        Access::Local(local) => local.admit(request),
        Access::Shared(_) => None,
    }
}

/// Browsers send `Sec-Fetch-Site` to HTTPS and loopback addresses, and `Origin` to all. A request
/// with neither does not come from a page, and has no cookie but its sender's own.
fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    headers.get(ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|text| text.split_once("://"));
        origin
            .zip(headers.get(HOST))
            .is_none_or(|((_, from), host)| host != from)
    })
}
