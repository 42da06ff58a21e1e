//! The fields of a spec that hold durations.

use std::time::Duration;

use super::SpecError;
pub use crate::api::duration::{LONGEST_DURATION, parse_duration};
use crate::api::non_empty;

pub const DEFAULT_PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

pub fn duration(field: &str, text: &Option<String>) -> Result<Option<Duration>, SpecError> {
    non_empty(text)
        .map(parse_duration)
        .transpose()
        .map_err(|problem| SpecError::new(field, problem))
}

pub fn positive_duration(
    field: &str,
    text: &Option<String>,
) -> Result<Option<Duration>, SpecError> {
    match duration(field, text)? {
        Some(span) if span < Duration::from_millis(1) => Err(SpecError::new(
            field,
            "is too short; set 1ms or more, or remove the field to get the default",
        )),
        span => Ok(span),
    }
}
