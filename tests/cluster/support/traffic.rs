//! Clients that call an app.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::*;

const GATEWAY: &str = "http://127.0.0.1";
const PAUSE: Duration = Duration::from_millis(50);
/// How many requests a share is counted from, and how many of them are under way at once.
const SAMPLE: usize = 500;
const AT_ONCE: usize = 20;

pub fn http_client() -> reqwest::Client {
    let builder = reqwest::Client::builder().tls_certs_only([]);
    builder.timeout(seconds(10)).build().unwrap()
}

pub fn to_gateway(host: &str) -> reqwest::RequestBuilder {
    http_client().get(GATEWAY).header("host", host)
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub sent: Timestamp,
    /// Zero if no answer came.
    pub status: u16,
    /// `<version> <pod> <config>`, or else the error.
    pub body: String,
}

impl Answer {
    pub fn is_from(&self, version: u32) -> bool {
        self.body.starts_with(&format!("{version} "))
    }

    pub fn is_from_primary(&self) -> bool {
        self.body.contains("-primary-")
    }
}

/// One client, which sends up to 20 requests a second until it is dropped.
pub struct Traffic {
    ask: Arc<dyn Fn() -> BoxFuture<'static, Answer> + Send + Sync>,
    answers: Arc<Mutex<Vec<Answer>>>,
    task: JoinHandle<()>,
}

impl Traffic {
    /// Starts once the gateway knows the host.
    pub async fn through_gateway(host: &str) -> Self {
        Self::once_answered(to_gateway(host)).await
    }

    /// With a connection for each request, since a Service chooses a pod only for a new one.
    pub async fn through_service(namespace: &Namespace, name: &str) -> Self {
        let service = namespace.get("Service", name).await;
        let url = format!("http://{}", service["spec"]["clusterIP"].as_str().unwrap());
        Self::once_answered(http_client().get(url).header("connection", "close")).await
    }

    pub async fn once_answered(request: reqwest::RequestBuilder) -> Self {
        let answers = async || send(&request).await.status == 200;
        eventually("a first answer", answers).await;
        Self::start(request)
    }

    pub fn to(url: &str) -> Self {
        Self::start(http_client().get(url))
    }

    fn start(request: reqwest::RequestBuilder) -> Self {
        Self::repeating(move || {
            let request = request.try_clone().unwrap();
            async move { send(&request).await }
        })
    }

    pub fn repeating<F: Future<Output = Answer> + Send + 'static>(
        ask: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let ask = Arc::new(move || ask().boxed());
        let answers = Arc::<Mutex<Vec<Answer>>>::default();
        let (ask_next, log) = (ask.clone(), answers.clone());
        let task = in_background(async move {
            loop {
                let answer = ask_next().await;
                log.lock().push(answer);
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self { ask, answers, task }
    }

    pub fn answers(&self) -> Vec<Answer> {
        self.answers.lock().clone()
    }

    /// Waits until 20 new answers in a row are successes and as `expected`.
    pub async fn until(&self, what: &str, expected: impl Fn(&Answer) -> bool) {
        let start = self.answers.lock().len();
        let good = |answer: &Answer| answer.status == 200 && expected(answer);
        let holds = async || {
            let answers = self.answers.lock();
            let last = answers[start..].last_chunk::<20>();
            last.is_some_and(|last| last.iter().all(good))
        };
        eventually(what, holds).await;
    }

    pub async fn until_primary_serves(&self, version: u32) {
        let what = format!("the primary to serve version {version}");
        let expected = |answer: &Answer| answer.is_from(version) && answer.is_from_primary();
        self.until(&what, expected).await;
    }

    /// Waits for an answer from `version`, and then requires about `weight` percent from it.
    ///
    /// The sample is one burst. Traefik begins its round robin again, with the heavier side,
    /// whenever any test changes a route or a pod, so a slow client sees too little of the canary.
    pub async fn assert_share(&self, version: u32, weight: usize) {
        let start = self.answers().len();
        let is_split = async || self.answers()[start..].iter().any(|it| it.is_from(version));
        eventually("an answer from the canary", is_split).await;

        let (finding, is_near) = self.sample_share(version, weight).await;
        measured(&finding);
        assert!(is_near, "{finding}");
    }

    /// The same after another weight, which the gateway may still be following.
    pub async fn settles_at_share(&self, version: u32, weight: usize) {
        let is_near =
            async || Some(self.sample_share(version, weight).await).filter(|(_, is_near)| *is_near);
        measured(&found(&format!("a share of {weight}%"), is_near).await.0);
    }

    async fn sample_share(&self, version: u32, weight: usize) -> (String, bool) {
        let burst = stream::repeat_with(|| (self.ask)()).take(SAMPLE);
        let sample: Vec<Answer> = burst.buffer_unordered(AT_ONCE).collect().await;
        let count = sample.iter().filter(|it| it.is_from(version)).count();
        self.answers.lock().extend(sample);
        let expected = SAMPLE * weight / 100;
        (
            format!("{count} of {SAMPLE} requests reached the canary at weight {weight}"),
            count.abs_diff(expected) <= expected / 5,
        )
    }

    #[track_caller]
    pub fn assert_none_failed(&self) {
        Self::assert_all_succeeded(self.answers());
    }

    /// Except those that a bad version answered itself.
    #[track_caller]
    pub fn assert_none_failed_but(&self, version: u32) {
        let mut answers = self.answers();
        answers.retain(|answer| !answer.is_from(version));
        Self::assert_all_succeeded(answers);
    }

    #[track_caller]
    fn assert_all_succeeded(mut failed: Vec<Answer>) {
        let sent = failed.len();
        failed.retain(|answer| answer.status != 200);
        measured(&format!("{} of {sent} requests failed", failed.len()));
        assert!(sent > 0);
        assert!(failed.is_empty(), "failed requests: {failed:#?}");
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub async fn send(request: &reqwest::RequestBuilder) -> Answer {
    let sent = Timestamp::now();
    let request = request.try_clone().unwrap();
    // A connection stays with the thread that opened it, and later requests use it again.
    let exchange = in_background(async {
        let response = request.send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
    });
    let outcome = exchange.await.unwrap();
    let (status, body) = outcome.unwrap_or_else(|e| (0, format!("{e:?}")));
    Answer { sent, status, body }
}
