//! Answering the two request annotations, each exactly once.

use super::verbs;
use crate::api::{
    COMMAND_ANNOTATION, CanaryStatus, Command, CommandAnswer, Reason, Refresh, Requests, Verb,
};
use crate::rollout::Notice;
use crate::rollout::pass::{MAX_MESSAGE_BYTES, Pass, notice};
use crate::rollout::state::Stage;
use crate::text::excerpt;
use crate::time::Timestamp;

const KEPT_ANSWERS: usize = 20;
const MAX_ANSWER_BYTES: usize = 400;
const MAX_TOKEN_BYTES: usize = 100;
/// Lets a time in milliseconds be a serial, and keeps a slip from using up all numbers.
const MAX_SERIAL_STEP: u64 = 10_000_000_000_000;

pub fn answer(pass: &mut Pass, stage: &mut Stage) {
    let requests = &pass.seen.requests;
    let revision = pass.live().map(|live| live.revision.id.to_string());
    pass.needs_fresh_read |= confirm_refresh(&mut pass.status, requests, revision);
    if let Some(received) = Received::new(&mut pass.status, requests) {
        pass.needs_fresh_read = true;
        let first = pass.notices.len();
        let command = received.command.as_ref().map_err(String::clone);
        let result = command.and_then(|command| verbs::obey(pass, stage, command));
        // Ahead of what the command has caused.
        let notice = received.answer(&mut pass.status, result, pass.now);
        pass.notices.insert(first, notice);
    }
}

/// For a Canary that has no plan to work by.
pub fn refuse(
    status: &mut CanaryStatus,
    requests: &Requests,
    why: &str,
    now: Timestamp,
) -> Option<Notice> {
    confirm_refresh(status, requests, Err(why.into()));
    Some(Received::new(status, requests)?.answer(status, Err(why.into()), now))
}

/// Whether there was a new request.
fn confirm_refresh(
    status: &mut CanaryStatus,
    requests: &Requests,
    revision: Result<String, String>,
) -> bool {
    let token = (requests.refresh.as_ref()).map(|token| excerpt(token, MAX_TOKEN_BYTES));
    let answered = status.refresh.as_ref().map(|refresh| &refresh.token);
    let Some(token) = token.filter(|token| Some(token) != answered) else {
        return false;
    };
    status.refresh = Some(Refresh {
        token,
        error: (revision.as_ref().err()).map(|why| excerpt(why, MAX_MESSAGE_BYTES)),
        revision: revision.ok(),
    });
    true
}

/// A command that has no answer yet.
struct Received {
    id: String,
    action: Option<Verb>,
    /// The error is why it must not act.
    command: Result<Command, String>,
}

impl Received {
    fn new(status: &mut CanaryStatus, requests: &Requests) -> Option<Self> {
        let text = requests.command.as_ref()?;
        let id = Command::id(text);
        if status.commands.iter().any(|answer| answer.id == id) {
            return None;
        }
        let command = serde_json::from_str::<Command>(text).map_err(|error| {
            let error = excerpt(&error.to_string(), 200);
            format!("The annotation {COMMAND_ANNOTATION} is no command: {error}.")
        });
        Some(Self {
            id,
            action: command.as_ref().ok().map(|command| command.action),
            command: command.and_then(|command| admit(status, command)),
        })
    }

    fn answer(
        self,
        status: &mut CanaryStatus,
        result: Result<String, String>,
        now: Timestamp,
    ) -> Notice {
        let accepted = result.is_ok();
        let (Ok(message) | Err(message)) = result;
        let name = (self.action).map_or("a command".into(), |action| format!("`{action}`"));
        let told = match accepted {
            true => notice(
                Reason::CommandAccepted,
                false,
                &format!("Accepted {name}. {message}"),
            ),
            false => notice(
                Reason::CommandRefused,
                true,
                &format!("Refused {name}. {message}"),
            ),
        };
        let answer = CommandAnswer {
            id: self.id,
            action: self.action,
            attempt: status.attempt,
            at: now,
            accepted,
            message: excerpt(&message, MAX_ANSWER_BYTES),
        };
        status.commands.insert(0, answer);
        status.commands.truncate(KEPT_ANSWERS);
        told
    }
}

/// A refused command uses up its serial too, so that it cannot act when it is applied again later.
fn admit(status: &mut CanaryStatus, command: Command) -> Result<Command, String> {
    let last = status.last_command_serial.unwrap_or(0);
    let next = last.saturating_add(1);
    if command.serial < next {
        return Err(format!(
            "Its serial is used up; a new command needs {next} or more."
        ));
    }
    if command.serial - last > MAX_SERIAL_STEP {
        return Err(format!("Its serial is far too high; use {next}."));
    }
    status.last_command_serial = Some(command.serial);
    let revision = status.last_applied_spec.as_deref().unwrap_or_default();
    if (command.revision.as_str(), command.attempt) != (revision, status.attempt) {
        return Err(format!(
            "It is for attempt {} of revision {}, but this is attempt {} of {revision}.",
            command.attempt,
            excerpt(&command.revision, 60),
            status.attempt
        ));
    }
    Ok(command)
}
