//! With `SERIN_TRACE=FOLDER`, each test writes a file with a line for every decision that it has led
//! to. Two runs that give equal folders have behaved alike, which is how to check a refactoring.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;

use serde_json::json;
use serin::sim::Turn;

pub fn write(turn: &Turn) {
    let Some(folder) = std::env::var_os("SERIN_TRACE") else {
        return;
    };
    let path = Path::new(&folder).join(std::thread::current().name().unwrap());
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    file.write_all(line(turn).as_bytes()).unwrap();
}

fn line(turn: &Turn) -> String {
    let decision = &turn.decision;
    let mut hasher = DefaultHasher::new();
    let events: Vec<_> = decision.events.iter().map(|it| &it.message).collect();
    let calls: Vec<_> = decision.calls.iter().map(|it| &it.key).collect();
    json!([decision.status, events, decision.wake_at])
        .to_string()
        .hash(&mut hasher);
    format!("{:?}", (&turn.writes, calls, decision.needs_fresh_read)).hash(&mut hasher);
    let (reason, digest) = (decision.status.reason, hasher.finish());
    format!("{} {reason:?} {digest:x}\n", turn.at)
}
