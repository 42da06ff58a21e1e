//! The command to type next.

use textwrap::core::display_width;

use super::stored::StoredCanary;
use super::style::pad;
use super::urgency::problems;
use super::{Style, Tone, silence};
use crate::api::Reason;
use crate::text::excerpt;
use crate::time::Timestamp;

/// The arguments for kubectl.
pub const FIND_CONTROLLER: &str = "get pods -A -l app.kubernetes.io/name=serin";

/// How the user reached this cluster.
#[derive(Clone, Debug)]
pub struct Invocation {
    program: &'static str,
    flags: String,
}

impl Invocation {
    pub fn new<'a>(
        program: &'static str,
        flags: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let flag = |(name, value)| format!(" {name} {}", quoted(value));
        let flags = flags.into_iter().map(flag).collect();
        Self { program, flags }
    }

    /// Each with a space before it.
    pub(super) fn flags(&self) -> &str {
        &self.flags
    }
}

pub(super) fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@".contains(c);
    if word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", excerpt(word, 4096).replace('\'', r"'\''"))
    }
}

/// The program, its arguments, and what that does.
pub type Suggestion = (&'static str, String, &'static str);

/// Each line can be pasted into a shell as it is.
pub fn lines(
    canary: &StoredCanary,
    now: Timestamp,
    invocation: &Invocation,
    style: Style,
) -> Vec<String> {
    let (commands, effects): (Vec<_>, Vec<_>) = suggestions(canary, now, invocation.program)
        .into_iter()
        .map(|(program, rest, effect)| (format!("{program} {rest}{}", invocation.flags), effect))
        .unzip();
    let width = commands.iter().map(|text| display_width(text)).max();
    let width = width.unwrap_or_default();
    let line = |(command, effect): (&String, &str)| {
        let (command, comment) = (style.paint(Tone::Strong, command), format!("  # {effect}"));
        if width + comment.len() <= style.width {
            pad(&command, width) + &style.paint(Tone::Faint, comment)
        } else {
            command
        }
    };
    let remedies = silence(canary, now).map(|silence| silence.remedies(invocation));
    // These are too long to have their comment beside them.
    let by_hand = remedies.into_iter().flatten().flat_map(|remedy| {
        let comment = style.paint(Tone::Faint, format!("# {}", remedy.effect));
        [comment, style.paint(Tone::Strong, remedy.command)]
    });
    let suggested = commands.iter().zip(effects).map(line);
    let status = &canary.status;
    let is_undone = matches!(
        status.reason,
        Some(Reason::Undone | Reason::FailedAfterPromotion)
    ) && status.applied_revision() != status.promoted_revision();
    let revert = is_undone.then(|| {
        style.paint(
            Tone::Strong,
            "# Revert the change in Git, so that your manifests match the primary.",
        )
    });
    revert.into_iter().chain(suggested).chain(by_hand).collect()
}

pub fn suggestions(
    canary: &StoredCanary,
    now: Timestamp,
    program: &'static str,
) -> Vec<Suggestion> {
    let (status, name, namespace) = (&canary.status, &canary.name, &canary.namespace);
    let serin = |verb: &str, effect| (program, format!("{verb} {name} -n {namespace}"), effect);
    let edit = |effect| {
        let arguments = format!("edit canary {name} -n {namespace}");
        ("kubectl", arguments, effect)
    };
    let abort = serin("abort", "roll back");
    let extend = (
        program,
        format!("extend {name} -n {namespace} --by 30m"),
        "take more time",
    );
    let force_helps = problems(canary).any(|(_, problem)| problem.force_helps);
    let force = force_helps.then(|| serin("force", "make room, with downtime"));
    if status.reason.is_none() || silence(canary, now).is_some() {
        return vec![("kubectl", FIND_CONTROLLER.into(), "is it running?")];
    }
    let is_promoted = status.applied_revision() == status.promoted_revision();
    let is_revert = status
        .undo
        .iter()
        .any(|it| Some(it.revision.as_str()) == status.applied_revision());
    let suggestions = match (status.reason, &status.rollout) {
        (Some(Reason::Suspended), _) => [Some(edit("unset spec.suspend")), None, None],
        (Some(Reason::InvalidSpec), _) => [Some(edit("correct the spec")), None, None],
        (Some(Reason::AdoptionBlocked), _) => {
            [Some(edit("correct it, or accept a loss")), None, None]
        }
        (Some(Reason::Paused), rollout) => [
            Some(serin("resume", "go on")),
            rollout.as_ref().map(|_| abort),
            None,
        ],
        (_, Some(rollout)) if rollout.gate.is_some() => [
            Some(serin("approve", "open the gate")),
            Some(extend),
            Some(abort),
        ],
        (_, Some(rollout)) if let Some(hold) = &rollout.hold => [
            hold.allows_override.then(|| {
                (
                    program,
                    format!("start {name} -n {namespace} --reason WHY"),
                    "skip the hold",
                )
            }),
            if is_revert {
                Some(serin("undo", "put that revision back now"))
            } else {
                Some(extend)
            },
            Some(serin("abort", "drop this release")),
        ],
        (_, Some(_)) if status.waiting.is_some() => [force, Some(extend), Some(abort)],
        (Some(Reason::Analysing), Some(_)) => [
            (status.failed_checks == 0 && !status.looks_worse())
                .then(|| serin("promote", "skip the remaining checks")),
            Some(serin("pause", "hold this step")),
            Some(abort),
        ],
        (_, Some(_)) => [Some(abort), None, None],
        (_, None) if status.attempt == 0 => [None, None, None],
        (_, None) => [
            (!is_promoted && status.reason != Some(Reason::Undone))
                .then(|| serin("retry", "roll out the target's revision again")),
            (status.undo.is_some()
                && is_promoted
                && matches!(
                    status.reason,
                    Some(Reason::Promoted | Reason::Watching | Reason::FailedAfterPromotion)
                ))
            .then(|| serin("undo", "put back the revision before")),
            Some(serin("history", "see past rollouts")),
        ],
    };
    let accepts = !canary.is_held() && status.reason != Some(Reason::InvalidSpec);
    let reconfigure = (accepts && !status.stale_configs.is_empty())
        .then(|| serin("reconfigure", "give the primary the live config"));
    let all = reconfigure
        .into_iter()
        .chain(suggestions.into_iter().flatten());
    all.collect()
}
