//! Reading and setting cookies. No script can read them, and no other site's form sends them.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite};

pub type SetCookie = AppendHeaders<[(axum::http::HeaderName, String); 1]>;

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(COOKIE).into_iter();
    // Other programs' cookies share the line, and may hold any bytes.
    let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    let found = cookies.find(|cookie| cookie.name() == name);
    found.map(|cookie| cookie.value().into())
}

/// It is `Lax` and not `Strict`, so that a link in an alert opens the page signed in.
pub fn set(name: &str, value: &str, is_https: bool) -> SetCookie {
    let cookie = Cookie::build((name, value)).path("/").http_only(true);
    let cookie = cookie.same_site(SameSite::Lax).secure(is_https);
    AppendHeaders([(SET_COOKIE, cookie.to_string())])
}

pub fn remove(name: &str) -> SetCookie {
    AppendHeaders([(
        SET_COOKIE,
        Cookie::build(name).path("/").removal().to_string(),
    )])
}
