//! The commands without a cluster, run as a user runs them.

#![allow(clippy::unwrap_used)]

mod check;
mod connection;
mod dashboard;
mod files;
mod import;
mod onboarding;
mod policies;
mod routes;
mod simulate;
#[path = "../snapshots/mod.rs"]
mod snapshots;
mod templates;
mod usage;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

const PROGRAM: &str = env!("CARGO_BIN_EXE_serin");
const EXAMPLE: &str = include_str!("../../examples/metric-template.yaml");

/// No test may reach the cluster of the person who runs it.
fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("KUBECONFIG", "no-such-file");
    command
}

fn serin(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    let mut command = isolated(PROGRAM);
    command.args(arguments).stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may refuse before it has read all.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap()
}

fn stdout(output: &Output) -> &str {
    str::from_utf8(&output.stdout).unwrap()
}

fn refusal(arguments: &[&str], file: &str) -> String {
    let output = serin(arguments, file);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in: {text}");
}

fn empty_folder(name: &str) -> PathBuf {
    let name = format!("{name}-{}", std::process::id());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}
