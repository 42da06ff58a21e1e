//! Spaces the alerts that go to one receiver, whichever Canaries they come from. Chats limit
//! their rate, and a wide outage fails many rollouts at once.

use std::collections::HashMap;
use std::time::Duration;

use chrono::DateTime;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::time::Timestamp;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// When each receiver may next be posted to. One whose time has passed is forgotten.
#[derive(Default)]
pub struct Pacing(Mutex<HashMap<Url, Instant>>);

impl Pacing {
    /// Waits for this receiver's next free turn. `None`, at once, if that is too far off.
    pub async fn await_turn(&self, receiver: &Url, gap: Duration) -> Option<()> {
        let turn = {
            let (mut turns, now) = (self.0.lock(), Instant::now());
            turns.retain(|_, next| *next > now);
            let next = turns.entry(receiver.clone()).or_insert(now);
            let turn = Some(*next).filter(|turn| *turn <= now + LONGEST_WAIT)?;
            *next += gap;
            turn
        };
        sleep_until(turn).await;
        Some(())
    }

    /// Gives out no turn for this long.
    pub fn hold_back(&self, receiver: &Url, pause: Duration) {
        let (mut turns, until) = (self.0.lock(), Instant::now() + pause.min(LONGEST_WAIT));
        let next = turns.entry(receiver.clone()).or_insert(until);
        *next = until.max(*next);
    }
}

/// Seconds, or a date.
pub fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTime::parse_from_rfc2822(value).ok()?;
        Some(Timestamp::from_micros(date.timestamp_micros()).since(now))
    })
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    const GAP: Duration = Duration::from_millis(1100);

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_spread_out_for_its_receiver_alone() {
        let (pacing, began) = (Pacing::default(), Instant::now());
        let [busy, other] = ["http://a/1", "http://a/2"].map(|url| url.parse::<Url>().unwrap());
        let turn = async |url| pacing.await_turn(url, GAP).await.map(|()| began.elapsed());
        let turns = join_all([&busy; 56].into_iter().chain([&other]).map(&turn)).await;
        assert_eq!(turns[..3], [0, 1, 2].map(|place| Some(GAP * place)));
        assert_eq!(turns[55..], [None, Some(Duration::ZERO)]);

        let refused = began.elapsed();
        pacing.hold_back(&busy, Duration::from_secs(20));
        assert_eq!(turn(&busy).await, Some(refused + Duration::from_secs(20)));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = Timestamp::from_micros(1_700_000_000_000_000);
        for (value, seconds) in [
            ("7", Some(7)),
            ("Tue, 14 Nov 2023 22:13:29 GMT", Some(9)),
            ("Tue, 14 Nov 2023 22:00:00 GMT", Some(0)),
            ("-1", None),
            ("soon", None),
        ] {
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(parse_retry_after(value, now), expected, "{value}");
        }
    }
}
