//! Keeps a record within its size, by thinning whichever part is the largest.

use serde::Serialize;

use crate::api::{CheckValue, RecordPart, RolloutRecord};

pub fn fit(record: &mut RolloutRecord) {
    while bytes(record) > RolloutRecord::MAX_BYTES {
        let (part, _) = sizes(record)
            .into_iter()
            .max_by_key(|(_, size)| *size)
            .unzip();
        let Some(part) = part else { return };
        let dropped = u32::try_from(thin(record, part)).unwrap_or(u32::MAX);
        if dropped == 0 {
            return;
        }
        let omitted = record.omitted.entry(part).or_default();
        *omitted = omitted.saturating_add(dropped);
    }
}

fn bytes(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |text| text.len())
}

fn sizes(record: &RolloutRecord) -> [(RecordPart, usize); 11] {
    let values = record.steps.iter().map(|step| bytes(&step.checks)).sum();
    let answers = record.gates.iter().map(|gate| bytes(&gate.answers)).sum();
    [
        (RecordPart::Fields, bytes(&record.diff)),
        (RecordPart::ConfigKeys, bytes(&record.configs)),
        (
            RecordPart::Steps,
            bytes(&record.steps).saturating_sub(values),
        ),
        (RecordPart::CheckValues, values),
        (RecordPart::LatestChecks, bytes(&record.checks)),
        (
            RecordPart::Gates,
            bytes(&record.gates).saturating_sub(answers),
        ),
        (RecordPart::GateAnswers, answers),
        (RecordPart::Problems, bytes(&record.problems)),
        (RecordPart::LogLines, bytes(&record.logs)),
        (RecordPart::Commands, bytes(&record.commands)),
        (RecordPart::Events, bytes(&record.events)),
    ]
}

/// Gives how many entries went.
fn thin(record: &mut RolloutRecord, part: RecordPart) -> usize {
    match part {
        RecordPart::Fields => drop_middle(&mut record.diff),
        RecordPart::ConfigKeys => {
            let configs = record.configs.iter_mut();
            let lists = configs.flat_map(|it| [&mut it.added, &mut it.changed, &mut it.removed]);
            let lists = Vec::from_iter(lists);
            let most = lists.iter().map(|list| list.len()).max();
            let longest = lists.into_iter().filter(|list| Some(list.len()) == most);
            match longest.map(drop_middle).sum() {
                0 => drop_middle(&mut record.configs),
                dropped => dropped,
            }
        }
        RecordPart::Steps => drop_middle(&mut record.steps),
        RecordPart::CheckValues => {
            let series = record.steps.iter_mut().flat_map(|step| &mut step.checks);
            match series
                .map(|series| drop_alternate(&mut series.values))
                .sum()
            {
                0 => drop_oldest_values(record),
                dropped => dropped,
            }
        }
        RecordPart::LatestChecks => drop_middle(&mut record.checks),
        RecordPart::Gates => drop_middle(&mut record.gates),
        RecordPart::GateAnswers => {
            let most = record.gates.iter().map(|gate| gate.answers.len()).max();
            let longest = record
                .gates
                .iter_mut()
                .filter(|it| Some(it.answers.len()) == most);
            longest.map(|gate| drop_middle(&mut gate.answers)).sum()
        }
        RecordPart::Problems => drop_middle(&mut record.problems),
        RecordPart::LogLines => {
            let longest = record.logs.iter_mut().max_by_key(|log| log.lines.len());
            longest.map_or(0, |log| {
                log.lines.drain(..log.lines.len().div_ceil(2)).count()
            })
        }
        RecordPart::Commands => drop_middle(&mut record.commands),
        RecordPart::Events => drop_middle(&mut record.events),
        RecordPart::Other(_) => 0,
    }
}

/// How a thing began and how it ended say the most.
fn drop_middle<T>(list: &mut Vec<T>) -> usize {
    let dropped = list.len().div_ceil(3);
    let first = (list.len() - dropped) / 2;
    list.drain(first..first + dropped).count()
}

/// Every other value goes, so that a chart keeps its span. The first, the last and those that
/// failed stay.
fn drop_alternate(values: &mut Vec<CheckValue>) -> usize {
    let (count, mut index, mut spare) = (values.len(), 0, 0);
    values.retain(|value| {
        index += 1;
        let is_kept = index == 1 || index == count || value.outcome.is_bad();
        spare += usize::from(!is_kept);
        is_kept || spare % 2 == 0
    });
    count - values.len()
}

fn drop_oldest_values(record: &mut RolloutRecord) -> usize {
    let mut steps: Vec<_> = record
        .steps
        .iter_mut()
        .filter(|it| !it.checks.is_empty())
        .collect();
    steps.truncate(steps.len().div_ceil(3));
    let series = steps.into_iter().flat_map(|step| step.checks.drain(..));
    series.map(|series| series.values.len().max(1)).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_record_that_is_too_large_in_every_part_is_brought_within_the_limit() {
        let (at, text) = ("2030-01-01T00:00:00Z", "\"é".repeat(100));
        let many = |count, item: Value| Value::from(vec![item; count]);
        let value = json!({ "at": at, "outcome": "Failed", "message": text });
        let series = json!({ "name": text, "values": many(3, value) });
        let answers = many(5, json!({ "at": at, "text": text }));
        let mut record: RolloutRecord = serde_json::from_value(json!({
            "diff": many(200, json!({ "path": text, "after": text })),
            "configs": many(50, json!({ "name": text, "added": many(5, json!(text)) })),
            "steps": many(100, json!({ "kind": "Analysis", "weight": 1, "start": at, "checks": [series] })),
            "checks": many(100, json!({ "name": text, "outcome": "NoData", "query": text })),
            "gates": many(50, json!({ "id": text, "reached": at, "outcome": "Opened", "answers": answers })),
            "problems": many(100, json!({ "side": "canary", "firstSeen": at, "reason": "CrashLoop", "message": text })),
            "logs": many(4, json!({ "side": "canary", "pod": "a", "container": "b", "lines": many(40, json!(text)) })),
            "commands": many(200, json!({ "id": "a", "attempt": 1, "at": at, "accepted": true, "message": text })),
            "events": many(200, json!({ "at": at, "reason": "CheckFailed", "message": text })),
        }))
        .unwrap();
        fit(&mut record);
        assert!(bytes(&record) <= RolloutRecord::MAX_BYTES);
        assert!(bytes(&record) > RolloutRecord::MAX_BYTES * 3 / 4);
        let omitted = |part| record.omitted[&part] as usize;
        assert_eq!(record.diff.len() + omitted(RecordPart::Fields), 200);
        assert_eq!(record.events.len() + omitted(RecordPart::Events), 200);
        assert!(!record.steps[record.steps.len() - 1].checks.is_empty());
    }
}
