//! Go's syntax for durations, which every field of the API uses.

use std::time::Duration;

use crate::text::quoted;

/// Ten years.
pub const LONGEST_DURATION: Duration = Duration::from_hours(10 * 365 * 24);

/// Parses Go's duration syntax. The error says the remedy.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let shown = quoted(text);
    let parsed = text.parse::<kube::core::Duration>().ok();
    // kube reads a text without any number as zero.
    let Some(parsed) = parsed.filter(|_| text.contains(|c: char| c.is_ascii_digit())) else {
        return Err(format!(
            "{shown} is not a duration; write a number and a unit of ms, s, m or h, \
             such as 30s, 5m or 1h30m"
        ));
    };
    if text.contains('-') {
        return Err(format!("{shown} is negative; remove the sign"));
    }
    if Duration::from(parsed) > LONGEST_DURATION {
        return Err(format!("{shown} is over ten years; set 87600h or less"));
    }
    Ok(parsed.into())
}
