//! `/healthz`, `/readyz` and `/metrics`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use super::Telemetry;
use crate::controller::cache::watch::Watches;
use crate::controller::leader::Leadership;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub async fn serve(
    port: u16,
    watches: Arc<Watches>,
    telemetry: Arc<Telemetry>,
    leadership: Arc<Leadership>,
) -> io::Result<()> {
    // The first takes both families where the kernel has IPv6.
    let addresses: [SocketAddr; 2] = [
        (Ipv6Addr::UNSPECIFIED, port).into(),
        (Ipv4Addr::UNSPECIFIED, port).into(),
    ];
    let listener = TcpListener::bind(&addresses[..]).await?;
    let ready = async move || match watches.unlisted_kind() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(kind) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{} are not listed yet\n", kind.plural),
        ),
    };
    let scraping = Arc::new(Mutex::new(()));
    let metrics = async move || {
        // Thousands of Canaries make megabytes, so scrapes take turns, and not on a deadline's thread.
        let turn = scraping.lock_owned().await;
        let render = move || (telemetry.render(leadership.term().is_some()), turn).0;
        let text = tokio::task::spawn_blocking(render)
            .await
            .unwrap_or_default();
        ([(CONTENT_TYPE, TEXT_FORMAT)], text)
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready));
    match crate::serving::serve(listener, routes).await {}
}
