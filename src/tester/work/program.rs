//! Runs a program in a process group of its own, so that all that it starts ends with it.

use std::io;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;

use super::{MAX_OUTPUT_BYTES, Outcome};
use crate::text::ending;

const QUOTED_BYTES: usize = 200;

struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // An error only says that the group has ended already.
        let _ = self
            .0
            .map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

pub async fn run(program: &str, arguments: &[String]) -> Outcome {
    let (status, output) =
        execute(program, arguments)
            .await
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    format!("the tester's image has no {program}; build one that has it")
                }
                _ => format!("cannot run {program}: {error}"),
            })?;
    let output = String::from_utf8_lossy(&output);
    if status.success() {
        Ok(output.into())
    } else {
        Err(format!(
            "{program} ended with {status}: {}\n\n{output}",
            ending(&output, QUOTED_BYTES)
        ))
    }
}

/// Gives the end of what it wrote to both of its outputs.
async fn execute(program: &str, arguments: &[String]) -> io::Result<(ExitStatus, Vec<u8>)> {
    let (reader, writer) = io::pipe()?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()?;
    let _group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let mut reader = Receiver::from_owned_fd(reader.into())?;
    let mut output = Vec::with_capacity(2 * MAX_OUTPUT_BYTES);
    while reader.read_buf(&mut output).await? > 0 {
        output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
    }
    Ok((child.wait().await?, output))
}
