//! Answering the two request annotations, each exactly once.

use super::signature::Signature;
use super::verbs;
use crate::api::{
    COMMAND_ANNOTATION, CanaryStatus, Command, CommandAnswer, Reason, Refresh, Requests, Verb,
};
use crate::rollout::Event;
use crate::rollout::context::Context;
use crate::rollout::decision::MAX_MESSAGE_BYTES;
use crate::rollout::stage::Stage;
use crate::rollout::state::State;
use crate::text::excerpt;
use crate::time::Timestamp;

const MAX_ANSWER_BYTES: usize = 800;
const MAX_TOKEN_BYTES: usize = 100;
/// Lets a time in milliseconds be a serial, and keeps a slip from using up all numbers.
const MAX_SERIAL_STEP: u64 = 10_000_000_000_000;

/// The fields of status that answer requests.
#[derive(Clone, Debug, Default)]
pub struct Answers {
    commands: Vec<CommandAnswer>,
    last_serial: Option<u64>,
    pub(super) refresh: Option<Refresh>,
}

/// A command that has no answer yet.
struct Received {
    id: String,
    action: Option<Verb>,
    serial: Option<u64>,
    signature: Signature,
    /// The error is why it must not act.
    command: Result<Command, String>,
}

pub fn answer(cx: &mut Context, state: &mut State, stage: &mut Stage) {
    let (requests, answers) = (&cx.observed.requests, &mut state.commands.answers);
    let live = state.workloads.revisions.live(cx);
    cx.needs_fresh_read |=
        answers.confirm_refresh(requests, live.map(|live| live.revision.id.to_string()));
    if let Some(received) = answers.receive(requests, cx.old_status, cx.now) {
        cx.needs_fresh_read = true;
        let first = cx.events.len();
        let command = received.command.as_ref().map_err(String::clone);
        let result = command.and_then(|command| verbs::execute(cx, state, stage, command));
        let event = state
            .commands
            .answers
            .add(received, result, state.history.attempt(), cx.now);
        // Ahead of what the command has caused.
        cx.events.insert(first, event);
    }
}

/// Refuses the requests to a Canary that has no plan to work by.
pub fn refuse(
    status: &mut CanaryStatus,
    requests: &Requests,
    why: &str,
    now: Timestamp,
) -> Option<Event> {
    let mut answers = Answers::of(status);
    answers.confirm_refresh(requests, Err(why.into()));
    let received = answers.receive(requests, status, now);
    let event =
        received.map(|received| answers.add(received, Err(why.into()), status.attempt, now));
    answers.write_to(status);
    event
}

impl Answers {
    pub fn of(status: &CanaryStatus) -> Self {
        Self {
            commands: status.commands.clone(),
            last_serial: status.last_command_serial,
            refresh: status.refresh.clone(),
        }
    }

    pub fn write_to(&self, status: &mut CanaryStatus) {
        status.commands.clone_from(&self.commands);
        status.last_command_serial = self.last_serial;
        status.refresh.clone_from(&self.refresh);
    }

    /// Whether there was a new request.
    fn confirm_refresh(&mut self, requests: &Requests, revision: Result<String, String>) -> bool {
        let token = requests
            .refresh
            .as_ref()
            .map(|token| excerpt(token, MAX_TOKEN_BYTES));
        let answered = self.refresh.as_ref().map(|refresh| &refresh.token);
        let Some(token) = token.filter(|token| Some(token) != answered) else {
            return false;
        };
        self.refresh = Some(Refresh {
            token,
            error: revision
                .as_ref()
                .err()
                .map(|why| excerpt(why, MAX_MESSAGE_BYTES)),
            revision: revision.ok(),
        });
        true
    }

    fn receive(
        &mut self,
        requests: &Requests,
        before: &CanaryStatus,
        now: Timestamp,
    ) -> Option<Received> {
        let text = requests.command.as_ref()?;
        let id = Command::id(text);
        if self.commands.iter().any(|answer| answer.id == id) {
            return None;
        }
        let command = serde_json::from_str::<Command>(text).map_err(|error| {
            let error = excerpt(&error.to_string(), 200);
            format!("The annotation {COMMAND_ANNOTATION} is no command: {error}.")
        });
        let earlier = self.last_serial;
        Some(Received {
            id,
            signature: command.as_ref().map(Signature::of).unwrap_or_default(),
            action: command.as_ref().ok().map(|command| command.action),
            command: command.and_then(|command| self.admit(command, before, now)),
            serial: self.last_serial.filter(|_| self.last_serial != earlier),
        })
    }

    /// A refused command uses up its serial too, so that it cannot act when it is applied again later.
    fn admit(
        &mut self,
        command: Command,
        status: &CanaryStatus,
        now: Timestamp,
    ) -> Result<Command, String> {
        let last = self.last_serial.unwrap_or(0);
        let next = last.saturating_add(1);
        if command.serial < next {
            return Err(format!(
                "Its serial is used up; a new command needs {next} or more."
            ));
        }
        if command.serial - last > MAX_SERIAL_STEP {
            return Err(format!("Its serial is far too high; use {next}."));
        }
        self.last_serial = Some(command.serial);
        if let Some(expiry) = command.expires.filter(|expiry| *expiry <= now) {
            return Err(format!(
                "Its sender stopped waiting at {expiry}, and the controller read it at {now}."
            ));
        }
        command.require_current(status)?;
        Ok(command)
    }

    /// Stores the answer, and gives its Event.
    fn add(
        &mut self,
        received: Received,
        result: Result<String, String>,
        attempt: u32,
        now: Timestamp,
    ) -> Event {
        let accepted = result.is_ok();
        let (Ok(message) | Err(message)) = result;
        let name = received
            .action
            .map_or("a command".into(), |action| format!("`{action}`"));
        let signed = received.signature.sentences();
        let answer = CommandAnswer {
            author: received.signature.author,
            reason: received.signature.reason,
            id: received.id,
            action: received.action,
            serial: received.serial,
            attempt,
            at: now,
            accepted,
            message: excerpt(&message, MAX_ANSWER_BYTES),
        };
        self.commands.insert(0, answer);
        self.commands.truncate(CommandAnswer::KEPT);
        if accepted {
            Event::normal(
                Reason::CommandAccepted,
                &format!("Accepted {name}. {message}{signed}"),
            )
        } else {
            Event::warning(
                Reason::CommandRefused,
                &format!("Refused {name}. {message}{signed}"),
            )
        }
    }
}
