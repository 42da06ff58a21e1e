//! The screen of `serin status`.

use std::cmp::Ordering;
use std::time::Duration;

use textwrap::core::display_width;

use super::position::{self, Expectation, Split};
use super::stored::StoredCanary;
use super::style::{brief, pad, until};
use super::urgency::{is_down, problems};
use super::{Invocation, Style, Tone, Urgency, advice, changes, checks, evidence, silence};
use crate::api::{
    CanaryStatus, ConditionType, Loss, Phase, Problem, Reason, RolloutStatus, RouteState,
    SideStatus,
};
use crate::time::Timestamp;

const LABEL_WIDTH: usize = 9;
const BAR_WIDTH: usize = 30;

pub fn status(
    canary: &StoredCanary,
    now: Timestamp,
    invocation: &Invocation,
    style: Style,
) -> String {
    let screen = Screen {
        canary,
        status: &canary.status,
        now,
        style,
    };
    let body = [
        screen.expected(),
        screen.images(),
        screen.steps(),
        screen.traffic(),
        screen.route(),
        screen.losses(),
        screen.stale_configs(),
        screen.pods(),
        screen.checks(),
        screen.evidence(),
        screen.signals(),
        screen.watch(),
        screen.waiting(),
        screen.row("Pending", super::pending(canary, now)),
        screen.end(),
    ];
    let next = advice::lines(canary, now, invocation, screen.beside_label());
    // Not wrapped, so that a command stays one line to paste.
    let next = screen
        .leads("Next")
        .zip(next)
        .map(|(lead, line)| format!("{lead}{line}\n"));
    let blocks = [screen.heading(), body.concat(), next.collect()];
    let blocks: Vec<_> = blocks.into_iter().filter(|b| !b.is_empty()).collect();
    blocks.join("\n")
}

/// Goes above a screen that the cluster no longer keeps up to date.
pub fn out_of_date(age: Duration, cause: &str, style: Style) -> String {
    let warning = format!("Out of date for {}: {cause}. Retrying.", brief(age));
    style.hang("", &style.paint(Tone::Bad, warning)) + "\n"
}

struct Screen<'a> {
    canary: &'a StoredCanary,
    status: &'a CanaryStatus,
    now: Timestamp,
    style: Style,
}

impl Screen<'_> {
    fn heading(&self) -> String {
        let (canary, status, style) = (self.canary, self.status, self.style);
        let tone = Urgency::of(canary, self.now).tone();
        let phase = status.phase.filter(|phase| *phase != Phase::Unset);
        let mut words: Vec<_> = phase.iter().map(Phase::to_string).collect();
        words.extend(status.reason.map(|reason| reason.to_string()));
        words.dedup();
        let age = status.rollout.as_ref().map(|rollout| {
            let age = brief(self.now.since(rollout.start));
            style.paint(Tone::Faint, format!("  #{}, {age} so far", status.attempt))
        });
        let title = style.paint(Tone::Strong, canary.title());
        let state = style.paint(tone, words.join(" · "));
        let mut text = style.hang("", &format!("{title}  {state}{}", age.unwrap_or_default()));
        // The rows tell these, with countdowns in place of times.
        let has_rows = matches!(status.reason, Some(Reason::Analysing | Reason::Draining))
            || status.reason == Some(Reason::WaitingForGate);
        if !has_rows && status.waiting.is_none() || canary.is(ConditionType::Stalled) {
            text.extend(status.message.iter().map(|told| style.hang("", told)));
        }
        let outage = is_down(canary).then(|| "DOWN: neither side has a ready pod.".into());
        text.extend(
            outage
                .into_iter()
                .chain(self.silence())
                .map(|told| style.hang("", &style.paint(Tone::Bad, told))),
        );
        text
    }

    fn silence(&self) -> Option<String> {
        let status = self.status;
        if status.reason.is_none() {
            Some("No Serin controller has seen this Canary.".into())
        } else if let Some(silence) = silence(self.canary, self.now) {
            Some(format!("{} {}", silence.cause, silence.traffic))
        } else {
            let is_behind = status.observed_generation.is_some()
                && status.observed_generation < self.canary.generation;
            is_behind.then(|| "The controller has not seen the latest edit yet.".into())
        }
    }

    fn images(&self) -> String {
        let status = self.status;
        if let Some(rollout) = &status.rollout {
            return self.row(
                "Image",
                changes::describe(&rollout.images, &rollout.changes),
            );
        }
        let side = |side: &SideStatus| match &side.revision {
            Some(revision) => {
                let revision = self.style.paint(Tone::Faint, revision);
                format!("{}  {revision}", changes::listed(&side.images))
            }
            None => changes::listed(&side.images),
        };
        let promoted = status.primary.as_ref().and_then(|s| s.revision.as_ref());
        let target = status
            .canary
            .iter()
            .filter(|side| side.revision.as_ref() != promoted);
        self.row("Primary", status.primary.iter().map(side)) + &self.row("Target", target.map(side))
    }

    fn steps(&self) -> String {
        let Some(rollout) = &self.status.rollout else {
            return String::new();
        };
        let step = |position::TimelineEntry {
                        name,
                        position,
                        is_skipped,
                        ..
                    }| match position {
            _ if is_skipped => self.style.paint(Tone::Faint, format!("– {name} (skipped)")),
            Ordering::Less => self.style.paint(Tone::Good, format!("✓ {name}")),
            Ordering::Equal => self.style.paint(Tone::Active, format!("▶ {name}")),
            Ordering::Greater => self.style.paint(Tone::Faint, format!("· {name}")),
        };
        let timeline = position::timeline(self.status, rollout);
        let chain: Vec<_> = timeline.into_iter().map(step).collect();
        let chain = chain.join("  ");
        if display_width(&chain) <= self.beside_label().width {
            return self.row("Steps", [chain]);
        }
        let (step, steps) = (rollout.step as usize, rollout.steps.len());
        let bar = self.bar(step, steps, Tone::Good);
        let name = rollout
            .step_name()
            .map(|name| format!(": {name}"))
            .unwrap_or_default();
        self.row("Steps", [format!("{bar}  step {step} of {steps}{name}")])
    }

    fn traffic(&self) -> String {
        let split = position::split(self.status).map(|Split { weight, words }| match weight {
            Some(weight) => format!("{}  {words}", self.bar(weight, 100, Tone::Active)),
            None => words,
        });
        self.row("Traffic", split)
    }

    /// Says nothing of a route that simply works.
    fn route(&self) -> String {
        let line = self.status.route.iter().filter_map(|route| {
            let (tone, state) = match route.state {
                RouteState::Working => (Tone::Warning, "working"),
                RouteState::NotWorking => (Tone::Bad, "not working"),
                RouteState::Unknown if route.warning().is_some() => (Tone::Warning, "unknown"),
                RouteState::Unknown | RouteState::Other(_) => (Tone::Faint, "unknown"),
            };
            Some(format!(
                "{}: {}",
                self.style.paint(tone, state),
                route.message.as_ref()?
            ))
        });
        self.row("Route", line)
    }

    /// The heading has the first that blocks.
    fn losses(&self) -> String {
        let (blocking, others): (Vec<_>, Vec<_>) =
            self.status.losses.iter().partition(|loss| loss.blocks);
        let told = |loss: &&Loss| format!("{}.", loss.message);
        let is_in_heading = usize::from(self.status.reason == Some(Reason::AdoptionBlocked));
        self.row("Blocked", blocking.iter().skip(is_in_heading).map(told))
            + &self.row("Warning", others.iter().map(told))
    }

    /// A long message may have no room left for them.
    fn stale_configs(&self) -> String {
        let names = &self.status.stale_configs;
        let line = (!names.is_empty()).then(|| self.style.paint(Tone::Warning, names.join(", ")));
        self.row("Stale", line)
    }

    fn bar(&self, part: usize, whole: usize, tone: Tone) -> String {
        let filled = (part * BAR_WIDTH).div_ceil(whole.max(1)).min(BAR_WIDTH);
        let rest = "░".repeat(BAR_WIDTH - filled);
        self.style.paint(tone, "█".repeat(filled)) + &self.style.paint(Tone::Faint, rest)
    }

    fn pods(&self) -> String {
        let sides = [
            ("canary", &self.status.canary),
            ("primary", &self.status.primary),
        ];
        let counts = sides.into_iter().filter_map(|(name, side)| {
            let side = side.as_ref()?;
            let text = format!("{name} {}", position::pods(side));
            Some(if side.ready < side.desired {
                self.style.paint(Tone::Warning, text)
            } else {
                text
            })
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        let problems = problems(self.canary).map(|(side, problem)| self.problem(side, problem));
        self.row("Pods", Some(counts).filter(|text| !text.is_empty()))
            + &self.row("Problem", problems)
    }

    fn problem(&self, side: &str, problem: &Problem) -> String {
        let facts = position::problem_location(side, problem);
        let reason = self.style.paint(Tone::Bad, problem.reason.to_string());
        format!("{reason} ({facts}): {}", problem.message)
    }

    fn checks(&self) -> String {
        let status = self.status;
        let analysed = status
            .rollout
            .as_ref()
            .filter(|rollout| !rollout.steps.is_empty());
        if analysed.is_none() && status.watch.is_none() && status.phase != Some(Phase::Failed) {
            return String::new();
        }
        let tally = analysed.map(|rollout| self.tally(rollout));
        let lines = checks::lines(&status.checks, self.style);
        self.row("Checks", tally.into_iter().chain(lines))
    }

    fn evidence(&self) -> String {
        let (status, is_running) = (self.status, self.status.rollout.is_some());
        let Some(counted) = status
            .evidence
            .as_ref()
            .filter(|_| is_running || status.phase == Some(Phase::Failed))
        else {
            return String::new();
        };
        self.row("Requests", evidence::requests(counted, is_running))
            + &self.row("Guard", evidence::guard(counted, self.style))
    }

    fn signals(&self) -> String {
        let is_shown = self.status.rollout.is_some() || self.status.phase == Some(Phase::Failed);
        let signals = self.status.signals.iter().filter(|_| is_shown);
        let rows = signals.map(|signal| evidence::signal(signal, self.style));
        rows.map(|(label, line)| self.row(label, [line])).collect()
    }

    fn watch(&self) -> String {
        let end = self.status.watch.as_ref().and_then(|watch| watch.until);
        self.row("Watch", end.map(|end| format!("{} left", self.until(end))))
    }

    fn tally(&self, rollout: &RolloutStatus) -> String {
        let mut tally = position::tally(self.status, rollout);
        if self.status.failed_checks > 0 {
            tally = self.style.paint(Tone::Warning, tally);
        }
        let next = position::next_check(self.status);
        let next = next.map(|next| match silence(self.canary, self.now) {
            Some(_) => "; the next is overdue".into(),
            None if next <= self.now => "; checking now".into(),
            None => format!("; next in {}", self.until(next)),
        });
        tally + &next.unwrap_or_default()
    }

    fn waiting(&self) -> String {
        let rollout = self.status.rollout.as_ref();
        let mut text = String::new();
        for wait in position::waits(self.status) {
            let left = if wait.deadline > self.now {
                format!("{} left", self.until(wait.deadline))
            } else {
                "expired".into()
            };
            let left = self.style.paint(Tone::Warning, left);
            let label = if wait.is_gate { "Gate" } else { "Waiting" };
            text += &self.row(label, [format!("{}, {left}", wait.subject)]);
            text += &self.row("Answer", wait.last_answer.map(String::from));
        }
        if self.status.reason == Some(Reason::Draining) {
            let left = rollout.and_then(|rollout| rollout.next);
            let left = left.map(|end| format!(", {} left", self.until(end)));
            let left = left.unwrap_or_default();
            text += &self.row("Waiting", [format!("requests in flight to finish{left}")]);
        }
        text
    }

    fn expected(&self) -> String {
        let expected = position::expectation(self.status, self.now);
        let expected = expected.filter(|_| silence(self.canary, self.now).is_none());
        let expected = expected.map(|expected| match expected {
            Expectation::Start(start) => format!("to start in about {}", self.until(start)),
            Expectation::AfterGate(after) => {
                format!("to end about {} after the gate opens", brief(after))
            }
            Expectation::AfterStep(after) => {
                format!("to end at least {} after this wait", brief(after))
            }
            Expectation::End(end) => {
                format!("to end in about {}, if all goes well", self.until(end))
            }
            Expectation::Late(end) => format!("to have ended {} ago", brief(self.now.since(end))),
        });
        self.row("Expected", expected)
    }

    fn end(&self) -> String {
        let status = self.status;
        let ends_by = status.ends_by.map(|end| {
            if end > self.now {
                format!("{end}, in {} at the latest", self.until(end))
            } else {
                end.to_string()
            }
        });
        let last = status.history.first().filter(|_| status.rollout.is_none());
        let last = last.map(|past| {
            let (ago, took) = (self.now.since(past.end), past.end.since(past.start));
            format!(
                "{} ago, after {} (#{})",
                brief(ago),
                brief(took),
                past.attempt
            )
        });
        let deadline = status.rollout.as_ref().and_then(|rollout| rollout.deadline);
        let deadline = deadline.map(|at| {
            format!(
                "rolls back in {} unless it is promoted by then",
                self.until(at)
            )
        });
        self.row("Deadline", deadline) + &self.row("Ends by", ends_by) + &self.row("Ended", last)
    }

    fn until(&self, time: Timestamp) -> String {
        until(time, self.now)
    }

    fn row(&self, label: &str, lines: impl IntoIterator<Item = String>) -> String {
        let lines = self.leads(label).zip(lines);
        lines
            .map(|(lead, line)| self.style.hang(&lead, &line))
            .collect()
    }

    fn leads(&self, label: &str) -> impl Iterator<Item = String> + use<> {
        let first = pad(&self.style.paint(Tone::Faint, label), LABEL_WIDTH);
        std::iter::once(first).chain(std::iter::repeat(pad("", LABEL_WIDTH)))
    }

    fn beside_label(&self) -> Style {
        Style {
            width: self.style.width.saturating_sub(LABEL_WIDTH),
            ..self.style
        }
    }
}
