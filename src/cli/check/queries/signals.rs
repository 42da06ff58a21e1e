//! Whether the cluster can feed `guard.logs`, `guard.memory` and `guard.by`, judging by what serves now.

use super::Queries;
use crate::cli::check::{Lookup, Remark};
use crate::plan::{Plan, SignalSource, unmarked};
use crate::query::Backend;
use crate::query::signals::{MEMORY_SERIES, has_label};

impl Queries {
    /// What this source lacks, if anything. The error says why it could not be asked.
    pub async fn lack(
        &mut self,
        lookup: &Lookup<'_>,
        plan: &Plan,
        source: &SignalSource,
        reads_logs: bool,
    ) -> Result<Option<String>, String> {
        let (server, query, lack) = match (source, &plan.counters) {
            (SignalSource::Logs(_), _) => {
                let lack = "the controller may not read logs; set the chart's value guard.readLogs";
                return Ok((!reads_logs).then(|| lack.into()));
            }
            (SignalSource::Memory { server, query }, _) => (
                server,
                query.clone(),
                format!(
                    "the metrics server has no {MEMORY_SERIES} for the app's pods; let it scrape the kubelets"
                ),
            ),
            (SignalSource::By(label), Some(counters)) => {
                let sources = counters
                    .sources
                    .iter()
                    .flat_map(|it| it.primary.iter().chain([&it.canary]));
                let query =
                    Vec::from_iter(sources.map(|source| has_label(source, label))).join(" or ");
                (
                    &counters.server,
                    query,
                    format!("no counter of the app's requests has the label {label}"),
                )
            }
            (SignalSource::By(_), None) => return Ok(None),
        };
        let server = self.server(lookup, Backend::at(server.clone())).await?;
        Ok(server
            .rows(&unmarked(&query))
            .await?
            .is_empty()
            .then_some(lack))
    }

    pub async fn of_signals(
        &mut self,
        lookup: &Lookup<'_>,
        plan: &Plan,
        reads_logs: bool,
    ) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for signal in plan.signals.iter().flat_map(|it| &it.all) {
            let field = format!("spec.analysis.guard.{}", signal.name());
            remarks.extend(
                match self.lack(lookup, plan, &signal.source, reads_logs).await {
                    Ok(lack) => {
                        lack.map(|lack| Remark::warning(&field, format!("has no source: {lack}")))
                    }
                    Err(why) => Some(Remark::note(
                        &field,
                        format!("a query was not run from here: {why}"),
                    )),
                },
            );
        }
        remarks
    }
}
