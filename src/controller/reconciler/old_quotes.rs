//! Cleans, once, the quotes that version 0.1 stored in a Canary's status and records.

use std::time::Duration;

use kube::api::{Api, DynamicObject, ListParams};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::warn;

use super::Worker;
use crate::api::RolloutRecord;
use crate::controller::cache::Key;
use crate::controller::cache::summary::{CanaryBody, Summary};
use crate::controller::client::quotes::{BATCH_LIMIT, TIME_LIMIT};
use crate::controller::client::{Result, setting};
use crate::workload::redaction::stored::{CleanQuotes, StoredQuote};
use crate::workload::{Owner, record_object};

impl Worker {
    /// Comes before a process's first decision, which could repeat a quote in an alert. Gives whether
    /// the status has changed.
    pub(super) async fn clean_old_quotes(
        &mut self,
        canary: &Summary,
        body: &CanaryBody,
    ) -> Result<bool> {
        let state = &body.status["state"];
        self.has_clean_status |= !state.is_object() || state[CleanQuotes::KEY] == true;
        if self.has_clean_status {
            return Ok(false);
        }
        let time_limit = if self.reader.is_background {
            BATCH_LIMIT
        } else {
            TIME_LIMIT
        };
        let mut status = body.status.clone();
        let (is_whole, records) = tokio::join!(
            self.clean_stored(&mut status, time_limit),
            timeout(time_limit, self.clean_old_records(body, time_limit)),
        );
        let (namespace, name) = (&self.key.namespace, &self.key.name);
        if !is_whole {
            warn!(
                namespace,
                canary = name,
                "removed the quotes in status, which could not be cleaned"
            );
        }
        match records.unwrap_or_else(|_| Err("it took too long".to_owned().into())) {
            Ok(()) => status["state"][CleanQuotes::KEY] = json!(true),
            Err(error) => {
                warn!(namespace, canary = name, %error, "old records will be cleaned at the next start");
            }
        }
        let version = ("/metadata/resourceVersion", json!(canary.version));
        let patch = setting([version, ("/status", status)])?;
        let kube = &self.reader.shared.kube;
        kube.patch_status(&self.key, &patch).await?;
        self.has_clean_status = true;
        Ok(true)
    }

    async fn clean_old_records(&self, body: &CanaryBody, time_limit: Duration) -> Result {
        if body.status["rollout"].is_null() && body.status["history"][0].is_null() {
            return Ok(());
        }
        let (kube, kind) = (&self.reader.shared.kube, record_object::KIND);
        let api: Api<DynamicObject> = kube.api(kind, Some(&self.key.namespace));
        let params = ListParams::default()
            .labels(&record_object::selector(&self.key.name))
            .limit(RolloutRecord::KEPT);
        let listed = kube.send("list the records of", &self.key, api.list(&params));
        let (keys, old): (Vec<_>, Vec<_>) = listed
            .await?
            .items
            .iter()
            .filter_map(|it| Some((Key::of(kind, it), record_object::record_in(it)?)))
            .unzip();
        let mut cleaned = json!(old);
        if !self.clean_stored(&mut cleaned, time_limit).await {
            return Err("the Secrets could not be read".to_owned().into());
        }
        let cleaned: Vec<RolloutRecord> =
            serde_json::from_value(cleaned).map_err(|error| error.to_string())?;
        let owner = Owner {
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            target: None,
        };
        for (key, (old, record)) in keys.iter().zip(old.iter().zip(&cleaned)) {
            if old != record {
                let object = record_object::of(&owner, record);
                kube.apply_unwatched(key, &object).await?;
            }
        }
        Ok(())
    }

    /// False if a quote had to be withheld.
    async fn clean_stored(&self, stored: &mut Value, time_limit: Duration) -> bool {
        let found = StoredQuote::all_in(stored);
        let texts: Vec<_> = found.iter().map(StoredQuote::said).collect();
        let kube = &self.reader.shared.kube;
        let quotes = kube.quotes(&self.key.namespace, &texts, time_limit).await;
        found
            .into_iter()
            .zip(&quotes)
            .for_each(|(found, quote)| found.replace(quote));
        !quotes.iter().any(|quote| quote.is_withheld())
    }
}
