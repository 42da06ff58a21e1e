//! Threads for the clients and servers around an app.
//!
//! A test has one thread, which stands still while it runs Helm or kubectl. On a busy lab that
//! lasts longer than a request may take, so a request that was answered would count as failed.

use std::net::SocketAddr;
use std::sync::LazyLock;

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::*;

pub fn in_background<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    static THREADS: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    THREADS.spawn(work)
}

/// Listens on a free port of this address until the last test has ended.
pub async fn serve_in_background(ip: &'static str, router: Router) -> SocketAddr {
    let listener = in_background(TcpListener::bind((ip, 0))).await;
    let listener = listener.unwrap().unwrap();
    let address = listener.local_addr().unwrap();
    in_background(axum::serve(listener, router).into_future());
    address
}

#[tokio::test]
async fn clients_and_servers_go_on_while_a_test_runs_a_program() {
    let endpoint = Endpoint::new(Reply::Approve).await;
    let traffic = Traffic::once_answered(http_client().get(&endpoint.url)).await;
    let start = Instant::now();
    while traffic.answers().len() < 3 {
        assert!(start.elapsed() < PATIENCE, "the client stands still");
        run("sleep", &["0.1"]).unwrap();
    }
    traffic.assert_none_failed();
}
