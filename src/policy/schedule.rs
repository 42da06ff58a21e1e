//! When the windows and freezes of several policies let a rollout start.

use std::sync::Arc;
use std::time::Duration;

use super::{Policy, Rules, window};
use crate::api::{Freeze, HoldCause};
use crate::text::excerpt;
use crate::time::{Timestamp, human};

const WEEK: Duration = Duration::from_hours(7 * 24);
/// Windows that never overlap would put a start off for ever.
const MAX_DELAYS: usize = 200;

#[derive(Debug)]
pub enum Schedule<'a> {
    /// With the last moment at which the rollout may start, if there is one.
    Open(Option<Timestamp>),
    Closed(Delay<'a>),
}

#[derive(Debug)]
pub struct Delay<'a> {
    pub policy: &'a Policy,
    pub cause: HoldCause,
    /// A sentence without its full stop.
    pub words: String,
    /// `None` if no start is in sight.
    pub until: Option<Timestamp>,
}

impl<'a> Schedule<'a> {
    /// For a rollout that `takes` this long. Of several delays in a row, it names the last.
    pub fn of(policies: &'a [Arc<Policy>], now: Timestamp, takes: Duration) -> Self {
        let mut last = None;
        let mut start = now;
        for _ in 0..MAX_DELAYS {
            match Self::at(policies, start, takes) {
                open @ Self::Open(_) => return last.map_or(open, Self::Closed),
                Self::Closed(delay) => match delay.until {
                    Some(until) => (start, last) = (until, Some(delay)),
                    None => return Self::Closed(delay),
                },
            }
        }
        let first = Self::at(policies, now, takes);
        let Self::Closed(delay) = first else {
            return first;
        };
        let words = format!(
            "{}, and its policies leave no time for a rollout in common",
            delay.words
        );
        Self::Closed(Delay {
            words,
            until: None,
            ..delay
        })
    }

    fn at(policies: &'a [Arc<Policy>], start: Timestamp, takes: Duration) -> Self {
        let mut last_start = None;
        for policy in policies {
            let room = match &policy.rules {
                Ok(rules) => rules.room(start, takes),
                Err(error) => Err((
                    HoldCause::Unusable,
                    format!("cannot be used: {error}"),
                    None,
                )),
            };
            match room {
                Ok(end) => {
                    last_start = last_start
                        .into_iter()
                        .chain(end.map(|end| end - takes))
                        .min()
                }
                Err((cause, words, until)) => {
                    return Self::Closed(Delay {
                        policy,
                        cause,
                        words: format!("{} {words}", policy.title),
                        until,
                    });
                }
            }
        }
        Self::Open(last_start)
    }
}

impl Rules {
    /// Until when a rollout may run that begins at `start`, or else why not, and when to ask again.
    fn room(
        &self,
        start: Timestamp,
        takes: Duration,
    ) -> Result<Option<Timestamp>, (HoldCause, String, Option<Timestamp>)> {
        // Nothing fits into the very moment at which a window closes.
        let takes = takes.max(Duration::from_micros(1));
        let ahead = || {
            self.freezes
                .iter()
                .filter(|freeze| freeze.to.is_none_or(|to| to > start))
        };
        if let Some(freeze) = ahead().find(|freeze| freeze.from < Some(start + takes)) {
            return Err((
                HoldCause::Freeze,
                format!("has releases {}", frozen(freeze)),
                freeze.to,
            ));
        }
        let next_freeze = ahead().filter_map(|freeze| freeze.from).min();
        if self.windows.is_empty() {
            return Ok(next_freeze);
        }
        let mut spans = window::spans(&self.windows, start).into_iter();
        match spans.find(|span| span.start.max(start) + takes <= span.end) {
            Some(span) if span.start <= start => {
                Ok(next_freeze.into_iter().chain([span.end]).min())
            }
            next => {
                let windows = self
                    .windows
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" and ");
                let takes = human(Duration::from_secs(takes.as_secs()));
                let words = format!(
                    "allows rollouts only {}, and this one takes about {takes}",
                    excerpt(&windows, 150)
                );
                Err((HoldCause::Window, words, next.map(|span| span.start)))
            }
        }
    }
}

pub fn frozen(freeze: &Freeze) -> String {
    let from = freeze.from.map(|from| format!(" from {from}"));
    let to = freeze
        .to
        .map_or("further notice".into(), |to| to.to_string());
    let reason = freeze
        .reason
        .as_ref()
        .map(|reason| format!(" ({})", excerpt(reason, 120)));
    format!(
        "frozen{} until {to}{}",
        from.unwrap_or_default(),
        reason.unwrap_or_default()
    )
}

/// How long these policies may hold a release that arrived at `since`.
pub fn longest_hold(policies: &[Arc<Policy>], since: Timestamp) -> Duration {
    let rules = || {
        policies
            .iter()
            .filter_map(|policy| policy.rules.as_ref().ok())
    };
    if policies.is_empty() {
        return Duration::ZERO;
    }
    let freezes = rules().flat_map(|rules| &rules.freezes);
    let mut freezes: Vec<_> = freezes
        .filter_map(|freeze| Some((freeze.from.unwrap_or_default(), freeze.to?)))
        .collect();
    freezes.sort();
    let (mut end, mut counted) = (since + WEEK, since);
    for (from, to) in freezes {
        if from < end {
            end = end + to.since(from.max(counted));
            counted = counted.max(to);
        }
    }
    rules()
        .filter_map(|rules| rules.max_wait)
        .min()
        .unwrap_or(end.since(since))
}
