//! Colour, wrapping and the shapes of numbers.

use std::time::Duration;

use clap::builder::styling::{self, AnsiColor};
use textwrap::core::display_width;

use crate::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub colour: bool,
    pub width: usize,
}

/// Colour only stresses what the words and marks say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Warning,
    Active,
    Faint,
    Strong,
}

impl Style {
    pub const PLAIN: Self = Self {
        colour: false,
        width: 80,
    };

    pub fn paint(self, tone: Tone, text: impl AsRef<str>) -> String {
        let text = text.as_ref();
        if !self.colour || text.is_empty() {
            return text.into();
        }
        let paint = match tone {
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Active => AnsiColor::Cyan.on_default(),
            Tone::Faint => styling::Style::new().dimmed(),
            Tone::Strong => styling::Style::new().bold(),
        };
        format!("{paint}{text}{paint:#}")
    }

    /// Whole lines: `lead`, and then `text` wrapped beside it.
    pub fn hang(self, lead: &str, text: &str) -> String {
        let indent = " ".repeat(display_width(lead));
        let layout = textwrap::Options::new(self.width)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(text, layout) + "\n"
    }
}

/// Counts columns, not bytes or colour codes.
pub fn pad(text: &str, width: usize) -> String {
    let spaces = " ".repeat(width.saturating_sub(display_width(text)));
    format!("{text}{spaces}")
}

/// Rows with their cells aligned.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column| {
        let cells = rows.iter().filter_map(|row: &Vec<String>| row.get(column));
        cells.map(|cell: &String| display_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let used = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let cells: Vec<_> = used.map(|(cell, width)| pad(cell, *width)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The two largest units: `6d23h`, `3h2m`, `1m48s`, `12s`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
    ];
    let shown = parts.iter().skip_while(|(amount, _)| *amount == 0).take(2);
    let shown = shown.filter(|(amount, _)| *amount > 0);
    let text: String = shown.map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// Rounded up, so that it reaches zero when the time is up.
pub fn until(time: Timestamp, now: Timestamp) -> String {
    brief(time.since(now) + Duration::from_micros(999_999))
}

pub fn count(amount: usize, one: &str, many: &str) -> String {
    format!("{amount} {}", if amount == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_their_two_largest_units() {
        let written = [0, 59, 108, 3601, 10_921, 604_799].map(|s| brief(Duration::from_secs(s)));
        assert_eq!(written, ["0s", "59s", "1m48s", "1h", "3h2m", "6d23h"]);
    }
}
