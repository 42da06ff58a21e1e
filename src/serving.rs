//! Serving HTTP, for the controller, the tester and the dashboard alike.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

/// For a request's headers. It also ends an idle connection, so it is above the 90 s after which
/// clients give theirs up, and no request meets a connection that is just closing.
const HEADER_LIMIT: Duration = Duration::from_secs(100);

/// As `axum::serve`, which has no limit on a client that sends nothing.
pub async fn serve(mut listener: TcpListener, routes: Router) -> Infallible {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_LIMIT);
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_sends_no_whole_request_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new()));
        for sent in ["", "GET / HTTP/1.1\r\nHost:", "GET / HTTP/1.1\r\n\r\n"] {
            let (mut stream, began) = (TcpStream::connect(address).await.unwrap(), Instant::now());
            stream.write_all(sent.as_bytes()).await.unwrap();
            // Without the limit, no timer would be left and this would never end.
            let _ = stream.read_to_end(&mut Vec::new()).await;
            assert!(began.elapsed() >= HEADER_LIMIT, "{sent:?}");
        }
    }
}
