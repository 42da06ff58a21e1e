//! Which commands a Canary would accept now, and what each would do.

use super::progress::downtime_warning;
use super::stored::StoredCanary;
use super::urgency::problems;
use super::{changes, position, silence};
use crate::api::{Command, Outcome, Phase, Reason, RolloutStatus, Verb};
use crate::text::excerpt;
use crate::time::Timestamp;

/// The one that moves a release on comes first, and the one that ends it last.
pub fn offers(canary: &StoredCanary, now: Timestamp) -> Vec<Verb> {
    let status = &canary.status;
    let is_going = matches!(status.phase, Some(Phase::Terminating | Phase::Terminated));
    if is_going || silence(canary, now).is_some() {
        return Vec::new();
    }
    let force_helps = problems(canary).any(|(_, problem)| problem.force_helps);
    let is_unpromoted = status.applied_revision() != status.promoted_revision();
    let candidates = match (status.reason, &status.rollout) {
        (None | Some(Reason::NotManaged | Reason::Suspended | Reason::InvalidSpec), _) => vec![],
        (Some(Reason::Paused), rollout) => {
            vec![(Verb::Resume, true), (Verb::Abort, rollout.is_some())]
        }
        (_, Some(rollout)) => vec![
            (Verb::Approve, rollout.gate.is_some()),
            (
                Verb::Start,
                rollout
                    .hold
                    .as_ref()
                    .is_some_and(|hold| hold.allows_override),
            ),
            (Verb::Extend, status.next_deadline().is_some()),
            (Verb::Pause, true),
            (Verb::Promote, has_analysis_ahead(status.phase, rollout)),
            (Verb::Force, force_helps),
            (Verb::Undo, status.undo.is_some() && rollout.hold.is_some()),
            (Verb::Abort, true),
        ],
        (_, None) => vec![
            (Verb::Retry, status.attempt > 0 && is_unpromoted),
            (Verb::Reconfigure, !status.stale_configs.is_empty()),
            (Verb::Pause, true),
            (Verb::Undo, status.undo.is_some()),
        ],
    };
    candidates
        .into_iter()
        .filter_map(|(verb, applies)| applies.then_some(verb))
        .collect()
}

fn has_analysis_ahead(phase: Option<Phase>, rollout: &RolloutStatus) -> bool {
    rollout.hold.is_none()
        && rollout.steps_before_skip.is_none()
        && !rollout.steps.is_empty()
        && !matches!(phase, Some(Phase::Promoting | Phase::Finalising))
}

/// A command that the controller has not answered, and whether it can still act.
pub fn pending(canary: &StoredCanary, now: Timestamp) -> Option<String> {
    let command: Command = serde_json::from_str(canary.unanswered()?).ok()?;
    let author = command
        .author
        .map(|author| format!(" from {}", excerpt(&author, 150)));
    let fate = match command.expires {
        Some(at) if at <= now => format!("It expired at {at}, and will not act."),
        Some(at) => format!("It can act until {at}."),
        None => "It has no expiry, so it can act whenever a controller reads it.".into(),
    };
    let action = excerpt(&command.action.to_string(), 40);
    Some(format!(
        "`{action}`{} has no answer from the controller. {fate}",
        author.unwrap_or_default()
    ))
}

/// What a person agrees to by sending this command.
pub fn consequence(verb: Verb, canary: &StoredCanary) -> String {
    let status = &canary.status;
    let images = |images: Option<&Vec<String>>, otherwise: &str| {
        images
            .filter(|images| !images.is_empty())
            .map_or(otherwise.into(), |images| changes::listed(images))
    };
    let rollout = status.rollout.as_ref();
    let target = status.canary.as_ref().map(|side| &side.images);
    let new = images(
        rollout.map(|rollout| &rollout.images).or(target),
        "the new revision",
    );
    let old = images(
        status.primary.as_ref().map(|side| &side.images),
        "the promoted revision",
    );
    match verb {
        Verb::Approve => {
            let gate = rollout.and_then(|rollout| rollout.gate.as_ref()).map_or("", position::gate_subject);
            let next = match gate.split('/').next() {
                Some("confirm-promotion") => "replaces the primary and takes all traffic, if its checks still pass",
                Some("confirm-traffic-increase") => "gets more traffic, if its checks still pass",
                Some("approval") if rollout.is_some_and(|it| it.step as usize == it.steps.len()) => "goes on to its promotion, if its checks still pass",
                Some("approval") => "goes on to its next step, if its checks still pass",
                _ => "starts its rollout",
            };
            format!("The gate {gate} opens, and {new} {next}.")
        }
        Verb::Abort => format!(
            "The rollout of {new} ends as failed{}. All traffic returns to the promoted revision{}, and the canary's pods are stopped. The revision does not run again unless someone retries it.",
            if canary.is_paused() { ", and the pause ends, so the next revision is rolled out as usual" } else { "" },
            match rollout.map(|it| &it.changes.previous_images) {
                Some(images) if !images.is_empty() => format!(", {}", changes::listed(images)),
                _ => format!(", {old}"),
            }
        ),
        Verb::Retry => format!("The rollout of {new} runs again from its first step, with all of its gates and checks."),
        Verb::Extend => "The deadline that is running moves later, and so does the time by which the rollout must end. Traffic stays as it is.".into(),
        Verb::Promote => format!(
            "The remaining gates and checks are skipped. Once its pods are ready, {new} replaces {old} and takes all traffic without further analysis.{}",
            if status.failed_checks > 0 || status.looks_worse() { " Its analysis so far has found signs that it is a bad release." } else { "" }
        ),
        Verb::Pause if rollout.is_none() => "No new revision is rolled out until someone resumes this Canary.".into(),
        Verb::Pause => format!(
            "The canary {} until someone resumes it. Meanwhile no deadline runs and no metric is checked, so a bad release is not rolled back.",
            match position::share(status) {
                Some(share) if rollout.is_some_and(|it| it.requests.is_some()) => format!("keeps {share}"),
                Some(share) => format!("keeps {share} of the traffic"),
                None => "stays as it is, and answers no user,".into(),
            }
        ),
        Verb::Resume => {
            let reason = canary.pause().and_then(|pause| pause.reason.as_ref());
            let pause = reason.map(|reason| format!("This ends the pause \"{reason}\". "));
            pause.unwrap_or_default() + "Deadlines and checks run again, from where they stopped."
        }
        Verb::Force => downtime_warning(canary),
        Verb::Undo => {
            let earlier = status.undo.as_ref();
            let back = match earlier.map(|it| changes::listed(&it.images)) {
                Some(images) if images != old => images,
                _ => "the same image with its earlier template and config".into(),
            };
            let last = status.history.first().filter(|past| past.outcome == Outcome::Failed);
            let opening = match rollout {
                Some(held) if earlier.is_some_and(|it| it.revision == held.revision) => "The release that is held goes back to the revision before, and this does so at once. ".into(),
                Some(_) => format!("The release of {new}, which has not started, is dropped. "),
                None if let Some(past) = last => format!(
                    "The release of {} has failed and is rolled back already, so this goes one further back. ",
                    changes::listed(&past.images)
                ),
                None => String::new(),
            };
            format!(
                "{opening}The primary goes from {old} to {back}, with no analysis and no gate. Your manifests are not changed, so make sure that they have it too."
            )
        }
        Verb::Reconfigure => format!(
            "The primary's pods are replaced by ones that run {old} with the live content of {}, with no analysis and no gate. If they do not get ready, the earlier content is put back.",
            status.stale_configs.join(", ")
        ),
        Verb::Other(word) => format!("This version of Serin does not know what `{word}` does."),
        Verb::Start => {
            let policy = rollout.and_then(|rollout| rollout.hold.as_ref()?.policy.as_deref());
            format!(
                "The rollout of {new} skips the hold of {}. Its gates and checks still apply.",
                policy.unwrap_or("its policy")
            )
        }
    }
}
