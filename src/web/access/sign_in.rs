//! The pages and redirects of signing in and out.

use askama::Template;
use axum::extract::State;
use axum::http::header::ORIGIN;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::oidc::{CALLBACK_PATH, Grant, Pending};
use super::shared::SESSION_COOKIE;
use super::{Access, Oidc, Shared, cookies};
use crate::remote;
use crate::text::excerpt;
use crate::web::failure::sentence;
use crate::web::form::{Form, Query};
use crate::web::pages::Frame;
use crate::web::{self, Dashboard, Failure};

const MAX_PATH_BYTES: usize = 1000;

#[derive(Template)]
#[template(path = "sign-in.html", config = "src/web/askama.toml")]
struct Page<'a> {
    frame: Frame,
    next: &'a str,
    has_oidc: bool,
    allows_anonymous: bool,
    problem: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    next: String,
    token: String,
    /// The visitor was sending a command when they turned out to be signed out.
    unsent: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    code: Option<String>,
    state: String,
    error: String,
    error_description: String,
}

/// `path` if it stays on this site, and otherwise the list.
pub fn own_path(path: &str) -> &str {
    let is_own = path.len() <= MAX_PATH_BYTES
        && path.starts_with('/')
        && !path.starts_with("//")
        && path.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    if is_own { path } else { "/" }
}

fn shared(dashboard: &Dashboard) -> Result<&Shared, Failure> {
    match &dashboard.access {
        Access::Shared(shared) => Ok(shared),
        Access::Local(_) => Err(Failure::not_found(
            "This dashboard has no sign-in, because it uses your kubeconfig. If those credentials have expired, renew them and start it again.",
        )),
    }
}

fn oidc(shared: &Shared) -> Result<&Oidc, Failure> {
    shared.oidc.as_ref().ok_or_else(Failure::no_such_page)
}

fn form(dashboard: &Dashboard, next: &str, problem: Option<String>) -> Result<Response, Failure> {
    let shared = shared(dashboard)?;
    let status = problem
        .as_ref()
        .map_or(StatusCode::OK, |_| StatusCode::FORBIDDEN);
    let page = Page {
        frame: Frame {
            cluster: dashboard.cluster_name.clone(),
            ..Frame::bare("Sign in")
        },
        next: own_path(next),
        has_oidc: shared.oidc.is_some(),
        allows_anonymous: shared.allows_anonymous,
        problem,
    };
    Ok((status, Html(page.render()?)).into_response())
}

pub async fn page(
    State(dashboard): web::State,
    Query(fields): Query<Fields>,
) -> Result<Response, Failure> {
    let problem = "Your session had ended, so your command was not sent. Sign in, look again, and then send it.";
    form(
        &dashboard,
        &fields.next,
        fields.unsent.then(|| problem.into()),
    )
}

pub async fn with_token(
    State(dashboard): web::State,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Result<Response, Failure> {
    // A token that was copied from a terminal may have line breaks, and no token has spaces.
    let token = fields
        .token
        .trim()
        .trim_start_matches("Bearer ")
        .split_whitespace();
    let token: String = token.collect();
    if let Some(odd) = token.chars().find(|c| !c.is_ascii_graphic()) {
        let problem = format!(
            "The token has the character U+{:04X}, which may be invisible, and which no token has. Copy it again from where it was made.",
            u32::from(odd)
        );
        return form(&dashboard, &fields.next, Some(problem));
    }
    let grant = Grant {
        token,
        renewal: None,
    };
    let session = shared(&dashboard)?.sign_in(grant, &headers).await;
    let problem = match session {
        Ok(session) => {
            let is_https = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
            let cookie = cookies::set(SESSION_COOKIE, &session, is_https);
            return Ok((cookie, Redirect::to(own_path(&fields.next))).into_response());
        }
        Err(remote::Error::Unauthorized) => {
            "The cluster does not accept this token. It may have expired, or be for another cluster.".into()
        }
        Err(error) => sentence(&error),
    };
    form(&dashboard, &fields.next, Some(problem))
}

pub async fn sign_out(
    State(dashboard): web::State,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    shared(&dashboard)?.sign_out(&headers);
    Ok((
        cookies::remove(SESSION_COOKIE, "/"),
        Redirect::to("/-/sign-in"),
    )
        .into_response())
}

pub async fn to_provider(
    State(dashboard): web::State,
    Query(fields): Query<Fields>,
) -> Result<Response, Failure> {
    let oidc = oidc(shared(&dashboard)?)?;
    match oidc.begin(own_path(&fields.next)).await {
        Ok((url, pending)) => {
            let name = Pending::cookie_name(&pending.state);
            let pending = serde_html_form::to_string(pending).unwrap_or_default();
            let cookie = cookies::set_briefly(&name, &pending, CALLBACK_PATH, oidc.is_https());
            Ok((cookie, Redirect::to(url.as_str())).into_response())
        }
        Err(error) => form(&dashboard, &fields.next, Some(explained(&error))),
    }
}

pub async fn from_provider(
    State(dashboard): web::State,
    headers: HeaderMap,
    Query(answer): Query<Callback>,
) -> Result<Response, Failure> {
    let shared = shared(&dashboard)?;
    let oidc = oidc(shared)?;
    let name = Pending::cookie_name(&answer.state);
    let pending = cookies::read(&headers, &name);
    let Some(pending) = pending.and_then(|text| serde_html_form::from_str::<Pending>(&text).ok())
    else {
        let problem = "This browser did not begin this sign-in, or began it over 15 minutes ago. Start again from here.";
        return form(&dashboard, "/", Some(problem.into()));
    };
    let session = async {
        let code = answer.code.ok_or_else(|| {
            let said = excerpt(
                &format!("{} {}", answer.error, answer.error_description),
                200,
            );
            format!("The provider refused the sign-in, and said: {said}")
        })?;
        let grant = oidc.finish(&pending, &answer.state, code).await;
        let grant = grant.map_err(|error| explained(&error))?;
        let session = shared.sign_in(grant, &headers).await;
        session.map_err(|error| match error {
            remote::Error::Unauthorized => "The provider signed you in, but the Kubernetes API server does not accept its token. An administrator must make the API server trust this issuer and client ID or, where it takes only access tokens, as on AKS, set dashboard.oidc.sendAccessToken.".into(),
            error => sentence(&error),
        })
    };
    let response = match session.await {
        Ok(session) => {
            let cookie = cookies::set(SESSION_COOKIE, &session, oidc.is_https());
            (cookie, Redirect::to(own_path(&pending.next))).into_response()
        }
        Err(problem) => form(&dashboard, &pending.next, Some(problem))?,
    };
    Ok((cookies::remove(&name, CALLBACK_PATH), response).into_response())
}

fn explained(error: &anyhow::Error) -> String {
    sentence(&excerpt(&format!("{error:#}"), 500))
}

#[cfg(test)]
mod tests {
    use super::own_path;

    #[test]
    fn a_sign_in_never_leads_to_another_site() {
        for path in [
            "//other.example",
            "/\\other.example",
            "https://other.example",
            "/\t/other.example",
            "",
        ] {
            assert_eq!(own_path(path), "/", "{path:?}");
        }
        assert_eq!(own_path("/prod/shop?a=b"), "/prod/shop?a=b");
    }
}
