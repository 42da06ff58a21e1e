//! Cleans what pods and gateways say, before a decision sees it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Reader;
use crate::api::RouteStatus;
use crate::controller::client::quotes::TIME_LIMIT;
use crate::router::Health;
use crate::workload::diagnosis::Diagnosis;
use crate::workload::redaction::{Quote, Untrusted};

/// A verdict is not kept waiting for longer than this.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);

impl Reader {
    async fn quotes(&mut self, texts: &[Untrusted]) -> Vec<Quote> {
        // A standby shows nothing.
        if texts.is_empty() || self.shared.leadership.term().is_none() {
            return vec![Quote::withheld(); texts.len()];
        }
        let left = self.deadline.map(|at| at.since(self.shared.clock.now()));
        let time_limit = if self.has_withheld {
            Duration::ZERO
        } else {
            left.unwrap_or(TIME_LIMIT).clamp(LEAST_PATIENCE, TIME_LIMIT)
        };
        let quotes = Box::pin(self.shared.kube.quotes(self.namespace(), texts, time_limit)).await;
        self.has_withheld = quotes.iter().any(Quote::is_withheld);
        self.must_poll |= self.has_withheld;
        quotes
    }

    pub(super) async fn quote_pods(&mut self, diagnosis: &mut Diagnosis) {
        let troubles = diagnosis.troubles.iter_mut().map(|(trouble, _)| trouble);
        let speaking = troubles.filter_map(|trouble| Some((trouble.said.clone()?, trouble)));
        let (texts, troubles): (Vec<_>, Vec<_>) = speaking.unzip();
        for (trouble, quote) in troubles.into_iter().zip(self.quotes(&texts).await) {
            Arc::make_mut(trouble).quote(&quote);
        }
    }

    /// What `inspect` makes of a route's status. Its verdict may depend on a word that is hidden,
    /// such as a Service's name, so only its wording comes from the clean messages.
    pub(super) async fn quote_gateway(
        &mut self,
        status: &Value,
        inspect: impl Fn(&Value) -> Health,
    ) -> Health {
        let verdict = inspect(status);
        if verdict == Health::Known(RouteStatus::WORKING) {
            return verdict;
        }
        let mut status = status.clone();
        let take = |message: &mut String| Untrusted::new(&std::mem::take(message));
        let texts: Vec<_> = messages(&mut status).into_iter().map(take).collect();
        if inspect(&status) == verdict {
            return verdict;
        }
        let quotes = self.quotes(&texts).await;
        for (message, quote) in messages(&mut status).into_iter().zip(quotes) {
            message.push_str(quote.as_str());
        }
        let unsaid = "the gateway's report is not quoted; read it in the route's status";
        match (verdict, inspect(&status)) {
            (Health::Known(verdict), Health::Known(worded)) if verdict.reason == worded.reason => {
                Health::Known(worded)
            }
            (Health::Known(verdict), _) => Health::Known(RouteStatus {
                message: Some(unsaid.into()),
                ..verdict
            }),
            (Health::Awaited(_), worded @ Health::Awaited(_)) => worded,
            (Health::Awaited(_), Health::Known(_)) => Health::Awaited(Some(unsaid.into())),
        }
    }
}

fn messages(status: &mut Value) -> Vec<&mut String> {
    match status {
        Value::Array(items) => items.iter_mut().flat_map(messages).collect(),
        Value::Object(members) => members
            .iter_mut()
            .flat_map(|(key, member)| match member {
                Value::String(text) => Vec::from_iter((key == "message").then_some(text)),
                other => messages(other),
            })
            .collect(),
        _ => Vec::new(),
    }
}
