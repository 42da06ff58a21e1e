//! The wall clock, and how far it has been stepped.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use crate::time::Timestamp;

/// Less than this is the noise of reading two clocks.
const SMALLEST_STEP: Duration = Duration::from_millis(50);

/// Clones are the same clock.
#[derive(Clone)]
pub struct Clock {
    origin: Instant,
    injected_micros: Arc<AtomicI64>,
}

#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub now: Timestamp,
    /// When the clock was made, as it tells time now. Only a step changes this.
    origin: Timestamp,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            origin: Instant::now(),
            injected_micros: Arc::default(),
        }
    }
}

impl Clock {
    /// Steps this clock, and not the machine's.
    pub fn step(&self, by: chrono::TimeDelta) {
        let micros = by.num_microseconds().unwrap_or_default();
        self.injected_micros.fetch_add(micros, Ordering::Relaxed);
    }

    pub fn now(&self) -> Timestamp {
        let injected = self.injected_micros.load(Ordering::Relaxed);
        Timestamp::from_micros(Timestamp::now().as_micros().saturating_add(injected))
    }

    pub(super) fn read(&self) -> Reading {
        let now = self.now();
        Reading {
            now,
            origin: now - self.origin.elapsed(),
        }
    }
}

impl Reading {
    /// How far the clock has jumped forward since `earlier`, if it has.
    pub fn step_since(self, earlier: Self) -> Option<Duration> {
        Some(self.origin.since(earlier.origin)).filter(|step| *step >= SMALLEST_STEP)
    }
}
