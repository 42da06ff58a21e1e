//! From a hook's `metadata` to the work that it asks for. Nothing here does I/O.

mod curl;
mod hey;
mod line;
mod structured;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

pub use self::curl::Curl;
pub use self::structured::Expectation;
use super::call::{Call, Refusal};
use super::work::{Concord, Ngrinder};
use crate::messages::parse_url;
use crate::text::quoted;

const MAX_HEADERS: usize = 64;
const MAX_WORKERS: u32 = 1000;
/// These differ between calls that mean the same task.
const INCIDENTAL_KEYS: [&str; 5] = [
    "logCmdOutput",
    "returnCmdOutput",
    "eventMessage",
    "eventType",
    "timestamp",
];

pub struct Order {
    pub work: Work,
    pub mode: Mode,
    /// Equal for calls that mean the same task.
    pub identity: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Background {
        logs_output: bool,
    },
    /// In the background, but each call is answered by the recent responses.
    Judged {
        max_error_percent: f64,
    },
    Blocking {
        returns_output: bool,
    },
}

#[derive(Debug)]
pub enum Work {
    Load(Load),
    Curl(Curl),
    Check(Target, Expectation),
    /// A program and its arguments.
    Program(String, Vec<String>),
    Concord(Concord),
    Ngrinder(Ngrinder),
}

/// A request, and how to send it.
#[derive(Clone, Debug)]
pub struct Target {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub timeout: Duration,
    pub connect_timeout: Option<Duration>,
    pub follows_redirects: bool,
    pub verifies_tls: bool,
    pub keeps_connections: bool,
    /// Over TLS, where the server agrees.
    pub offers_http2: bool,
}

#[derive(Debug)]
pub struct Load {
    pub target: Target,
    pub workers: u32,
    /// Requests a second, over all workers.
    pub rate: f64,
    /// If not, the rate is only a ceiling, and a request that goes later is not late.
    pub is_paced: bool,
    pub end: End,
    pub expectation: Option<Expectation>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    After(Duration),
    Requests(u64),
}

/// Why a command line cannot run inside the tester.
#[derive(Debug, PartialEq)]
enum Obstacle {
    /// It uses this, which only a real shell or program has.
    Needs(String),
    Invalid(String),
}

impl From<String> for Obstacle {
    fn from(problem: String) -> Self {
        Self::Invalid(problem)
    }
}

impl Order {
    pub fn of(call: &Call, allow_shell: bool) -> Result<Self, Refusal> {
        let metadata = &call.metadata;
        if metadata.is_empty() {
            return Err(Refusal::invalid(
                "metadata is missing; give the hook metadata.cmd or metadata.type",
            ));
        }
        let mut identity = metadata.clone();
        identity.retain(|key, _| !INCIDENTAL_KEYS.contains(&key.as_str()));
        let is_on = |key: &str| {
            metadata
                .get(key)
                .is_some_and(|it| ["true", "t", "1"].contains(&it.to_lowercase().as_str()))
        };
        let background = Mode::Background {
            logs_output: is_on("logCmdOutput"),
        };
        let blocking = Mode::Blocking {
            returns_output: is_on("returnCmdOutput"),
        };
        let command = || {
            let command = metadata.get("cmd").filter(|it| !it.trim().is_empty());
            command.ok_or(Refusal::invalid(
                "metadata.cmd is missing; set it to the command to run",
            ))
        };
        let with_shell = |what: &str, work: Work| {
            if allow_shell {
                Ok(work)
            } else {
                Err(Refusal::forbidden(format!(
                    "{what} needs a tester that runs with --allow-shell, in an image that has the tools; only plain hey and curl lines run without"
                )))
            }
        };
        let line = |shell: &str| match built_in(command()?) {
            Ok(work) => Ok(work),
            Err(Obstacle::Invalid(problem)) => {
                Err(Refusal::invalid(format!("metadata.cmd: {problem}")))
            }
            Err(Obstacle::Needs(what)) => with_shell(
                &what,
                Work::Program(shell.into(), vec!["-c".into(), command()?.clone()]),
            ),
        };
        let tool = |name: &str| {
            with_shell(
                name,
                Work::Program(
                    name.into(),
                    command()?.split_whitespace().map(String::from).collect(),
                ),
            )
        };
        let (work, mode) = match metadata.get("type").map_or("cmd", String::as_str) {
            "cmd" => (line("sh")?, background),
            "bash" => (line("bash")?, blocking),
            "helm" | "helmv3" => (tool("helm")?, blocking),
            "kubectl" => (tool("kubectl")?, blocking),
            // It sends a file of the caller's choice to a server of the caller's choice.
            "concord" => (
                with_shell(
                    "concord, which reads a file,",
                    Work::Concord(Concord::of(metadata).map_err(Refusal::invalid)?),
                )?,
                blocking,
            ),
            "ngrinder" => (
                Work::Ngrinder(Ngrinder::of(metadata).map_err(Refusal::invalid)?),
                background,
            ),
            "load" => {
                structured::load(&identity, call.address.as_deref()).map_err(Refusal::invalid)?
            }
            "check" => (
                structured::check(&identity, call.address.as_deref()).map_err(Refusal::invalid)?,
                blocking,
            ),
            other => {
                let known = "load, check, cmd, bash, helm, helmv3, kubectl, concord or ngrinder";
                return Err(Refusal::invalid(format!(
                    "metadata.type {} is unknown; use {known}",
                    quoted(other)
                )));
            }
        };
        Ok(Self {
            work,
            mode,
            identity,
        })
    }
}

fn built_in(command: &str) -> Result<Work, Obstacle> {
    let pipeline = line::pipeline(command)?;
    let programs: Vec<_> = pipeline
        .iter()
        .map(|words| words.first().map_or("", String::as_str))
        .collect();
    match (&programs[..], &pipeline[..]) {
        (["hey"], [hey]) => hey::parse(hey).map(Work::Load),
        (["curl"], [curl]) => Curl::parse(curl, None).map(Work::Curl),
        (["curl", "grep"], [curl, grep]) => Curl::parse(curl, Some(grep)).map(Work::Curl),
        _ => Err(Obstacle::Needs(quoted(&programs.join(" | ")))),
    }
}

impl Work {
    /// For the log. A command line may hold a credential.
    pub fn name(&self) -> &str {
        match self {
            Self::Load(_) => "load",
            Self::Curl(_) => "curl",
            Self::Check(..) => "check",
            Self::Program(program, _) => program,
            Self::Concord(_) => "concord",
            Self::Ngrinder(_) => "ngrinder",
        }
    }
}

impl Target {
    pub fn get(url: &str) -> Result<Self, String> {
        Ok(Self {
            method: Method::GET,
            url: parse_url(url).map_err(|problem| {
                format!("its address {problem}; write one such as http://shop-canary.prod/")
            })?,
            headers: HeaderMap::new(),
            body: None,
            timeout: Duration::from_secs(20),
            connect_timeout: None,
            follows_redirects: false,
            verifies_tls: true,
            keeps_connections: true,
            offers_http2: false,
        })
    }

    fn set_method(&mut self, method: &str) -> Result<(), String> {
        self.method = method
            .to_uppercase()
            .parse()
            .map_err(|_| format!("{} is no HTTP method", quoted(method)))?;
        Ok(())
    }

    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        let header = HeaderName::try_from(name.trim())
            .ok()
            .zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
        let (name, value) = header.ok_or(format!(
            "the header {} has a character that HTTP does not allow",
            quoted(name)
        ))?;
        self.headers.insert(name, value);
        (self.headers.len() <= MAX_HEADERS)
            .then_some(())
            .ok_or(format!("it has over {MAX_HEADERS} headers"))
    }

    fn set_header_line(&mut self, line: &str) -> Result<(), String> {
        let (name, value) = line
            .split_once(':')
            .ok_or("a header has no colon; write it as \"Name: value\"")?;
        self.set_header(name, value)
    }

    pub fn log_in(&mut self, username: &str, password: &[u8]) {
        let header = crate::messages::basic(username.as_bytes(), password);
        self.headers
            .extend(header.map(|value| (reqwest::header::AUTHORIZATION, value)));
    }

    /// `pair` is `username:password`.
    fn log_in_as(&mut self, pair: &str) {
        let (username, password) = pair.split_once(':').unwrap_or((pair, ""));
        self.log_in(username, password.as_bytes());
    }
}

fn workers(count: u64) -> Result<u32, String> {
    let count = u32::try_from(count)
        .ok()
        .filter(|count| (1..=MAX_WORKERS).contains(count));
    count.ok_or(format!(
        "the number of workers must be from 1 to {MAX_WORKERS}"
    ))
}

/// A number that is not negative.
fn number(name: &str, text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or(format!(
        "{name} must be a number such as 10 or 0.5, not {}",
        quoted(text)
    ))
}

/// Zero means no limit, which leaves that of the whole task.
fn seconds(name: &str, text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24);
    let seconds = Duration::try_from_secs_f64(number(name, text)?).unwrap_or(LONGEST);
    Ok(if seconds.is_zero() {
        LONGEST
    } else {
        seconds.min(LONGEST)
    })
}
