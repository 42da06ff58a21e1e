//! A Canary that Flagger has written to: take it over, or stand back while Flagger still runs.

use serde::Deserialize;

use super::Worker;
use crate::controller::cache::summary::Summary;
use crate::controller::observe::generated::is_written_by_serin;
use crate::controller::observe::{Reader, Subject, route_objects};
use crate::controller::takeover;
use crate::object::Kind;
use crate::plan::Plan;
use crate::reconcile::{Claim, Result};
use crate::rollout::flagger_runs_until;
use crate::time::Timestamp;

/// What this process has seen of Serin's mark on the primary's Service. An update of Flagger's that
/// only removes it leaves no trace in `managedFields`.
#[derive(Default)]
pub(super) enum Mark {
    #[default]
    Unseen,
    /// On the Service with this uid.
    Seen(Box<str>),
    RemovedAt(Timestamp),
}

impl Mark {
    /// Returns since when the mark has been gone.
    fn follow(&mut self, service: &Summary, now: Timestamp) -> Option<Timestamp> {
        match self {
            _ if is_written_by_serin(service) => *self = Self::Seen(service.uid.as_str().into()),
            Self::Seen(uid) if **uid == *service.uid => *self = Self::RemovedAt(now),
            _ => {}
        }
        match self {
            Self::RemovedAt(at) => Some(*at),
            _ => None,
        }
    }
}

impl Worker {
    pub(super) async fn claim(
        &mut self,
        subject: &Subject<'_>,
        is_flaggers: bool,
    ) -> (Claim, Result) {
        let refused = |why, retry| Claim::Refused { why, retry };
        let &Subject {
            canary,
            body,
            plan,
            owner,
            memory,
        } = subject;
        let has_state = memory.status().state.is_some();
        self.has_been_ours |= has_state;
        let primary = self.reader.primary_copy(plan).await;
        let primary = primary.found();
        let stamp = || Timestamp::deserialize(&body.status["lastTransitionTime"]).ok();
        let wrote = canary
            .flagger_wrote
            .or_else(|| stamp().filter(|_| is_flaggers));
        // Flagger drops our state when it writes, so after a restart only the primary can tell.
        let we_wrote = primary.and_then(|primary| primary.serin_wrote);
        let is_contested = self.has_been_ours || we_wrote.is_some() && we_wrote < wrote;
        let now = self.reader.shared.clock.now();
        let mut writes = Vec::from_iter(
            wrote
                .filter(|_| is_contested)
                .map(|at| (at, "this Canary".into())),
        );
        if has_state {
            writes.extend(rewritten_by_flagger(&mut self.reader, plan).await);
        }
        if memory.is_inherited() {
            let name = plan.primary_service();
            let service = self.reader.read(Kind::SERVICE, &name).await;
            let removed = service.found().and_then(|it| self.mark.follow(it, now));
            writes.extend(removed.map(|at| (at, format!("Service {name}"))));
        }
        let silence =
            |(at, what)| Some((flagger_runs_until(memory, Some(at), plan.interval)?, what));
        if let Some((until, what)) = writes
            .into_iter()
            .filter_map(silence)
            .max()
            .filter(|(until, _)| now < *until)
        {
            let message = format!(
                "Flagger has written to {what} since Serin did, so it is still running. Stop \
                 Flagger. If it writes no more, Serin takes over at {until}."
            );
            return (refused(message, Some(until.since(now))), Ok(()));
        }
        // Flagger was still initializing it. Serin labels a primary as it creates it.
        let is_half_made = primary.is_some_and(|primary| {
            let is_unmarked = primary.made_for.is_none() || primary.flagger_wrote.is_some();
            is_unmarked && primary.owner_uids.contains(&owner.uid)
        });
        if has_state || !is_flaggers && !is_half_made {
            return (Claim::Ours, Ok(()));
        }
        if let Some(rival) = primary.and_then(|primary| primary.rival(owner)) {
            let message = format!(
                "{} belongs to Canary {rival}; delete one of the two Canaries.",
                plan.primary_name()
            );
            return (refused(message, None), Ok(()));
        }
        match takeover::run(&mut self.reader, subject).await {
            Ok(Some(decision)) => (Claim::TakeOver(decision.into()), Ok(())),
            Ok(None) => (Claim::Ours, Ok(())),
            Err(error) => {
                let message = format!("Serin cannot take over from Flagger yet: {error}.");
                (refused(message, None), Err(error.into()))
            }
        }
    }
}

/// The Services and route objects that Flagger has written after Serin, each with when. At rest,
/// Flagger leaves status alone and goes on repairing these.
async fn rewritten_by_flagger(reader: &mut Reader, plan: &Plan) -> Vec<(Timestamp, String)> {
    let services = [
        plan.apex.clone(),
        plan.primary_service(),
        plan.canary_service(),
    ];
    let mut objects = route_objects::listed(reader, &plan.apex).await;
    objects.extend(services.map(|name| (Kind::SERVICE, name)));
    let mut writes = Vec::new();
    for (kind, name) in objects {
        let live = reader.read(kind, &name).await;
        let times = live
            .found()
            .and_then(|live| live.flagger_wrote.zip(live.serin_wrote));
        let later = times.filter(|(flaggers, ours)| flaggers >= ours);
        writes.extend(later.map(|(at, _)| (at, format!("{} {name}", kind.kind))));
    }
    writes
}
