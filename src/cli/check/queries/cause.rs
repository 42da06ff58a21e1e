//! Finds out why a PromQL query has no data, by asking for its selectors piece by piece.

use std::time::Duration;

use promql_parser::parser::{Expr, VectorSelector};
use promql_parser::util::{ExprVisitor, walk_expr};

use super::server::Server;
use crate::cli::check::review::parsed;
use crate::text::quoted;
use crate::time::human;

/// Bound the queries that one metric can cause.
const MAX_SELECTORS: usize = 32;
const MAX_CONDITIONS: usize = 12;

/// One selector of a query.
#[derive(PartialEq)]
pub struct Piece {
    name: String,
    /// Each label, with the whole condition on it.
    conditions: Vec<(String, String)>,
    window: Option<Duration>,
}

#[derive(Default)]
struct Pieces(Vec<Piece>);

impl Pieces {
    fn add(&mut self, selector: &VectorSelector, window: Option<Duration>) {
        let conditions = selector
            .matchers
            .matchers
            .iter()
            .take(MAX_CONDITIONS)
            .map(|it| {
                (
                    it.name.clone(),
                    format!(
                        "{}{}{}",
                        it.name,
                        it.op,
                        serde_json::Value::from(it.value.as_str())
                    ),
                )
            });
        let piece = selector.name.clone().map(|name| Piece {
            name,
            conditions: conditions.collect(),
            window,
        });
        self.0.extend(piece.filter(|piece| !self.0.contains(piece)));
    }
}

impl ExprVisitor for Pieces {
    type Error = std::convert::Infallible;

    fn pre_visit(&mut self, expression: &Expr) -> Result<bool, Self::Error> {
        match expression {
            Expr::VectorSelector(selector) => self.add(selector, None),
            Expr::MatrixSelector(range) => self.add(&range.vs, Some(range.range)),
            _ => {}
        }
        Ok(self.0.len() < MAX_SELECTORS)
    }
}

/// None for a query that does not parse.
pub fn pieces(query: &str) -> Vec<Piece> {
    let mut pieces = Pieces::default();
    if let Ok(expression) = parsed(query) {
        let Ok(_) = walk_expr(&mut pieces, &expression);
    }
    pieces.0
}

/// From the least telling to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    UnknownMetric(String),
    /// With the number of conditions before it that some series meets.
    NoMatch(usize, String),
    ShortWindow(String),
    /// Its series are there, and have nothing to tell now.
    Quiet,
}

impl Piece {
    fn with_first(&self, count: usize) -> String {
        let conditions = self
            .conditions
            .iter()
            .take(count)
            .map(|(_, condition)| condition.as_str());
        format!("{}{{{}}}", self.name, Vec::from_iter(conditions).join(","))
    }

    async fn cause(&self, server: &Server) -> Result<Cause, String> {
        for met in 0..=self.conditions.len() {
            if !server
                .rows(&format!("count({})", self.with_first(met)))
                .await?
                .is_empty()
            {
                continue;
            }
            return match met.checked_sub(1) {
                None => Ok(Cause::UnknownMetric(self.name.clone())),
                Some(index) => self.unmatched(server, index).await,
            };
        }
        let (Some(window), whole) = (self.window, self.with_first(usize::MAX)) else {
            return Ok(Cause::Quiet);
        };
        let samples = server
            .rows(&format!(
                "max(count_over_time({whole}[{}ms]))",
                window.as_millis()
            ))
            .await?;
        Ok(if samples.iter().any(|row| row.value >= 2.0) {
            Cause::Quiet
        } else {
            Cause::ShortWindow(format!(
                "the window of {} holds fewer than two scrapes of {}; set the metric's interval to at least twice the scrape interval",
                human(window),
                self.name
            ))
        })
    }

    async fn unmatched(&self, server: &Server, index: usize) -> Result<Cause, String> {
        let Some((label, condition)) = self.conditions.get(index) else {
            return Ok(Cause::Quiet);
        };
        let rows = server
            .rows(&format!(
                "topk(3, count by ({label}) ({}))",
                self.with_first(index)
            ))
            .await?;
        let mut values: Vec<_> = rows
            .iter()
            .filter_map(|row| Some(quoted(row.labels.get(label)?)))
            .collect();
        values.sort();
        let (closeness, found) = if values.is_empty() {
            (2 * index, format!("its series have no label {label}"))
        } else {
            (
                2 * index + 1,
                format!("that label has values such as {}", values.join(", ")),
            )
        };
        Ok(Cause::NoMatch(
            closeness,
            format!(
                "{condition} matches nothing in {}, as {found}",
                self.with_first(index)
            ),
        ))
    }
}

/// The cause of each piece.
pub async fn causes(server: &Server, pieces: &[Piece]) -> Result<Vec<Cause>, String> {
    let mut causes = Vec::new();
    for piece in pieces {
        causes.push(piece.cause(server).await?);
    }
    Ok(causes)
}

/// What is wrong, then the remedy. `None` if nothing is. With `are_alternatives`, one piece that has
/// series is enough.
pub fn likeliest(mut causes: Vec<Cause>, are_alternatives: bool) -> Option<String> {
    causes.sort();
    causes.dedup();
    let cause = if are_alternatives {
        causes.last()
    } else {
        causes.first()
    };
    match cause? {
        Cause::Quiet => None,
        Cause::ShortWindow(told) => Some(told.clone()),
        Cause::NoMatch(_, told) => Some(format!(
            "{told}; correct that label, or have Prometheus scrape the app or its gateway"
        )),
        Cause::UnknownMetric(_) => {
            let unknown = causes.iter().filter_map(|cause| match cause {
                Cause::UnknownMetric(name) => Some(name.as_str()),
                _ => None,
            });
            Some(format!(
                "the server has no metric {}; correct the name, or have Prometheus scrape what exports it",
                Vec::from_iter(unknown).join(" or ")
            ))
        }
    }
}
