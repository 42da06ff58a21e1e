//! Pausing, freezing or resuming several Canaries with one reason.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Shown, reason};
use crate::api::{Command, Verb};
use crate::remote::Frozen;
use crate::text::is_name;
use crate::view::stored::StoredCanary;
use crate::view::{self, position};
use crate::web::access::Visitor;
use crate::web::failure::sentence;
use crate::web::fleet::Key;
use crate::web::form::{Form, Query};
use crate::web::pages::{Frame, holds};
use crate::web::{Failure, results};

const MAX_TARGETS: usize = 1000;
const AT_ONCE: usize = 25;
/// None is begun after this, so that even with a silent controller the request ends in its time.
const SENDING_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Action {
    #[default]
    Pause,
    Freeze,
    Resume,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    action: Action,
    /// Each as `namespace/name`.
    canary: Vec<String>,
    /// In place of those: all that this reason holds. It may be empty.
    held: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    action: Action,
    /// Each a [`Target`], as JSON.
    target: Vec<String>,
    reason: String,
}

/// One thing to do, with what the confirmation showed of it.
#[derive(Serialize, Deserialize)]
enum Target {
    Canary(String, Shown),
    Namespace(String),
    Freeze(Frozen),
}

#[derive(Template)]
#[template(path = "confirm-many.html", config = "src/web/askama.toml")]
struct Confirmation {
    frame: Frame,
    action: Action,
    /// Each with a word on its present state.
    targets: Vec<(Target, String)>,
    typed: Fields,
}

#[derive(Template)]
#[template(path = "results.html", config = "src/web/askama.toml")]
struct Results {
    frame: Frame,
    action: Action,
    /// What was done, or why not.
    results: Vec<(Target, Result<String, String>)>,
}

fn key(title: &str) -> Key {
    let (namespace, name) = title.split_once('/').unwrap_or_default();
    Key {
        namespace: namespace.into(),
        name: name.into(),
    }
}

impl Target {
    fn of(canary: &StoredCanary) -> (Self, String) {
        let state = match (canary.pause(), position::share(&canary.status)) {
            (Some(pause), _) => {
                format!("paused: {}", pause.reason.as_deref().unwrap_or("no reason"))
            }
            _ if canary.is_paused() => "paused".into(),
            (None, Some(share)) => format!("the canary has {share}"),
            (None, None) => "no traffic to a canary".into(),
        };
        (Self::Canary(canary.title(), Shown::of(canary)), state)
    }

    fn name(&self) -> String {
        match self {
            Self::Canary(title, _) => title.clone(),
            Self::Namespace(name) => format!("namespace {name}"),
            Self::Freeze(frozen) => frozen.place(),
        }
    }

    fn encoded(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Such as `2 Canaries and 1 freeze`.
fn counted<'a>(targets: impl Iterator<Item = &'a Target>) -> String {
    let mut counts = [0; 3];
    for target in targets {
        counts[match target {
            Target::Canary(..) => 0,
            Target::Namespace(_) => 1,
            Target::Freeze(_) => 2,
        }] += 1;
    }
    let nouns = [
        ("Canary", "Canaries"),
        ("namespace", "namespaces"),
        ("freeze", "freezes"),
    ];
    let parts = counts
        .into_iter()
        .zip(nouns)
        .filter(|(count, _)| *count > 0);
    Vec::from_iter(parts.map(|(count, (one, many))| view::count(count, one, many))).join(" and ")
}

fn require_some(count: usize) -> Result<(), Failure> {
    match count {
        1..=MAX_TARGETS => Ok(()),
        _ => Err(Failure::bad_request(
            "Select the Canaries in the list first.",
        )),
    }
}

pub async fn confirm(
    visitor: Visitor,
    Query(choice): Query<Choice>,
) -> Result<Html<String>, Failure> {
    visitor.actor()?;
    let (mut targets, action) = (Vec::new(), choice.action);
    if let Some(reason) = choice.held.first() {
        let all = holds::find(&visitor).await?;
        let hold = all.iter().find(|hold| hold.reason == *reason);
        let hold = hold.ok_or_else(|| Failure::not_found("This reason holds nothing any more."))?;
        targets.extend(
            hold.freezes
                .iter()
                .map(|it| (Target::Freeze(it.clone()), "frozen".into())),
        );
        targets.extend(hold.paused.iter().map(|canary| Target::of(canary)));
        targets.truncate(MAX_TARGETS);
    } else {
        require_some(choice.canary.len())?;
        for title in &choice.canary {
            targets.push(Target::of(&*visitor.canary(&key(title)).await?));
        }
    }
    if action == Action::Freeze {
        let all = visitor.canaries().await?;
        let namespaces =
            BTreeSet::from_iter(choice.canary.iter().map(|title| key(title).namespace));
        targets = Vec::from_iter(namespaces.into_iter().map(|name| {
            let count = all.iter().filter(|canary| canary.namespace == name).count();
            (
                Target::Namespace(name),
                view::count(count, "Canary", "Canaries"),
            )
        }));
    }
    let verb = sentence(&action);
    let title = format!(
        "{} {}",
        verb.trim_end_matches('.'),
        counted(targets.iter().map(|(target, _)| target))
    );
    let page = Confirmation {
        frame: Frame::new(&visitor, title),
        action,
        targets,
        typed: Fields::default(),
    };
    Ok(Html(page.render()?))
}

pub async fn send(visitor: Visitor, Form(fields): Form<Fields>) -> Result<Redirect, Failure> {
    visitor.actor()?;
    require_some(fields.target.len())?;
    let reason = reason(&fields.reason).map_err(Failure::bad_request)?;
    let targets: Result<Vec<Target>, _> = fields
        .target
        .iter()
        .map(|text| serde_json::from_str(text))
        .collect();
    let targets =
        targets.map_err(|_| Failure::bad_request("Select the Canaries in the list again."))?;
    let (action, began) = (fields.action, Instant::now());
    let work = stream::iter(targets).map(|target| async {
        let result = match began.elapsed() < SENDING_LIMIT {
            true => act(&visitor, action, &target, &reason).await,
            false => Err("Nothing was sent, because the others took too long.".into()),
        };
        (target, result)
    });
    let mut results: Vec<_> = work.buffered(AT_ONCE).collect().await;
    results.sort_by_key(|(_, result)| result.is_ok());
    let done = results.iter().filter(|(_, result)| result.is_ok()).count();
    let word = match action {
        Action::Pause => "Paused",
        Action::Freeze => "Froze",
        Action::Resume => "Resumed",
    };
    let all = counted(results.iter().map(|(target, _)| target));
    let title = if done == results.len() {
        format!("{word} {all}")
    } else {
        format!("{word} only {done} of {all}")
    };
    let page = Results {
        frame: Frame::new(&visitor, title),
        action,
        results,
    };
    Ok(results::keep(&visitor, StatusCode::OK, page.render()?))
}

async fn act(
    visitor: &Visitor,
    action: Action,
    target: &Target,
    reason: &str,
) -> Result<String, String> {
    let told = |failure: Failure| failure.message().to_owned();
    let agent = visitor.actor().map_err(told)?;
    let because = |reason: Option<&str>| {
        reason
            .map(|it| format!(", for \"{it}\""))
            .unwrap_or_default()
    };
    match (action, target) {
        (Action::Freeze, Target::Namespace(name)) if is_name(name) => Ok(
            match agent
                .freeze(name, reason)
                .await
                .map_err(|error| sentence(&error))?
            {
                None => "No rollout starts there.".into(),
                Some(earlier) => format!(
                    "It was frozen already{}.",
                    because(earlier.reason.as_deref())
                ),
            },
        ),
        (Action::Resume, Target::Freeze(seen)) if seen.namespace.as_deref().is_none_or(is_name) => {
            match agent.thaw(seen).await.map_err(|error| sentence(&error))? {
                None => Ok("Its freeze has ended.".into()),
                Some(later) => Err(format!(
                    "It has been frozen anew{}.",
                    because(later.reason.as_deref())
                )),
            }
        }
        (Action::Pause | Action::Resume, Target::Canary(title, shown)) => {
            let verb = if action == Action::Pause {
                Verb::Pause
            } else {
                Verb::Resume
            };
            let already = |canary: &StoredCanary| match (verb, canary.is_paused()) {
                (Verb::Pause, true) => Some(format!(
                    "It was paused already{}.",
                    because(canary.pause().and_then(|it| it.reason.as_deref()))
                )),
                (Verb::Resume, false) if !canary.is_held() => Some("It was not paused.".into()),
                _ => None,
            };
            let canary = visitor.canary(&key(title)).await.map_err(told)?;
            if let Some(words) = already(&canary) {
                return Ok(words);
            }
            let command = Command {
                reason: Some(reason.into()),
                ..shown.command(verb, &canary)?
            };
            let answer = super::send(visitor, canary, command).await;
            // Someone else may have done the same at the same moment.
            let now = visitor.dashboard.fleet.get(&key(title));
            answer
                .map(|it| it.message)
                .or_else(|why| now.and_then(|it| already(&it)).ok_or(why))
        }
        _ => Err("The form is not one that this dashboard made.".into()),
    }
}
