//! Why a request gets no ordinary page, told in a page.

use askama::Template;
use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Serialize;

use super::pages::Frame;
use crate::remote;

#[derive(Clone, Debug)]
pub enum Failure {
    SignedOut(WayBack),
    Told(StatusCode, &'static str, String),
}

/// Where a visitor returns to after signing in.
#[derive(Clone, Debug, Default, Serialize)]
pub struct WayBack {
    pub next: String,
    /// They were sending a command.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsent: bool,
}

#[derive(Template)]
#[template(path = "failure.html", config = "src/web/askama.toml")]
struct Page<'a> {
    frame: Frame,
    message: &'a str,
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

    /// The guard calls this, since only it knows of every request whether it has a session to end.
    pub fn page(&self, can_sign_out: bool) -> String {
        let Self::Told(_, title, message) = self else {
            return String::new();
        };
        let frame = Frame {
            can_sign_out,
            ..Frame::bare(title)
        };
        Page { frame, message }.render().unwrap_or_default()
    }

    pub fn message(&self) -> &str {
        match self {
            Self::SignedOut(_) => "You are signed out.",
            Self::Told(.., message) => message,
        }
    }
}

impl From<remote::Error> for Failure {
    fn from(error: remote::Error) -> Self {
        let message = sentence(&error);
        match error {
            remote::Error::Unauthorized => Self::SignedOut(WayBack::default()),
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
            Self::SignedOut(back) => {
                let query = serde_html_form::to_string(back).unwrap_or_default();
                Redirect::to(&format!("/-/sign-in?{query}")).into_response()
            }
            Self::Told(status, ..) => (status, Extension(self)).into_response(),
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
