//! One command to one Canary.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::response::{Html, Redirect};
use serde::Deserialize;

use super::{MAX_REASON_BYTES, Shown, button, reason};
use crate::api::{Command, Verb};
use crate::plan::parse_duration;
use crate::view::stored::StoredCanary;
use crate::view::{self, changes};
use crate::web::Failure;
use crate::web::access::Visitor;
use crate::web::fleet::Key;
use crate::web::form::{Form, Query};
use crate::web::pages::Frame;

#[derive(Template)]
#[template(path = "confirm.html", config = "src/web/askama.toml")]
struct Confirmation {
    frame: Frame,
    canary: Arc<StoredCanary>,
    verb: Verb,
    shown: Shown,
    changes: Vec<String>,
    consequence: String,
    label: &'static str,
    look: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    reason: String,
    by: String,
}

pub async fn confirm(
    visitor: Visitor,
    Path((namespace, name, verb)): Path<(String, String, Verb)>,
    Query(shown): Query<Shown>,
) -> Result<Html<String>, Failure> {
    let canary = visitor.canary(&Key { namespace, name }).await?;
    visitor.actor_on(&canary).await?;
    shown.require_current(verb, &canary)?;
    let (label, look) = button(verb);
    let rollout = canary.status.rollout.as_ref();
    let page = Confirmation {
        frame: Frame::new(&visitor, format!("{label}: {}", canary.title())),
        changes: rollout.map_or(Vec::new(), |rollout| {
            changes::describe(&rollout.images, &rollout.changes)
        }),
        consequence: view::consequence(verb, &canary),
        shown: Shown::of(&canary),
        canary,
        verb,
        label,
        look,
    };
    Ok(Html(page.render()?))
}

pub async fn send(
    visitor: Visitor,
    Path((namespace, name, verb)): Path<(String, String, Verb)>,
    Query(shown): Query<Shown>,
    Form(fields): Form<Fields>,
) -> Result<Redirect, Failure> {
    let canary = visitor.canary(&Key { namespace, name }).await?;
    let mut command = Command::next(verb, &canary.status);
    command.reason = Some(reason(&fields.reason)?);
    if verb == Verb::Extend {
        let by = fields.by.trim();
        parse_duration(by)
            .map_err(|problem| Failure::bad_request(format!("Extend by: {problem}.")))?;
        command.by = Some(by.into());
    }
    let title = canary.title();
    let answer = super::send(&visitor, canary, &shown, command).await?;
    Ok(Redirect::to(&format!("/{title}?answer={}", answer.id)))
}
