//! Slows down a write that keeps failing, or that another controller keeps undoing.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Writes that take effect may follow one another this often without a pause.
const FREE_REPEATS: u32 = 4;
/// After this long without need, a repeat counts as new.
const QUIET: Duration = Duration::from_secs(5);

/// `T` tells one set of writes from another, and a new set is never held back. Times are the uptime.
pub struct Backoff<T> {
    last: Option<(T, Duration)>,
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
    /// The time left before `writes` may be tried again.
    pub fn pause(&self, writes: &T, now: Duration) -> Option<Duration> {
        let (_, not_before) = self.last.as_ref().filter(|(last, _)| last == writes)?;
        not_before.checked_sub(now).filter(|left| !left.is_zero())
    }

    pub fn tried(&mut self, writes: T, failed: bool, now: Duration) {
        let is_repeat = self
            .last
            .as_ref()
            .is_some_and(|(last, at)| *last == writes && now < *at + QUIET);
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
        self.last = Some((writes, now + pause.unwrap_or_default().min(LONGEST_PAUSE)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(failed: bool) -> Vec<u128> {
        let (mut backoff, mut now) = (Backoff::default(), Duration::ZERO);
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
