//! Pausing several Canaries at once.

use askama::Template;
use axum::response::Html;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{MAX_REASON_BYTES, Shown, reason};
use crate::api::{Command, Verb};
use crate::view;
use crate::web::Failure;
use crate::web::access::Visitor;
use crate::web::fleet::Key;
use crate::web::form::{Form, Query};
use crate::web::pages::Frame;
use crate::web::pages::list::PAGE_SIZE;

/// With the controller silent, a whole page is then still answered within the request's limit.
const COMMANDS_AT_ONCE: usize = 25;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// From the list, `namespace/name`. From the confirmation, an encoded [`Target`].
    canary: Vec<String>,
    reason: String,
}

#[derive(Serialize, Deserialize)]
struct Target {
    title: String,
    shown: Shown,
}

#[derive(Template)]
#[template(path = "confirm-pause.html", config = "src/web/askama.toml")]
struct Confirmation {
    frame: Frame,
    /// The title, the canary's weight and the encoded target of each.
    targets: Vec<(String, i64, String)>,
}

#[derive(Template)]
#[template(path = "paused.html", config = "src/web/askama.toml")]
struct Results {
    frame: Frame,
    /// The title of each, and the controller's answer or why it was not paused.
    results: Vec<(String, Result<String, Failure>)>,
}

impl Fields {
    fn chosen(self) -> Result<Vec<String>, Failure> {
        match self.canary.len() {
            1..=PAGE_SIZE => Ok(self.canary),
            _ => Err(Failure::bad_request(format!(
                "Select from 1 to {PAGE_SIZE} Canaries in the list."
            ))),
        }
    }
}

fn key(title: &str) -> Key {
    let (namespace, name) = title.split_once('/').unwrap_or_default();
    Key {
        namespace: namespace.into(),
        name: name.into(),
    }
}

pub async fn confirm(
    visitor: Visitor,
    Query(fields): Query<Fields>,
) -> Result<Html<String>, Failure> {
    visitor.actor()?;
    let mut targets = Vec::new();
    for title in fields.chosen()? {
        let canary = visitor.canary(&key(&title)).await?;
        let target = Target {
            title: canary.title(),
            shown: Shown::of(&canary),
        };
        let encoded = serde_json::to_string(&target).unwrap_or_default();
        targets.push((target.title, canary.status.canary_weight, encoded));
    }
    let title = format!("Pause {}", view::count(targets.len(), "Canary", "Canaries"));
    Ok(Html(
        Confirmation {
            frame: Frame::new(&visitor, title),
            targets,
        }
        .render()?,
    ))
}

pub async fn pause(visitor: Visitor, Form(fields): Form<Fields>) -> Result<Html<String>, Failure> {
    visitor.actor()?;
    let reason = reason(&fields.reason)?;
    let targets = fields
        .chosen()?
        .into_iter()
        .map(|text| serde_json::from_str(&text));
    let targets: Result<Vec<Target>, _> = targets.collect();
    let targets =
        targets.map_err(|_| Failure::bad_request("Select the Canaries in the list again."))?;
    let pauses = stream::iter(targets).map(|target| async {
        let result = pause_one(&visitor, &target, &reason).await;
        (target.title, result)
    });
    let mut results: Vec<_> = pauses.buffered(COMMANDS_AT_ONCE).collect().await;
    results.sort_by_key(|(_, result)| result.is_ok());
    let paused = results.iter().filter(|(_, result)| result.is_ok()).count();
    let title = format!(
        "Paused {paused} of {}",
        view::count(results.len(), "Canary", "Canaries")
    );
    Ok(Html(
        Results {
            frame: Frame::new(&visitor, title),
            results,
        }
        .render()?,
    ))
}

async fn pause_one(visitor: &Visitor, target: &Target, reason: &str) -> Result<String, Failure> {
    let canary = visitor.canary(&key(&target.title)).await?;
    let mut command = Command::next(Verb::Pause, &canary.status);
    command.reason = Some(reason.into());
    Ok(super::send(visitor, canary, &target.shown, command)
        .await?
        .message)
}
