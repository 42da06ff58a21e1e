//! The style sheet, script and icon, which are part of the program.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;

use super::Failure;
use crate::digest;

/// The name, media type and content of each.
const FILES: [(&str, &str, &str); 3] = [
    (
        "serin.css",
        "text/css; charset=utf-8",
        include_str!("assets/serin.css"),
    ),
    (
        "serin.js",
        "text/javascript; charset=utf-8",
        include_str!("assets/serin.js"),
    ),
    (
        "serin.svg",
        "image/svg+xml",
        include_str!("assets/serin.svg"),
    ),
];

/// Pages put this in each file's URL, so that a browser may keep the file for good.
pub static VERSION: LazyLock<String> =
    LazyLock::new(|| digest::of_bytes(FILES.map(|(.., content)| content).concat().as_bytes()));

pub async fn file(Path(wanted): Path<String>) -> Result<impl IntoResponse, Failure> {
    let found = FILES.into_iter().find(|(name, ..)| *name == wanted);
    let (_, media_type, content) = found.ok_or_else(Failure::no_such_page)?;
    let headers = [
        (CONTENT_TYPE, media_type),
        (CACHE_CONTROL, "max-age=31536000, immutable"),
    ];
    Ok((headers, content))
}
