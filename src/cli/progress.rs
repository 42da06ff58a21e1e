//! A line on a terminal that says how far a long command is.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use super::output::tell;

const PAUSE: Duration = Duration::from_millis(250);

/// It erases its line when it is dropped, so that the result or the error stands alone.
pub struct Progress {
    things: &'static str,
    done: usize,
    total: usize,
    updated: Instant,
    /// Of the line that is shown.
    width: usize,
}

impl Progress {
    pub fn new(things: &'static str, total: usize) -> Self {
        Self {
            things,
            done: 0,
            total,
            updated: Instant::now(),
            width: 0,
        }
    }

    pub fn advance(&mut self) {
        self.done += 1;
        if self.updated.elapsed() >= PAUSE && io::stderr().is_terminal() {
            let line = format!("{} of {} {}", self.done, self.total, self.things);
            tell(&format!("\r{line}"));
            (self.updated, self.width) = (Instant::now(), line.len());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.width > 0 {
            tell(&format!("\r{}\r", " ".repeat(self.width)));
        }
    }
}
