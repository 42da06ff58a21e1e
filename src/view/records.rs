//! Finding a Canary's records: list [`KIND`] in its namespace by [`selector`], [`decode`] each
//! object, and give the results to [`find`]. Without the right to list, give them none.

use std::time::Duration;

use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::json;

use super::stored::{MAX_TEXT_BYTES, StoredCanary, make_printable};
use crate::api::RolloutRecord;
use crate::text::line;
use crate::time::Timestamp;
use crate::workload::record_object::record_in;
pub use crate::workload::record_object::{KIND, selector};

const LAST_WRITE_WITHIN: Duration = Duration::from_secs(10);

/// `None` unless the object holds a record in this version's format. Every text in it is safe to print.
pub fn decode(object: &DynamicObject) -> Option<RolloutRecord> {
    let mut record = record_in(object)?;
    // The lines of a log keep their indentation.
    let mut logs = std::mem::take(&mut record.logs);
    for log in &mut logs {
        let texts = [&mut log.pod, &mut log.container].into_iter();
        texts
            .chain(&mut log.lines)
            .for_each(|text| *text = line(text, MAX_TEXT_BYTES));
    }
    let mut rest = json!(record);
    make_printable(&mut rest);
    let rest = RolloutRecord::deserialize(rest).ok()?;
    Some(RolloutRecord { logs, ..rest })
}

/// The numbers of the rollouts that status lists, newest first.
pub fn numbers(canary: &StoredCanary) -> impl Iterator<Item = u32> {
    let status = &canary.status;
    let running = status.rollout.iter().map(|_| status.attempt);
    running.chain(status.history.iter().map(|past| past.attempt))
}

/// The best record of the rollout with this number, or of the newest: the stored one, brought up to
/// date from status, or else what status alone says. Its `source` tells which.
pub fn find(
    canary: &StoredCanary,
    stored: &[RolloutRecord],
    number: Option<u32>,
) -> Option<RolloutRecord> {
    let number = number.or_else(|| numbers(canary).next())?;
    let outline = RolloutRecord::from_status(&canary.status, number)?;
    let Some(stored) = stored.iter().find(|it| it.is_same_rollout(&outline)) else {
        return Some(outline);
    };
    let mut record = stored.clone();
    // The record may have been read after the Canary, and be the newer of the two.
    if canary.status.last_transition_time >= Some(record.updated) {
        record.catch_up(&canary.status);
    }
    Some(record)
}

/// Whether the last rollout has only just ended, and the controller is still to store that.
pub fn lack_last_write(canary: &StoredCanary, stored: &[RolloutRecord], now: Timestamp) -> bool {
    let last = canary.status.history.first();
    last.is_some_and(|past| {
        let is_whole =
            |record: &RolloutRecord| record.number == past.attempt && record.end.is_some();
        now.since(past.end) < LAST_WRITE_WITHIN && !stored.iter().any(is_whole)
    })
}
