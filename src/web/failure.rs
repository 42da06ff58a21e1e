//! Why a request gets no ordinary page, told in a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::pages::Frame;
use crate::remote;

#[derive(Debug)]
pub enum Failure {
    /// With the path to come back to after signing in.
    SignedOut(String),
    Told(StatusCode, &'static str, String),
}

#[derive(Template)]
#[template(path = "failure.html", config = "src/web/askama.toml")]
struct Page {
    frame: Frame,
    message: String,
}

impl Failure {
    pub fn no_such_page() -> Self {
        Self::not_found("There is no page at this address.")
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::Told(StatusCode::NOT_FOUND, "Not found", message.into())
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::Told(StatusCode::FORBIDDEN, "Not allowed", message.into())
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::Told(
            StatusCode::BAD_REQUEST,
            "That cannot be done",
            message.into(),
        )
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::Told(
            StatusCode::SERVICE_UNAVAILABLE,
            "Not available",
            message.into(),
        )
    }

    pub fn not_done(message: impl Into<String>) -> Self {
        Self::Told(
            StatusCode::CONFLICT,
            "The command was not carried out",
            message.into(),
        )
    }

    pub fn message(&self) -> &str {
        match self {
            Self::SignedOut(_) => "You are signed out. Reload the page to sign in again.",
            Self::Told(.., message) => message,
        }
    }
}

impl From<remote::Error> for Failure {
    fn from(error: remote::Error) -> Self {
        let message = sentence(&error);
        match error {
            remote::Error::Unauthorized => Self::SignedOut("/".into()),
            remote::Error::Forbidden(_) => Self::forbidden(message),
            remote::Error::NotFound { .. } => Self::not_found(message),
            _ => Self::unavailable(message),
        }
    }
}

impl From<askama::Error> for Failure {
    fn from(error: askama::Error) -> Self {
        Self::Told(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The page cannot be shown",
            sentence(&error),
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::SignedOut(next) => {
                let next: String = url::form_urlencoded::byte_serialize(next.as_bytes()).collect();
                Redirect::to(&format!("/-/sign-in?next={next}")).into_response()
            }
            Self::Told(status, title, message) => {
                let frame = Frame::bare(title);
                let page = Page { frame, message };
                (status, Html(page.render().unwrap_or_default())).into_response()
            }
        }
    }
}

/// Errors are written as clauses for a terminal, and a page shows whole sentences.
pub fn sentence(clause: &impl ToString) -> String {
    let mut text = clause.to_string();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("{}.", text.trim_end_matches('.'))
}
