//! How the primary has failed, and asking it whether it still does.

use serde::{Deserialize, Serialize};

use super::checks::metrics::ask;
use super::{judge, meter};
use crate::api::CheckOutcome;
use crate::guard::ErrorLimit;
use crate::plan::Metric;
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Symptom {
    /// The metrics with these names are out of bounds.
    Metrics(Vec<String>),
    /// The guard counts more errors than this.
    Errors(ErrorLimit),
    /// It has no ready pod.
    Pods,
}

pub enum Health {
    Good,
    Bad(String),
    Unknown(String),
}

impl Symptom {
    /// Asks once in this scope. `None` until all has been answered.
    pub fn probe(
        &self,
        cx: &mut Context,
        scope: Scope,
        about: fn(&Metric) -> Option<Metric>,
    ) -> Option<Health> {
        Some(match self {
            Self::Metrics(names) => {
                let metrics = cx
                    .plan
                    .metrics
                    .iter()
                    .filter(|metric| names.contains(&metric.name));
                let answers = Vec::from_iter(
                    metrics
                        .filter_map(about)
                        .map(|metric| ask(cx, scope, &metric)),
                );
                let rows: Vec<_> = answers
                    .into_iter()
                    .map(|answer| Some(answer?.1))
                    .collect::<Option<_>>()?;
                match rows.iter().find(|row| row.outcome == CheckOutcome::Failed) {
                    Some(row) => Health::Bad(judge::describe(row)),
                    None => {
                        let unknown = rows.iter().find(|row| row.outcome != CheckOutcome::Passed);
                        unknown.map_or(Health::Good, |row| Health::Unknown(judge::describe(row)))
                    }
                }
            }
            Self::Errors(limit) => {
                let Some(guard) = cx.plan.guard else {
                    return Some(Health::Good);
                };
                match meter::count_primary(cx, scope, guard.probe(), cx.now)? {
                    Err(why) => Health::Unknown(why),
                    Ok(counts) if counts.requests == 0 => {
                        Health::Unknown("no request of it has been counted".into())
                    }
                    Ok(counts) if limit.is_passed_by(&counts) => {
                        Health::Bad(format!("it fails {} of its requests", counts.failures()))
                    }
                    Ok(_) => Health::Good,
                }
            }
            Self::Pods if cx.observed.primary.is_down() => {
                Health::Bad("it has no ready pod".into())
            }
            Self::Pods => Health::Good,
        })
    }
}
