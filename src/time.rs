//! Points in time, to the microsecond, with arithmetic that cannot overflow.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The last instant that RFC 3339 can write.
const END_OF_YEAR_9999: i64 = 253_402_300_799_000_000;

/// A point in time that survives a round trip through status unchanged.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Reads the system clock. Only the I/O shell may call this.
    pub fn now() -> Self {
        Self::from_micros(Utc::now().timestamp_micros())
    }

    /// From microseconds since 1970.
    pub fn from_micros(since_epoch: i64) -> Self {
        Self(since_epoch.clamp(0, END_OF_YEAR_9999))
    }

    /// In microseconds since 1970.
    pub fn as_micros(self) -> i64 {
        self.0
    }

    /// The time from `earlier` to this one, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or_default()
    }
}

impl From<&Time> for Timestamp {
    fn from(time: &Time) -> Self {
        Self::from_micros(time.0.as_microsecond())
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_micros(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_micros(self.0.saturating_sub(micros(duration)))
    }
}

/// Whole seconds, for people.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{self:?}"))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DateTime::<Utc>::deserialize(deserializer)
            .map(|at| Self::from_micros(at.timestamp_micros()))
    }
}

impl JsonSchema for Timestamp {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// Writes a duration as a spec would: `2m`, `1h30m`, `500ms`. A unit between two others is kept even
/// if it is zero, since `3h37s` is read as 37 minutes.
pub fn human(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [
        (seconds / 3600, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
        (duration.subsec_millis().into(), "ms"),
    ];
    let end = parts
        .iter()
        .rposition(|(amount, _)| *amount > 0)
        .map_or(0, |last| last + 1);
    let text: String = parts[..end]
        .iter()
        .skip_while(|(amount, _)| *amount == 0)
        .map(|(amount, unit)| format!("{amount}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_microseconds_through_json() {
        let at = Timestamp::from_micros(1_700_000_000_000_123);
        let json = serde_json::to_string(&at).unwrap();
        assert_eq!(json, r#""2023-11-14T22:13:20.000123Z""#);
        assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), at);
    }

    #[test]
    fn saturates_at_a_time_that_can_still_be_stored() {
        let far = Timestamp::from_micros(1) + Duration::MAX;
        assert_eq!(far.to_string(), "9999-12-31T23:59:59Z");
        assert_eq!(Timestamp::default().since(far), Duration::ZERO);
    }

    #[test]
    fn writes_durations_as_specs_do() {
        let written =
            [0, 500, 120_000, 5_400_000, 10_837_000].map(|ms| human(Duration::from_millis(ms)));
        assert_eq!(written, ["0s", "500ms", "2m", "1h30m", "3h0m37s"]);
    }
}
