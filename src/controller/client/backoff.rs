//! Slows down a write that keeps failing, or that another controller keeps undoing.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Writes that take effect may follow one another this often without a pause.
const FREE_REPEATS: u32 = 4;
/// After this long without need, a repeat counts as new.
const QUIET: Duration = Duration::from_secs(5);

/// `T` tells one wish from another. A new wish is never held back.
pub struct Backoff<T> {
    last: Option<(T, Instant)>,
    repeats: u32,
}

impl<T> Default for Backoff<T> {
    fn default() -> Self {
        Self {
            last: None,
            repeats: 0,
        }
    }
}

impl<T: PartialEq> Backoff<T> {
    /// The time left before `wish` may be tried again.
    pub fn pause(&self, wish: &T, now: Instant) -> Option<Duration> {
        let (_, not_before) = self.last.as_ref().filter(|(last, _)| last == wish)?;
        not_before
            .checked_duration_since(now)
            .filter(|left| !left.is_zero())
    }

    pub fn tried(&mut self, wish: T, failed: bool, now: Instant) {
        let is_repeat =
            (self.last.as_ref()).is_some_and(|(last, at)| *last == wish && now < *at + QUIET);
        self.repeats = if is_repeat {
            self.repeats.saturating_add(1)
        } else {
            0
        };
        let doublings = self
            .repeats
            .checked_sub(if failed { 0 } else { FREE_REPEATS });
        let pause =
            doublings.map(|doublings| FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(doublings)));
        self.last = Some((wish, now + pause.unwrap_or_default().min(LONGEST_PAUSE)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(failed: bool) -> Vec<u128> {
        let (mut backoff, mut now) = (Backoff::default(), Instant::now());
        let pause = |_| {
            backoff.tried("same", failed, now);
            assert_eq!(backoff.pause(&"other", now), None);
            let pause = backoff.pause(&"same", now).unwrap_or_default();
            now += pause;
            pause.as_millis()
        };
        (0..8).map(pause).collect()
    }

    #[test]
    fn backs_off_from_failures_at_once_and_from_a_fight_soon() {
        assert_eq!(
            pauses(true),
            [200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]
        );
        assert_eq!(pauses(false), [0, 0, 0, 0, 200, 400, 800, 1600]);
    }
}
