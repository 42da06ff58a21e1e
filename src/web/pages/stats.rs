//! `/-/stats`: the past releases of the Canaries that the list would show.

use askama::Template;
use axum::response::Html;
use serde::Deserialize;

use super::Frame;
use super::list::Filter;
use crate::view::stats::{DEFAULT_DAYS, Period, Stats};
use crate::web::Failure;
use crate::web::access::Visitor;
use crate::web::form::Query;

const OFFERED_DAYS: [u16; 4] = [7, 30, 90, 365];

#[derive(Deserialize)]
pub struct Span {
    days: Option<u16>,
}

#[derive(Template)]
#[template(path = "stats.html", config = "src/web/askama.toml")]
struct Page {
    frame: Frame,
    filter: Filter,
    namespaces: Vec<String>,
    stats: Stats,
}

pub async fn page(
    visitor: Visitor,
    Query(filter): Query<Filter>,
    Query(span): Query<Span>,
) -> Result<Html<String>, Failure> {
    let (canaries, now) = (
        visitor.canaries().await?,
        visitor.dashboard.fleet.feed().as_of(),
    );
    let namespaces = filter.namespaces(&canaries);
    let found = filter.search(canaries, now);
    let chosen = found
        .iter()
        .filter(|(rank, _)| filter.has_state(rank.category));
    let page = Page {
        frame: Frame::new(&visitor, "Releases over time".into()),
        stats: Stats::of(
            chosen.map(|(_, canary)| &**canary),
            span.days.unwrap_or(DEFAULT_DAYS),
            now,
        ),
        filter,
        namespaces,
    };
    Ok(Html(page.render()?))
}

impl Page {
    /// The look, top and height of each part of a period's column, in percent.
    fn column(&self, period: &Period) -> Vec<(&'static str, f64, f64)> {
        let (counts, mut top) = (period.releases, 100.0);
        let parts = [
            ("bad", counts.failed),
            ("good", counts.promoted),
            ("idle", counts.replaced),
        ];
        let parts = parts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(look, count)| {
                let height = 100.0 * count as f64 / self.stats.most_in_a_period() as f64;
                top -= height;
                (look, top, height)
            });
        parts.collect()
    }
}
