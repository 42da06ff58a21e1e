//! The figures as the terminal and the dashboard both word them.

use std::time::Duration;

use super::{Period, Spread, Stats};
use crate::api::PastRollout;
use crate::text::{grouped, percent};
use crate::view::style::{pad, table};
use crate::view::{Style, Tone, brief, count};

const BAR_WIDTH: f64 = 20.0;

pub struct Figure {
    pub label: &'static str,
    pub value: String,
    pub note: String,
}

/// One part of a whole.
pub struct Share {
    pub label: String,
    /// From 0 to 1.
    pub part: f64,
    pub amount: String,
}

impl Share {
    pub fn percent(&self) -> String {
        format!("{:.0}%", 100.0 * self.part)
    }
}

impl Period {
    pub fn date(&self) -> String {
        format!("{:.10}", self.start.to_string())
    }
}

fn time(seconds: u64) -> String {
    brief(Duration::from_secs(seconds))
}

impl Stats {
    pub fn figures(&self) -> [Figure; 4] {
        let number = |count: usize| grouped(count as u64);
        let figure = |label, value, note| Figure { label, value, note };
        let spread = |label, spread: &Option<Spread>, none: &str| match spread {
            Some(it) => figure(
                label,
                time(it.median_seconds),
                format!(
                    "the median of {}; nine in ten within {}, the longest {}",
                    number(it.count),
                    time(it.p90_seconds),
                    time(it.longest_seconds)
                ),
            ),
            None => figure(label, "–".into(), none.into()),
        };
        let releases = self.releases;
        let judged = releases.promoted + releases.failed;
        [
            figure(
                "Releases",
                number(releases.total()),
                format!(
                    "{} promoted, {} failed, {} replaced; {}",
                    number(releases.promoted),
                    number(releases.failed),
                    number(releases.replaced),
                    count(self.undos, "undo", "undos")
                ),
            ),
            figure(
                "Failed",
                if judged == 0 {
                    "–".into()
                } else {
                    percent(releases.failed as f64 / judged as f64)
                },
                format!("of the {} that had a verdict", number(judged)),
            ),
            spread(
                "Push to verdict",
                &self.push_to_verdict,
                "no release had a verdict",
            ),
            spread(
                "Harm to withdrawal",
                &self.harm_to_withdrawal,
                "no failed release looked bad while it had traffic",
            ),
        ]
    }

    pub fn causes(&self) -> Vec<Share> {
        let shares = self.failures.iter().map(|it| Share {
            label: it.reason.to_string(),
            part: it.count as f64 / self.releases.failed as f64,
            amount: grouped(it.count as u64),
        });
        shares.collect()
    }

    /// The longest first.
    pub fn activities(&self) -> Vec<Share> {
        let spent = self.seconds;
        let mut parts = [
            ("Held by a policy or gate before the start", spent.held),
            ("Paused", spent.paused),
            ("Waiting for pods or the route", spent.pods),
            ("Intervals and checks", spent.checks),
            ("Waiting for data", spent.data),
            ("Gates and approvals", spent.gates),
            ("Promotion and draining", spent.promotion),
        ];
        parts.sort_by_key(|(_, seconds)| std::cmp::Reverse(*seconds));
        let whole: f64 = parts.iter().map(|(_, seconds)| *seconds as f64).sum();
        let shares =
            parts
                .into_iter()
                .filter(|(_, seconds)| *seconds > 0)
                .map(|(label, seconds)| Share {
                    label: label.into(),
                    part: seconds as f64 / whole,
                    amount: time(seconds),
                });
        shares.collect()
    }

    /// What the figures are of, and what they lack.
    pub fn basis(&self) -> String {
        let mut text = format!(
            "The rollouts of {} that ended since {:.10}, in UTC.",
            count(self.canaries, "Canary", "Canaries"),
            self.since.to_string()
        );
        if self.incomplete > 0 {
            text += &format!(
                " A Canary keeps its last {}, so earlier ones of {} may be missing.",
                PastRollout::KEPT,
                count(self.incomplete, "Canary", "Canaries")
            );
        }
        text
    }

    pub fn period_name(&self) -> &'static str {
        if self.days_per_period == 1 {
            "day"
        } else {
            "week"
        }
    }

    pub fn most_in_a_period(&self) -> usize {
        let totals = self.periods.iter().map(|it| it.releases.total());
        totals.max().unwrap_or(0).max(1)
    }
}

/// What `serin stats` prints.
pub fn text(stats: &Stats, style: Style) -> String {
    let bar = |part: f64| "█".repeat((part * BAR_WIDTH).ceil() as usize);
    let section = |title: &str, rows: Vec<Vec<String>>| {
        let lines: String = table(&rows)
            .iter()
            .map(|line| format!("  {line}\n"))
            .collect();
        (!rows.is_empty()).then(|| format!("\n{}\n{lines}", style.paint(Tone::Strong, title)))
    };
    let shares = |shares: Vec<Share>| {
        let rows = shares.into_iter().map(|it| {
            vec![
                it.label.clone(),
                it.amount.clone(),
                it.percent(),
                bar(it.part),
            ]
        });
        rows.collect()
    };
    let mut text = style.hang("", &stats.basis()) + "\n";
    for Figure { label, value, note } in stats.figures() {
        let lead = pad(label, 20) + &pad(&style.paint(Tone::Strong, value), 7) + " ";
        text += &style.hang(&lead, &note);
    }
    let busy = stats.periods.iter().filter(|it| it.releases.total() > 0);
    let periods = busy.map(|it| {
        let (total, failed) = (it.releases.total(), it.releases.failed);
        let failed = if failed > 0 {
            format!("{failed} failed")
        } else {
            String::new()
        };
        vec![
            it.date(),
            grouped(total as u64),
            style.paint(Tone::Bad, failed),
            bar(total as f64 / stats.most_in_a_period() as f64),
        ]
    });
    text.extend(section("Why releases failed", shares(stats.causes())));
    text.extend(section("Where the time went", shares(stats.activities())));
    text.extend(section(
        &format!("Releases by {}", stats.period_name()),
        periods.collect(),
    ));
    text
}
