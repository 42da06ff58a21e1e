//! The wall clock, and how far it has been stepped.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use crate::reconcile::Time;
use crate::time::Timestamp;

/// Clones are the same clock.
#[derive(Clone)]
pub struct Clock {
    origin: Instant,
    injected_micros: Arc<AtomicI64>,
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

    /// The time, with all steps so far.
    pub fn now(&self) -> Timestamp {
        let injected = self.injected_micros.load(Ordering::Relaxed);
        Timestamp::from_micros(Timestamp::now().as_micros().saturating_add(injected))
    }

    pub(super) fn read(&self) -> Time {
        Time {
            now: self.now(),
            uptime: self.origin.elapsed(),
        }
    }
}
