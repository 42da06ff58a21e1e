//! Cleans the text that the controller quotes, of the values of all Secrets in its namespace.
//!
//! Values are read for each batch of new texts, a page at a time, and none is kept. What is kept is
//! each text's clean form, so that a text that comes again costs no request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams};
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::warn;

use super::priority::RequestKind;
use super::{Kube, Result, bounded};
use crate::controller::task;
use crate::workload::redaction::{Quote, Search, SecretValues, Untrusted};

/// How long a reconcile or a call waits for a quote.
pub const TIME_LIMIT: Duration = Duration::from_secs(4);
/// A batch goes on when nobody waits for it any more, so that the next to ask finds it done.
pub const BATCH_LIMIT: Duration = Duration::from_secs(60);
const PAGE: u32 = 250;
/// Helm's releases are large, and hold nothing but a compressed archive.
const SEARCHED: &str = "type!=helm.sh/release.v1";
const ACCOUNT_TOKEN: &str = "kubernetes.io/service-account-token";
const MAX_BATCH_BYTES: usize = 1 << 20;
const GENERATION_BYTES: usize = 2 * MAX_BATCH_BYTES;
const ENTRY_BYTES: usize = 200;

#[derive(Default)]
pub struct Quotes {
    known: Mutex<Known>,
    queues: Mutex<HashMap<String, Weak<Queue>>>,
}

/// By namespace and digest. What was not asked for during a whole generation is forgotten.
#[derive(Default)]
struct Known {
    young: HashMap<String, Quote>,
    old: HashMap<String, Quote>,
    young_bytes: usize,
}

/// A namespace has one batch at a time. Texts that come meanwhile share the next.
#[derive(Default)]
struct Queue {
    waiting: Mutex<Batch>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Batch {
    texts: HashMap<String, Untrusted>,
    bytes: usize,
}

impl Known {
    fn get(&mut self, key: &str) -> Option<Quote> {
        if let Some((key, quote)) = self.old.remove_entry(key) {
            self.insert(key, quote);
        }
        self.young.get(key).cloned()
    }

    fn insert(&mut self, key: String, quote: Quote) {
        if self.young_bytes > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += ENTRY_BYTES + quote.as_str().len();
        self.young.insert(key, quote);
    }
}

impl Batch {
    /// A text that finds no room is withheld this time.
    fn add(&mut self, key: &str, text: &Untrusted) {
        if self.bytes < MAX_BATCH_BYTES && self.texts.insert(key.into(), text.clone()).is_none() {
            self.bytes += ENTRY_BYTES + text.size();
        }
    }
}

impl Quotes {
    fn queue_of(&self, namespace: &str) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(namespace).and_then(Weak::upgrade);
        let queue = queue.unwrap_or_default();
        queues.insert(namespace.into(), Arc::downgrade(&queue));
        queue
    }
}

impl Kube {
    pub async fn quote(&self, namespace: &str, text: Untrusted) -> Quote {
        let mut quotes = Box::pin(self.quotes(namespace, &[text], TIME_LIMIT)).await;
        quotes.pop().unwrap_or_else(Quote::withheld)
    }

    /// Gives a quote for each text. It is withheld unless the Secrets can be read within `time_limit`.
    pub async fn quotes(
        &self,
        namespace: &str,
        texts: &[Untrusted],
        time_limit: Duration,
    ) -> Vec<Quote> {
        let key = |text: &Untrusted| format!("{namespace}/{}", text.digest());
        let keys: Vec<_> = texts.iter().map(key).collect();
        let known = |key: &str| self.quotes.known.lock().get(key);
        let new: Vec<_> = keys
            .iter()
            .zip(texts)
            .filter(|(key, _)| known(key).is_none())
            .collect();
        if !new.is_empty() {
            let queue = self.quotes.queue_of(namespace);
            new.iter()
                .for_each(|(key, text)| queue.waiting.lock().add(key, text));
            let work = self.clone().clean_waiting(namespace.to_owned(), queue);
            let _ = timeout(time_limit, tokio::spawn(task::survive("quote", work))).await;
        }
        let quote = |key: &String| known(key).unwrap_or_else(Quote::withheld);
        keys.iter().map(quote).collect()
    }

    async fn clean_waiting(self, namespace: String, queue: Arc<Queue>) {
        let _turn = queue.turn.lock().await;
        let mut batch = std::mem::take(&mut *queue.waiting.lock()).texts;
        batch.retain(|key, _| self.quotes.known.lock().get(key).is_none());
        if batch.is_empty() {
            return;
        }
        let (keys, texts): (Vec<_>, _) = batch.into_iter().unzip();
        let cleaned = timeout(BATCH_LIMIT, self.clean(&namespace, texts)).await;
        match cleaned.unwrap_or_else(|_| Err("listing them took too long".to_owned().into())) {
            Ok(quotes) => {
                let mut known = self.quotes.known.lock();
                keys.into_iter()
                    .zip(quotes)
                    .for_each(|(key, quote)| known.insert(key, quote));
            }
            Err(error) => warn!(namespace, %error, "quoting nothing until the Secrets can be read"),
        }
    }

    async fn clean(&self, namespace: &str, texts: Vec<Untrusted>) -> Result<Vec<Quote>> {
        let mut searches =
            computed(move || texts.iter().map(Search::of).collect::<Vec<_>>()).await?;
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let params = ListParams::default().fields(SEARCHED).limit(PAGE);
        // An object of the whole cluster has no Secrets around it.
        let mut next = Some(params).filter(|_| !namespace.is_empty());
        while let Some(params) = next.take() {
            let list = bounded(|| "list the Secrets".into(), api.list(&params));
            let page = self.queue.run(RequestKind::Other, namespace, list).await?;
            let token = page.metadata.continue_.filter(|token| !token.is_empty());
            next = token.map(|token| params.continue_token(&token));
            searches = computed(move || {
                for secret in page.items {
                    let values = values_of(secret);
                    searches
                        .iter_mut()
                        .for_each(|search| search.look_for(&values));
                }
                searches
            })
            .await?;
        }
        computed(move || searches.into_iter().map(Search::finish).collect()).await
    }
}

fn values_of(secret: Secret) -> SecretValues {
    let mut data = secret.data.unwrap_or_default();
    if secret.type_.as_deref() == Some(ACCOUNT_TOKEN) {
        // Its value is the namespace's name.
        data.remove("namespace");
    }
    SecretValues::of(data.into_values().map(|value| value.0))
}

/// Large Secrets and logs take long enough to hold up other Canaries' tasks.
pub(super) async fn computed<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    // A panic's message could quote the text.
    done.map_err(|_| "searching them failed".to_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_remembered_while_it_is_asked_for_and_the_rest_is_bounded() {
        let mut known = Known::default();
        known.insert("used".into(), Quote::withheld());
        known.insert("unused".into(), Quote::withheld());
        for number in 0..3 * GENERATION_BYTES / ENTRY_BYTES {
            known.insert(number.to_string(), Quote::withheld());
            assert!(known.get("used").is_some());
        }
        assert!(known.get("unused").is_none());
        assert!(known.young.len() + known.old.len() <= 2 * GENERATION_BYTES / ENTRY_BYTES);
    }
}
