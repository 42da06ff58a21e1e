//! One command to one Canary.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use serde::Deserialize;

use super::{Shown, button, reason};
use crate::api::{Command, Verb};
use crate::plan::parse_duration;
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, changes};
use crate::web::access::Visitor;
use crate::web::fleet::Key;
use crate::web::form::{Form, Query};
use crate::web::pages::Frame;
use crate::web::{Failure, results};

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
    typed: Fields,
    /// A heading, and why the visitor is asked again.
    problem: Option<(&'static str, String)>,
    /// False once the command no longer applies.
    is_offered: bool,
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
    let typed = Fields {
        by: "30m".into(),
        ..Fields::default()
    };
    let problem = shown
        .command(verb, &canary)
        .err()
        .map(|why| ("Your page was out of date.", why));
    Ok(Html(
        Confirmation::new(&visitor, canary, verb, typed, problem).render()?,
    ))
}

pub async fn send(
    visitor: Visitor,
    Path((namespace, name, verb)): Path<(String, String, Verb)>,
    Query(shown): Query<Shown>,
    Form(typed): Form<Fields>,
) -> Result<Redirect, Failure> {
    let key = Key { namespace, name };
    let canary = visitor.canary(&key).await?;
    visitor.actor_on(&canary).await?;
    let problem = match typed.fill(verb, shown.command(verb, &canary)) {
        Ok(command) => match super::send(&visitor, Arc::clone(&canary), command).await {
            Ok(answer) => {
                return Ok(Redirect::to(&format!(
                    "/{}?answer={}",
                    canary.title(),
                    answer.id
                )));
            }
            Err(why) => ("The command was not carried out.", why),
        },
        Err(why) => ("Nothing was sent.", why),
    };
    let canary = visitor.dashboard.fleet.get(&key).unwrap_or(canary);
    let page = Confirmation::new(&visitor, canary, verb, typed, Some(problem));
    Ok(results::keep(
        &visitor,
        StatusCode::CONFLICT,
        page.render()?,
    ))
}

impl Fields {
    fn fill(&self, verb: Verb, command: Result<Command, String>) -> Result<Command, String> {
        let command = command?;
        let by = (verb == Verb::Extend).then(|| self.by.trim());
        by.map(parse_duration)
            .transpose()
            .map_err(|problem| format!("Extend by: {problem}."))?;
        Ok(Command {
            reason: Some(reason(&self.reason)?),
            by: by.map(String::from),
            ..command
        })
    }
}

impl Confirmation {
    /// For the Canary as it is now.
    fn new(
        visitor: &Visitor,
        canary: Arc<StoredCanary>,
        verb: Verb,
        typed: Fields,
        problem: Option<(&'static str, String)>,
    ) -> Self {
        let (label, look) = button(verb);
        let rollout = canary.status.rollout.as_ref();
        Self {
            frame: Frame::new(visitor, format!("{label}: {}", canary.title())),
            changes: rollout.map_or(Vec::new(), |it| changes::describe(&it.images, &it.changes)),
            consequence: view::consequence(verb, &canary),
            is_offered: view::offers(&canary, Timestamp::now()).contains(&verb),
            shown: Shown::of(&canary),
            canary,
            verb,
            label,
            look,
            typed,
            problem,
        }
    }
}
