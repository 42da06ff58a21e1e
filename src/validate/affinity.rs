//! `analysis.sessionAffinity`. Its texts go into a `Set-Cookie` header, and must add nothing to it.

use super::values::{is_token, within};
use crate::api::{SessionAffinity, non_empty};
use crate::plan::{Affinity, SpecError};
use crate::router::{Feature, Router};
use crate::text::quoted;

const FIELD: &str = "spec.analysis.sessionAffinity";
const DEFAULT_MAX_AGE_SECONDS: i64 = 86_400;
const LONGEST_TEXT: usize = 1024;

pub fn planned(
    spec: Option<&SessionAffinity>,
    router: &Router,
) -> Result<Option<Affinity>, SpecError> {
    let has_name = |spec: &&SessionAffinity| {
        !spec.cookie_name.is_empty() || non_empty(&spec.primary_cookie_name).is_some()
    };
    let Some(spec) = spec.filter(has_name) else {
        return Ok(None);
    };
    router.require(Feature::Affinity, FIELD, "remove it")?;
    let canary_name = name("cookieName", &spec.cookie_name)?;
    let primary_name = non_empty(&spec.primary_cookie_name)
        .map(|text| name("primaryCookieName", text))
        .transpose()?;
    if primary_name.as_ref() == Some(&canary_name) {
        let field = format!("{FIELD}.primaryCookieName");
        return Err(SpecError::new(
            field,
            "equals cookieName; choose another name",
        ));
    }
    let max_age = spec.max_age.filter(|seconds| *seconds != 0);
    let max_age = max_age.unwrap_or(DEFAULT_MAX_AGE_SECONDS);
    Ok(Some(Affinity {
        is_primary_named: primary_name.is_some(),
        primary_name: primary_name.unwrap_or(format!("{canary_name}-primary")),
        canary_name,
        max_age: within(&format!("{FIELD}.maxAge"), max_age, 1..=u32::MAX)?,
        attributes: attributes(spec)?,
    }))
}

fn name(field: &str, text: &str) -> Result<String, SpecError> {
    if is_token(text) {
        return Ok(text.into());
    }
    let remedy = "use letters, digits, hyphens and underscores";
    let problem = format!("{} is not a cookie's name; {remedy}", quoted(text));
    Err(SpecError::new(format!("{FIELD}.{field}"), problem))
}

fn attributes(spec: &SessionAffinity) -> Result<String, SpecError> {
    let flag = |is_set: bool, name: &str| is_set.then(|| name.to_owned());
    let attributes = [
        value("domain", &spec.domain)?.map(|domain| format!("Domain={domain}")),
        flag(spec.http_only, "HttpOnly"),
        flag(spec.partitioned, "Partitioned"),
        value("path", &spec.path)?.map(|path| format!("Path={path}")),
        spec.same_site.map(|rule| format!("SameSite={rule:?}")),
        flag(spec.secure, "Secure"),
    ];
    let attributes = attributes.into_iter().flatten();
    Ok(attributes.map(|text| format!("; {text}")).collect())
}

fn value<'a>(field: &str, text: &'a Option<String>) -> Result<Option<&'a str>, SpecError> {
    let is_plain = |c: char| c.is_ascii_graphic() && c != ';';
    match non_empty(text) {
        Some(text) if text.len() > LONGEST_TEXT || !text.chars().all(is_plain) => {
            let remedy =
                format!("use up to {LONGEST_TEXT} ASCII characters, no space or semicolon");
            let problem = format!("cannot be part of a cookie; {remedy}");
            Err(SpecError::new(format!("{FIELD}.{field}"), problem))
        }
        plain => Ok(plain),
    }
}
