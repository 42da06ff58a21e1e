//! `guard.logs`, `guard.memory` and `guard.by` during a rollout: when they look, and what their
//! findings do to the step.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cadence::Cadence;
use super::{Analysis, meter};
use crate::api::{GuardFinding, Reason, SignalName, SignalStatus};
use crate::guard::{ErrorLines, FailingSlices, Finding, Growth};
use crate::messages::{Inquiry, LogInquiry, Observation, Pods, SliceInquiry};
use crate::plan::{Routing, Signal, SignalSource, Signals};
use crate::query::signals::slices;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt, all, ignore_expiry};
use crate::text::excerpt;
use crate::time::Timestamp;

/// The furthest back that `guard.by` counts.
const LONGEST_COUNT: Duration = Duration::from_mins(10);
const MAX_MESSAGE_BYTES: usize = 600;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SignalsState {
    #[serde(flatten)]
    cadence: Cadence,
    /// Since when it has been looking without a rest, and when it last did.
    looked: Option<(Timestamp, Timestamp)>,
    lines: ErrorLines,
    slices: FailingSlices,
    memory: Growth,
    /// Those whose latest look was in this step, and had a source.
    current: BTreeSet<SignalName>,
    /// Those that only report, and have said that they would have rolled back.
    reported: BTreeSet<SignalName>,
}

/// `guard.by` compares requests, so it needs both sides to get the same kind.
fn running(signals: &Signals, routing: Routing) -> impl Iterator<Item = &Signal> {
    let runs = move |signal: &&Signal| routing.is_divided() || signal.name() != SignalName::By;
    signals.all.iter().filter(runs)
}

impl SignalsState {
    pub fn begin_step(&mut self) {
        self.current.clear();
    }

    /// Another revision may word its errors differently, also those of an outage.
    pub fn forget_outage(&mut self) {
        (self.lines, self.slices) = Default::default();
        self.current.clear();
    }

    fn inquiry(&self, cx: &Context, signals: &Signals, signal: &Signal) -> Option<Inquiry> {
        let (marks, (began, since)) = (meter::marks(cx), self.looked?);
        Some(match &signal.source {
            SignalSource::Logs(pods) => {
                let [canary, primary] = pods.clone().map(|pods| Pods {
                    pattern: marks.fill(&pods.pattern),
                    ..pods
                });
                Inquiry::Logs(LogInquiry {
                    kind: cx.plan.target_kind,
                    canary,
                    primary,
                    since: since.max(cx.now - signals.patience),
                    until: cx.now,
                    excused: self.lines.excused().into(),
                    quoted: self.lines.quoted(cx.now, signals.patience),
                })
            }
            SignalSource::Memory { server, query } => Inquiry::Memory {
                server: server.clone(),
                query: marks.fill(query),
            },
            SignalSource::By(label) => {
                let counters = cx.plan.counters.as_ref()?;
                let until = cx.now - counters.lag;
                let whole = until
                    .since(began)
                    .clamp(Duration::from_millis(1), LONGEST_COUNT);
                let latest = cx.now.since(since).clamp(Duration::from_millis(1), whole);
                let texts = |sides| {
                    slices(sides, label, whole, latest)
                        .iter()
                        .map(|text| marks.fill(text))
                        .collect()
                };
                Inquiry::Slices(SliceInquiry {
                    server: counters.server.clone(),
                    label: label.clone(),
                    queries: counters.sources.iter().map(texts).collect(),
                    until,
                })
            }
        })
    }

    fn add(
        &mut self,
        cx: &Context,
        patience: Duration,
        signal: &Signal,
        answer: Result<Observation, String>,
    ) -> Finding {
        match (answer, &signal.source, cx.plan.guard) {
            (
                Ok(Observation::Logs {
                    kinds,
                    primarys_own,
                }),
                ..,
            ) => self.lines.add((&kinds, primarys_own), cx.now, patience),
            (Ok(Observation::Memory(used)), ..) => {
                let limits = cx
                    .observed
                    .target
                    .found()
                    .map(|side| side.memory_limits.clone());
                self.memory
                    .add(&used, &limits.unwrap_or_default(), cx.now, patience)
            }
            (Ok(Observation::Slices { slices, total }), SignalSource::By(label), Some(guard)) => {
                self.slices
                    .add((label, &slices, &total), guard.errors, cx.now, patience)
            }
            (Ok(Observation::Slices { .. }), ..) => (
                GuardFinding::NoSource,
                "It was given the answer to another question.".into(),
            ),
            (Ok(Observation::NoSource(why)) | Err(why), ..) => {
                (GuardFinding::NoSource, format!("It sees nothing: {why}."))
            }
        }
    }
}

impl Analysis {
    /// Keeps the looks going while the canary has its `routing`. They may fail the rollout.
    pub fn run_signals(&mut self, cx: &mut Context, routing: Option<Routing>) -> Flow {
        let Some(signals) = &cx.plan.signals else {
            (self.signals, self.findings) = Default::default();
            return Ok(());
        };
        self.findings
            .retain(|shown| signals.all.iter().any(|it| it.name() == shown.name));
        let state = self.signals.get_or_insert_default();
        let Some(routing) = routing.filter(|routing| running(signals, *routing).next().is_some())
        else {
            state.cadence.stop();
            state.looked = None;
            return Ok(());
        };
        let (began, since) = state.looked.unwrap_or((cx.now, cx.now));
        state.looked = Some((began.min(cx.now), since.min(cx.now)));
        let Some(scope) = state.cadence.due(cx, signals.look) else {
            return Ok(());
        };
        let answers = Vec::from_iter(running(signals, routing).map(|signal| {
            let inquiry = state.inquiry(cx, signals, signal)?;
            Some((
                signal,
                cx.calls.inquire(scope, signal.name(), || inquiry.clone())?,
            ))
        }));
        let Some(answers) = answers.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        state.looked = Some((began, cx.now - cx.calls.time_in(scope, cx.now)));
        state.cadence.advance(cx, signals.look);
        let mut verdict = Ok(());
        for (signal, answer) in answers {
            let (name, (finding, message)) = (
                signal.name(),
                state.add(cx, signals.patience, signal, answer),
            );
            let message = excerpt(&message, MAX_MESSAGE_BYTES);
            let before = self.findings.iter().position(|shown| shown.name == name);
            let before = before.map(|index| self.findings.remove(index).finding);
            state.current.insert(name);
            match finding {
                GuardFinding::NoSource => {
                    state.current.remove(&name);
                    if before != Some(finding) {
                        cx.emit_warning(Reason::GuardReport, format!("guard.{name}: {message}"));
                    }
                }
                GuardFinding::Worse if signal.enforces => {
                    let message = format!("{message} Fix the cause, and push a new revision.");
                    verdict = Err(Halt::Failed(Cause::new(Reason::WorseThanPrimary, message)));
                }
                GuardFinding::Worse if state.reported.insert(name) => {
                    cx.emit_warning(
                        Reason::GuardReport,
                        format!("guard.{name} would have rolled back: {message}"),
                    );
                }
                _ => {}
            }
            self.findings.push(SignalStatus {
                name,
                finding,
                message,
                only_reports: !signal.enforces,
            });
        }
        self.findings.sort_by_key(|shown| shown.name);
        verdict
    }

    /// Holds a step whose other checks have passed, while a signal has seen nothing or suspects the canary.
    pub fn await_signals(&self, cx: &mut Context, routing: Routing) -> Flow {
        let Some((signals, state)) = cx.plan.signals.as_ref().zip(self.signals.as_ref()) else {
            return Ok(());
        };
        let waits = running(signals, routing)
            .filter(|signal| signal.enforces)
            .map(|signal| {
                let name = signal.name();
                let shown = self.findings.iter().find(|shown| shown.name == name);
                let answer = |finding| {
                    let told = shown.filter(|shown| shown.finding == finding);
                    told.map(|shown| {
                        format!("guard.{name}: {}", shown.message.trim_end_matches('.'))
                    })
                };
                if !state.current.contains(&name) {
                    let unseen = format!("guard.{name} has not looked in this step yet");
                    cx.wait(
                        Wait::SignalData,
                        Some(answer(GuardFinding::NoSource).unwrap_or(unseen)),
                    )
                } else if let Some(suspicion) = answer(GuardFinding::Suspect)
                    .filter(|_| !cx.clocks.is_spent(&Wait::Signal, cx.now))
                {
                    ignore_expiry(cx.wait(Wait::Signal, Some(suspicion)))
                } else {
                    Ok(())
                }
            });
        all(Vec::from_iter(waits))
    }
}
