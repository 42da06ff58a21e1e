//! Reading and setting cookies. No script can read them, and no other site's form sends them.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::AppendHeaders;
use cookie::time::Duration;
use cookie::{Cookie, CookieBuilder, SameSite};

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
    AppendHeaders([(SET_COOKIE, build(name, value, is_https).to_string())])
}

/// For a sign-in, which may be abandoned. The browser sends it only to `path`.
pub fn set_briefly(name: &str, value: &str, path: &str, is_https: bool) -> SetCookie {
    let cookie = build(name, value, is_https)
        .path(path)
        .max_age(Duration::minutes(15));
    AppendHeaders([(SET_COOKIE, cookie.to_string())])
}

fn build<'a>(name: &'a str, value: &'a str, is_https: bool) -> CookieBuilder<'a> {
    let cookie = Cookie::build((name, value)).path("/").http_only(true);
    cookie.same_site(SameSite::Lax).secure(is_https)
}

pub fn remove(name: &str, path: &str) -> SetCookie {
    AppendHeaders([(
        SET_COOKIE,
        Cookie::build(name).path(path).removal().to_string(),
    )])
}
