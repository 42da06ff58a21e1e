//! Background tasks, and what happens when one panics.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures::FutureExt;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio_util::task::AbortOnDropHandle;
use tracing::error;

/// Counts the panics of each kind of task.
pub static PANICS: LazyLock<Family<[(&str, &str); 1], Counter>> = LazyLock::new(Family::default);

/// It ends with its handle.
pub type Task = AbortOnDropHandle<()>;

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task::new(tokio::spawn(work))
}

/// `None` if the work panics, which is logged and counted. A panic would otherwise end its task in
/// silence, so the caller must start the work again or report it as failed.
pub async fn survive<T>(task: &'static str, work: impl Future<Output = T>) -> Option<T> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    if result.is_err() {
        PANICS.get_or_create(&[("task", task)]).inc();
        error!(task, "a task panicked, which is a bug in Serin; going on");
    }
    result.ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::Clock;
    use crate::controller::telemetry::Telemetry;

    #[tokio::test]
    async fn a_panic_is_survived_and_counted() {
        assert_eq!(survive("test", async { 1 }).await, Some(1));
        assert_eq!(
            survive("test", async { panic!("on purpose") }).await,
            None::<()>
        );
        let metrics = Telemetry::new("istio", Clock::default()).render(true);
        assert!(
            metrics.contains(r#"serin_task_panics_total{task="test"} 1"#),
            "{metrics}"
        );
    }
}
