//! What browsers send in query strings and forms, as types.

use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::Failure;
use crate::text::excerpt;

/// A command to the most Canaries, with the longest names, is the largest form.
const MAX_FORM_BYTES: usize = 1 << 20;

pub struct Query<T>(pub T);

pub struct Form<T>(pub T);

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_html_form::from_bytes(bytes).map_err(|error| {
        let error = excerpt(&error.to_string(), 200);
        Failure::bad_request(format!(
            "The address or form is not one that this dashboard made ({error}). Start again from the list."
        ))
    })
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        decode(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Form<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let body = to_bytes(request.into_body(), MAX_FORM_BYTES).await;
        let body =
            body.map_err(|_| Failure::bad_request("The form is too large, or was cut off."))?;
        decode(&body).map(Self)
    }
}
