//! The `serin` command, run as a user runs it.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::*;

pub const SERIN: &str = env!("CARGO_BIN_EXE_serin");

/// A command that has been started. Killed when dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    printed: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::null()).kill_on_drop(true);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self {
            stdout: BufReader::new(child.stdout.take().unwrap()),
            child,
            printed: String::new(),
        }
    }

    pub async fn prints(&mut self, part: &str) {
        let start = self.printed.len();
        while !self.printed[start..].contains(part) {
            let read = timeout(PATIENCE, self.stdout.read_line(&mut self.printed)).await;
            let has_more = read.is_ok_and(|bytes| bytes.unwrap() > 0);
            assert!(has_more, "no {part:?} in {}", self.printed);
        }
    }

    pub fn goes_on(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Gives its output and then its errors, with their lines unwrapped.
    pub async fn exits(mut self, code: i32) -> String {
        let rest = self.stdout.read_to_string(&mut self.printed);
        let has_ended = timeout(PATIENCE, rest).await.is_ok();
        assert!(has_ended, "it goes on after {}", self.printed);
        let output = self.child.wait_with_output().await.unwrap();
        let text = self.printed + str::from_utf8(&output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub async fn succeeds(self) -> String {
        self.exits(0).await
    }
}

impl Namespace {
    /// Starts `serin` here, with arguments that are separated by spaces.
    pub fn serin(&self, arguments: &str) -> Running {
        let mut command = Command::new(SERIN);
        Running::start(command.args(arguments.split(' ')).args(["-n", &self.name]))
    }

    /// Starts a script in `folder`, with `serin` and its kubectl plugin installed there.
    pub fn shell(&self, folder: &Path, script: &str) -> Running {
        for name in ["serin", "kubectl-serin"] {
            let _ = std::os::unix::fs::symlink(SERIN, folder.join(name));
        }
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(folder);
        Running::start(command.env("PATH", path).env("NAMESPACE", &self.name))
    }

    /// An empty folder, which goes with the lab.
    pub fn folder(&self) -> PathBuf {
        let folder = lab_file(&format!("files/{}", self.name));
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// Lets `user` do this to Canaries here, and nothing else.
    pub fn grant(&self, user: &str, verbs: &str) {
        let role = format!("create role {user} --resource=canaries.flagger.app --verb={verbs}");
        self.kubectl(&role).unwrap();
        let binding = format!("create rolebinding {user} --role={user} --user={user}");
        self.kubectl(&binding).unwrap();
    }
}

/// The first code block after a heading in `docs/`.
pub fn documented(page: &str, heading: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR")));
    let text = text.unwrap();
    let (_, section) = text.split_once(&format!("# {heading}\n")).unwrap();
    let (_language, code) = section
        .split("```")
        .nth(1)
        .unwrap()
        .split_once('\n')
        .unwrap();
    code.into()
}
