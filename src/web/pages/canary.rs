//! `/NAMESPACE/NAME`: where one Canary stands, and what can be done about it.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use axum::response::Html;
use serde::{Deserialize, Serialize};

use super::rollout::{Comparison, Rollout};
use super::{Badge, Clock, Frame, Look, Outage};
use crate::api::{CommandAnswer, PastRollout, Problem, RouteState, SideStatus};
use crate::time::Timestamp;
use crate::view::position::{self, Split};
use crate::view::stored::StoredCanary;
use crate::view::{self, Invocation, Remedy, Silence, changes};
use crate::web::Failure;
use crate::web::access::Visitor;
use crate::web::commands::{Shown, button};
use crate::web::fleet::Key;
use crate::web::form::Query;

/// For how long a page shows the answer to its visitor's command, unless another follows.
const ANSWER_LIFETIME: Duration = Duration::from_mins(2);

#[derive(Serialize, Deserialize)]
pub struct Arrival {
    /// The id of the answer to the command that led here.
    answer: Option<String>,
}

#[derive(Template)]
#[template(path = "canary.html", config = "src/web/askama.toml")]
struct Page {
    frame: Frame,
    overview: Overview,
}

#[derive(Template)]
#[template(path = "canary-live.html", config = "src/web/askama.toml")]
struct Overview {
    canary: Arc<StoredCanary>,
    now: Timestamp,
    answer: Option<CommandAnswer>,
    outage: Option<Outage>,
    silence: Option<Silence>,
    remedies: Vec<Remedy>,
    /// The link, words and look of each; or why the visitor is offered none.
    buttons: Result<Vec<(String, &'static str, &'static str)>, Failure>,
    /// The running rollout, or else the last.
    rollout: Option<Rollout>,
}

/// A countdown, or another figure that is read at a glance.
struct Tile {
    label: &'static str,
    figure: Result<Clock, String>,
    note: String,
    is_urgent: bool,
}

pub async fn page(
    visitor: Visitor,
    Path(key): Path<Key>,
    Query(arrival): Query<Arrival>,
) -> Result<Html<String>, Failure> {
    let overview = Overview::new(&visitor, &key, &arrival).await?;
    let (title, query) = (overview.canary.title(), serde_html_form::to_string(arrival));
    let events = format!("/{title}/live?{}", query.unwrap_or_default());
    let page = Page {
        frame: Frame::new(&visitor, title).live(events),
        overview,
    };
    Ok(Html(page.render()?))
}

pub async fn live_part(visitor: &Visitor, key: &Key, arrival: &Arrival) -> Result<String, Failure> {
    Ok(Overview::new(visitor, key, arrival).await?.render()?)
}

impl Overview {
    async fn new(visitor: &Visitor, key: &Key, arrival: &Arrival) -> Result<Self, Failure> {
        let (canary, dashboard) = (visitor.canary(key).await?, &visitor.dashboard);
        let feed = dashboard.fleet.feed();
        let now = feed.as_of();
        let found = dashboard.records.find(visitor, &canary, None).await;
        let (title, shown) = (canary.title(), Shown::of(&canary).as_query());
        let offer = |verb| {
            let (label, look) = button(verb);
            (format!("/{title}/commands/{verb}?{shown}"), label, look)
        };
        let may_act = visitor.actor_on(&canary).await;
        let silence = view::silence(&canary, now);
        let latest = canary.status.commands.iter().find(|answer| answer.accepted);
        let is_current = |it: &&CommandAnswer| {
            Some(&it.id) == arrival.answer.as_ref() && now < it.at + ANSWER_LIFETIME
        };
        Ok(Self {
            answer: latest.filter(is_current).cloned(),
            buttons: may_act.map(|_| view::offers(&canary, now).into_iter().map(offer).collect()),
            remedies: silence
                .iter()
                .flat_map(|silence| silence.remedies(&Invocation::new("serin", [])))
                .collect(),
            silence,
            rollout: found
                .record
                .map(|record| Rollout::new(record, found.caveat, &canary.status, now)),
            outage: Outage::of(&feed),
            now,
            canary,
        })
    }

    fn badge(&self) -> Badge {
        Badge::of(&self.canary, self.now)
    }

    /// What is wrong besides the pods, each with a heading.
    fn warnings(&self) -> Vec<(Look, &'static str, String)> {
        let status = &self.canary.status;
        let down = view::is_down(&self.canary)
            .then(|| (Look::Bad, "Down.", "Neither side has a ready pod.".into()));
        let route = status.route.iter().filter_map(|route| {
            let message = route.fault().or(route.warning())?.to_owned();
            Some(match route.state {
                RouteState::NotWorking => (Look::Bad, "The route is not working.", message),
                RouteState::Working | RouteState::Unknown | RouteState::Other(_) => {
                    (Look::Warning, "Check the route.", message)
                }
            })
        });
        let losses = status.losses.iter().map(|loss| {
            if loss.blocks {
                (Look::Bad, "Blocked.", format!("{}.", loss.message))
            } else {
                (Look::Warning, "Warning.", format!("{}.", loss.message))
            }
        });
        let pending =
            view::pending(&self.canary, self.now).map(|words| (Look::Warning, "Pending.", words));
        down.into_iter()
            .chain(pending)
            .chain(route)
            .chain(losses)
            .collect()
    }

    /// What to type while the buttons cannot work, and what each does.
    fn by_hand(&self) -> Vec<(String, &'static str)> {
        let StoredCanary {
            name, namespace, ..
        } = &*self.canary;
        let look = (
            "serin",
            format!("status {name} -n {namespace}"),
            "see where it stands now",
        );
        let all = [look]
            .into_iter()
            .chain(view::suggestions(&self.canary, self.now, "serin"));
        all.map(|(program, rest, effect)| (format!("{program} {rest}"), effect))
            .collect()
    }

    fn problems(&self) -> Vec<(&Problem, String)> {
        let problems = view::problems(&self.canary);
        problems
            .map(|(side, problem)| (problem, position::problem_location(side, problem)))
            .collect()
    }

    /// A silent controller keeps no deadline, so none is counted down.
    fn tiles(&self) -> Vec<Tile> {
        let (status, now) = (&self.canary.status, self.now);
        if self.silence.is_some() {
            return Vec::new();
        }
        let tile = |label, figure, note: &str| Tile {
            label,
            figure,
            note: note.into(),
            is_urgent: false,
        };
        let countdown = |label, at, note: &str| tile(label, Ok(Clock::until(at, now)), note);
        let mut tiles: Vec<_> = position::waits(status)
            .into_iter()
            .map(|wait| {
                let label = if wait.is_gate {
                    "Gate expires in"
                } else {
                    "Wait expires in"
                };
                // The summary quotes a gate and a hold.
                let is_quoted = wait.is_gate
                    || status
                        .rollout
                        .as_ref()
                        .is_some_and(|rollout| rollout.hold.is_some());
                let said = wait.last_answer.filter(|_| !is_quoted);
                let note = said.map_or(wait.subject.into(), |said| {
                    format!("{}: {said}", wait.subject)
                });
                Tile {
                    is_urgent: wait.is_gate,
                    ..countdown(label, wait.deadline, &note)
                }
            })
            .collect();
        if let Some((watch, end)) = status.watch.as_ref().and_then(|it| Some((it, it.until?))) {
            let note = if watch.undoes {
                "A failure undoes the release"
            } else {
                "A failure only alerts"
            };
            tiles.push(Tile {
                is_urgent: watch.suspicion.is_some(),
                ..countdown("Watch ends in", end, note)
            });
        }
        let Some(rollout) = &status.rollout else {
            return tiles;
        };
        if let Some(next) = position::next_check(status) {
            let note = position::tally(status, rollout);
            tiles.push(Tile {
                is_urgent: status.failed_checks > 0,
                ..countdown("Next check in", next, &note)
            });
        }
        tiles.extend(
            position::expectation(status, now).map(|expected| match expected {
                position::Expectation::Start(at) => {
                    countdown("Expected to start in", at, "once its policy allows")
                }
                position::Expectation::AfterGate(time) => tile(
                    "Expected to end",
                    Err(view::brief(time)),
                    "after the gate opens",
                ),
                position::Expectation::AfterStep(time) => tile(
                    "Expected to end",
                    Err(view::brief(time)),
                    "or more after this wait",
                ),
                position::Expectation::End(at) => {
                    countdown("Expected to end in", at, "if all goes well")
                }
                position::Expectation::Late(at) => tile(
                    "Later than expected by",
                    Ok(Clock::since(at, now)),
                    "its deadlines still hold",
                ),
            }),
        );
        tiles.extend(
            rollout
                .deadline
                .map(|at| countdown("Rolls back in", at, "unless it is promoted by then")),
        );
        tiles.extend(
            status
                .ends_by
                .map(|at| countdown("Ends at the latest in", at, &at.to_string())),
        );
        tiles
    }

    fn split(&self) -> Option<Split> {
        position::split(&self.canary.status)
    }

    fn sides(&self) -> Vec<Comparison> {
        let status = &self.canary.status;
        let row = |label, cell: fn(&SideStatus) -> String| {
            let [canary, primary] = [&status.canary, &status.primary]
                .map(|side| side.as_ref().map_or("none".into(), cell));
            Comparison {
                label,
                canary,
                primary,
            }
        };
        let own = [
            row("Image", |side| changes::listed(&side.images)),
            row("Pods", position::pods),
        ];
        own.into_iter()
            .chain(self.rollout.iter().flat_map(Rollout::requests))
            .collect()
    }

    fn history(&self) -> Vec<(&PastRollout, Badge, String, Clock)> {
        let history = self.canary.status.history.iter();
        let rows = history.map(|past| {
            let change = changes::describe(&past.images, &past.changes).join("; ");
            (
                past,
                Badge::of_end(past.outcome, past.reason),
                change,
                Clock::since(past.end, self.now),
            )
        });
        rows.collect()
    }
}
