//! A loopback server that answers from a script, well or badly.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{Client, Destinations, Via};

/// A limit for exchanges that must finish, which a busy machine does not reach.
pub const PATIENT: Duration = Duration::from_secs(60);

/// Stays on loopback whatever proxy the machine has. Built once, because loading the roots blocks
/// the thread while the time limits of other exchanges run.
pub fn client() -> Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| client_for(""));
    CLIENT.clone()
}

pub fn client_for(allow_list: &str) -> Client {
    let allowed = allow_list.split_terminator(',');
    let allowed = allowed.map(|entry| entry.parse().unwrap());
    Client::build(Destinations(allowed.collect()), &Via::Nothing).unwrap()
}

/// Refuses connections for as long as the socket is held.
pub fn closed_port() -> (TcpSocket, Url) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url.parse().unwrap())
}

#[derive(Clone)]
pub enum Act {
    /// Sends these bytes and closes.
    Send(String),
    Hang,
    /// Sends this status, then a byte now and then.
    Trickle(u16),
    /// Sends this status, then bytes as fast as they are read.
    Flood(u16),
}

pub fn reply(status: u16, body: &str) -> Act {
    reply_with(status, "X-Server: test", body)
}

pub fn reply_with(status: u16, header: &str, body: &str) -> Act {
    let length = body.len();
    Act::Send(format!(
        "HTTP/1.1 {status} X\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}"
    ))
}

pub fn redirect(status: u16, to: &str) -> Act {
    reply_with(status, &format!("Location: {to}"), &format!("See {to}"))
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Vec<&str> {
        let named = self.headers.iter().filter(|(key, _)| key == name);
        named.map(|(_, value)| value.as_str()).collect()
    }
}

/// Plays one act per request, and then repeats the last. Stops when dropped.
pub struct Server {
    pub url: Url,
    stage: Arc<Stage>,
    task: JoinHandle<()>,
}

struct Stage {
    script: Vec<Act>,
    requests: Mutex<Vec<Request>>,
}

impl Server {
    pub async fn start(script: impl Into<Vec<Act>>) -> Self {
        Self::listen(script.into(), None).await
    }

    /// Also gives the self-signed certificate, as PEM.
    pub async fn start_tls(script: impl Into<Vec<Act>>) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap();
        let server = Self::listen(script.into(), Some(Arc::new(config).into())).await;
        (server, identity.cert.pem())
    }

    async fn listen(script: Vec<Act>, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let requests = Mutex::default();
        let stage = Arc::new(Stage { script, requests });
        Self {
            url: url.parse().unwrap(),
            task: tokio::spawn(accept(listener, tls, stage.clone())),
            stage,
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.stage.requests.lock().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, stage: Arc<Stage>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, stage) = (tls.clone(), stage.clone());
        connections.spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(stream).await?, &stage).await,
                None => serve(stream, &stage).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, stage: &Stage) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let request = read_request(&mut stream).await?;
    let act = {
        let mut requests = stage.requests.lock();
        requests.push(request);
        &stage.script[requests.len().min(stage.script.len()) - 1]
    };
    let (status, chunk, pause) = match act {
        Act::Send(bytes) => {
            stream.write_all(bytes.as_bytes()).await?;
            return stream.shutdown().await;
        }
        Act::Hang => std::future::pending().await,
        Act::Trickle(status) => (status, 1, Duration::from_millis(20)),
        Act::Flood(status) => (status, 1 << 16, Duration::ZERO),
    };
    let head = format!("HTTP/1.1 {status} X\r\n\r\n");
    stream.write_all(head.as_bytes()).await?;
    loop {
        stream.write_all(&vec![b'x'; chunk]).await?;
        tokio::time::sleep(pause).await;
    }
}

async fn read_request(stream: &mut BufReader<impl AsyncRead + Unpin>) -> std::io::Result<Request> {
    let mut lines = (&mut *stream).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let mut words = first.split(' ').map(String::from);
    let mut request = Request {
        method: words.next().unwrap_or_default(),
        target: words.next().unwrap_or_default(),
        ..Request::default()
    };
    while let Some((name, value)) = lines
        .next_line()
        .await?
        .unwrap_or_default()
        .split_once(": ")
    {
        request.headers.push((name.to_lowercase(), value.into()));
    }
    let length = request.header("content-length").concat().parse();
    let mut body = stream.take(length.unwrap_or(0));
    body.read_to_string(&mut request.body).await?;
    Ok(request)
}
