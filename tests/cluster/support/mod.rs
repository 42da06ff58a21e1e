//! What the cluster tests share. Each test has a namespace of its own.

mod app;
mod argo_cd;
mod background;
mod cli;
mod controller;
mod endpoint;
mod legacy;
mod namespace;
mod process;
mod proxy;
mod route;
mod traffic;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
pub use serin::api::{
    ConditionType, Outcome, Phase, ProblemReason, Reason, RouteReason, RouteState,
};
pub use serin::time::Timestamp;

pub use self::app::*;
pub use self::argo_cd::*;
pub use self::background::*;
pub use self::cli::*;
pub use self::controller::*;
pub use self::endpoint::*;
pub use self::legacy::*;
pub use self::namespace::*;
pub use self::process::*;
pub use self::proxy::*;
pub use self::route::*;
pub use self::traffic::*;

/// The address at which pods reach the tests and Prometheus.
pub const NODE: &str = "10.200.0.1";
pub const PROMETHEUS: &str = "http://10.200.0.1:9090";

/// How long a condition may take. Only a failing test waits this long.
const PATIENCE: Duration = seconds(240);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Waits until `probe` finds something.
pub async fn found<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    found(what, async || holds().await.then_some(())).await;
}

/// For tests of what must not happen before, or must happen after, a stored time.
pub async fn sleep_until(time: Timestamp) {
    tokio::time::sleep(time.since(Timestamp::now())).await;
}

/// `base` after the JSON merge patch `changes`: objects merge, lists replace and null removes.
pub fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}

/// Runs a program of the lab. Gives its output, or its errors if it fails.
pub fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// Runs kubectl with arguments that are separated by spaces.
pub fn kubectl(arguments: &str) -> Result<String, String> {
    run("kubectl", &arguments.split(' ').collect::<Vec<_>>())
}

pub fn lab_file(name: &str) -> PathBuf {
    let state = std::env::var("LAB_STATE").expect("start these tests with tests/cluster/run");
    PathBuf::from(state).join(name)
}

/// Repeatable chance.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }

    pub async fn sleep_up_to(&mut self, millis: u64) {
        tokio::time::sleep(Duration::from_millis(self.below(millis))).await;
    }
}

/// The seeds of `make soak`, which is the only one to ask for more than one.
pub fn soak_seeds() -> std::ops::Range<u64> {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("SERIN_SOAK_SEED", 4);
    first..first + setting("SERIN_SOAK_ROUNDS", 1)
}

/// Keeps a measurement for `tests/cluster/run` to print at the end.
pub fn measured(figure: &str) {
    let mut options = OpenOptions::new();
    let file = options.create(true).append(true).open(lab_file("measured"));
    let line = format!("{}: {figure}\n", test_name());
    file.unwrap().write_all(line.as_bytes()).unwrap();
}

/// How late the controller may act. Among others, it and the API server queue for the processor.
pub fn allowed_lateness() -> Duration {
    seconds(if test_name().contains("::alone_") {
        1
    } else {
        3
    })
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}
