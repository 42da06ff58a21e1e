//! Access on one person's machine. Its other users reach the port too, so everything needs the token.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

use super::sign_in::own_path;
use super::{cookies, is_same_secret, new_secret};
use crate::web::Agent;

pub struct Local {
    pub(super) agent: Arc<Agent>,
    port: u16,
    token: String,
}

impl Local {
    pub fn new(agent: Agent, port: u16) -> Self {
        Self {
            agent: agent.into(),
            port,
            token: new_secret(),
        }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    pub fn url_with_token(&self) -> String {
        format!("{}?token={}", self.url(), self.token)
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        cookies::read(headers, &self.cookie_name())
            .is_some_and(|sent| is_same_secret(&sent, &self.token))
    }

    /// Refuses other host names, which a web page could point at this machine. Moves a token from
    /// the URL into a cookie, so that it is not copied along with a link.
    pub(super) fn admit(&self, request: &Request) -> Option<Response> {
        let host = request
            .headers()
            .get(HOST)
            .and_then(|host| Authority::try_from(host.as_bytes()).ok());
        if !host.is_some_and(|host| matches!(host.host(), "127.0.0.1" | "localhost" | "[::1]")) {
            let message = format!(
                "This dashboard answers only as {}. To serve it under another name, start it with --sign-in.",
                self.url()
            );
            return Some(refusal(message));
        }
        let query = request.uri().query().unwrap_or_default();
        let pairs = url::form_urlencoded::parse(query.as_bytes());
        let (tokens, rest): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name == "token");
        match tokens.first() {
            Some((_, token)) if is_same_secret(token, &self.token) => {
                let cookie = cookies::set(&self.cookie_name(), token, false);
                let rest = serde_html_form::to_string(rest).unwrap_or_default();
                let address = format!("{}?{rest}", request.uri().path());
                Some(
                    (
                        cookie,
                        Redirect::to(own_path(address.trim_end_matches('?'))),
                    )
                        .into_response(),
                )
            }
            Some(_) => Some(refusal(
                "The token in this address is not that of the running dashboard. Open the address that `serin dashboard` printed when it started.",
            )),
            None if self.has_token(request.headers()) => None,
            None => Some(refusal(
                "To see this dashboard, open the address with the token that `serin dashboard` printed when it started.",
            )),
        }
    }

    /// Browsers share cookies between ports, and each cluster's dashboard has a token of its own.
    fn cookie_name(&self) -> String {
        format!("serin-token-{}", self.port)
    }
}

/// Plain text, because a page's styles need the token too.
fn refusal(message: impl Into<String>) -> Response {
    (StatusCode::FORBIDDEN, message.into()).into_response()
}
