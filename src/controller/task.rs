//! A background task that ends with its handle.

use tokio_util::task::AbortOnDropHandle;

pub type Task = AbortOnDropHandle<()>;

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task::new(tokio::spawn(work))
}
