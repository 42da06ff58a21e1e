//! Sends requests on a fixed schedule.
//!
//! Latency counts from when a request was due. Counting from when it left would hide a stall,
//! since the requests that the stall held back would each look fast.

use std::collections::BTreeMap;

use std::time::Duration;

use futures::future::join_all;
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::sender::{Sender, cause};
use super::{Outcome, Tally};
use crate::outbound::http::Direct;
use crate::tester::order::{End, Load};

/// A request that is later than this is left out, so that no flood follows a stall.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// The requests of this long are due together. Waking up for each would cost more than sending it.
const BATCH_SECONDS: f64 = 0.01;
/// How much of a body is searched for the expected text.
const SEARCHED_BYTES: usize = 64 << 10;

struct Report {
    /// By status, or by the cause of having none.
    answers: BTreeMap<Result<u16, String>, u64>,
    micros: Histogram<u64>,
    /// The places in the schedule that were used, and those that were not.
    taken: u64,
    left_out: u64,
}

struct Run<'a> {
    load: &'a Load,
    sender: Sender,
    tally: &'a Tally,
    start: Instant,

    report: Mutex<Report>,
}

pub async fn run(load: &Load, direct: Direct, tally: &Tally) -> Outcome {
    let micros = Histogram::new_with_max(Duration::from_hours(1).as_micros() as u64, 2)
        .map_err(|error| error.to_string())?;
    let sender = Sender::new(&load.target, direct)
        .map_err(cause)
        .inspect_err(|cause| tally.add(Some(cause.clone())))?;
    let run = Run {
        load,
        sender,
        tally,
        start: Instant::now(),

        report: Mutex::new(Report {
            answers: BTreeMap::new(),
            micros,
            taken: 0,
            left_out: 0,
        }),
    };
    join_all((0..load.workers).map(|_| run.work())).await;
    Ok(run
        .report
        .lock()
        .summary(run.start.elapsed(), load.is_paced))
}

impl Run<'_> {
    async fn work(&self) {
        while let Some(due) = self.next_due() {
            sleep_until(due).await;
            let from = if self.load.is_paced {
                due
            } else {
                Instant::now()
            };
            // Boxed, so that a worker that waits for its turn holds little memory.
            Box::pin(self.send(from)).await;
        }
    }

    /// Takes the next place in the schedule. `None` at its end.
    fn next_due(&self) -> Option<Instant> {
        let (load, elapsed) = (self.load, self.start.elapsed());
        let mut report = self.report.lock();
        let too_late = (elapsed.saturating_sub(LONGEST_DELAY).as_secs_f64() * load.rate) as u64;
        let slot = (report.taken + report.left_out).max(too_late);
        let batch = ((load.rate * BATCH_SECONDS) as u64).clamp(1, load.workers.into());
        let offset = Duration::try_from_secs_f64((slot - slot % batch) as f64 / load.rate).ok()?;
        let is_over = match load.end {
            End::After(duration) => offset >= duration || elapsed >= duration && !load.is_paced,
            End::Requests(count) => report.taken >= count,
        };
        let due = self.start.checked_add(offset).filter(|_| !is_over)?;
        (report.left_out, report.taken) = (slot - report.taken, report.taken + 1);
        Some(due)
    }

    async fn send(&self, from: Instant) {
        let expectation = self.load.expectation.as_ref();
        let keep = if expectation.is_some_and(|it| it.body.is_some()) {
            SEARCHED_BYTES
        } else {
            0
        };
        let response = self.sender.send(keep).await.map_err(cause);
        if let Some(expectation) = expectation {
            self.tally.add(match &response {
                Ok(response) => expectation.shortfall(response.status.as_u16(), &response.body),
                Err(cause) => Some(format!("no response ({cause})")),
            });
        }
        let mut report = self.report.lock();
        report
            .micros
            .saturating_record(from.elapsed().as_micros() as u64);
        *report
            .answers
            .entry(response.map(|it| it.status.as_u16()))
            .or_default() += 1;
    }
}

impl Report {
    fn summary(&self, took: Duration, is_paced: bool) -> String {
        let (count, seconds) = (self.micros.len(), took.as_secs_f64());
        let [median, slow, slowest] =
            [0.5, 0.99, 1.0].map(|share| self.micros.value_at_quantile(share) as f64 / 1000.0);
        let mut lines = vec![
            format!(
                "Sent {count} requests in {seconds:.1}s, {:.1} a second.",
                count as f64 / seconds
            ),
            format!(
                "Latency: median {median:.1} ms, 99th percentile {slow:.1} ms, slowest {slowest:.1} ms."
            ),
        ];
        if is_paced && self.left_out > 0 {
            lines.push(format!(
                "{} more were left out, because every worker was still waiting for a response.",
                self.left_out
            ));
        }
        lines.extend(self.answers.iter().map(|(answer, count)| match answer {
            Ok(status) => format!("[{status}] {count} responses"),
            Err(cause) => format!("[{cause}] {count} errors"),
        }));
        lines.join("\n") + "\n"
    }
}
