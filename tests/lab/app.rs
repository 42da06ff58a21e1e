//! The application that the cluster tests release. It answers `<version> <pod> <config>`.
//!
//! | Variable | Effect |
//! |---|---|
//! | `VERSION`, `CONFIG` | Shown in each answer |
//! | `LISTEN`, `PORT` | Where to listen; every address, and 8080 |
//! | `ADMIN_PORT`, `GRPC_PORT` | Where else to listen. Each gRPC method gives the answer as its field 1 |
//! | `STATUS` | The status of each answer; 200 |
//! | `FAIL_EVERY` | Answer one request in so many with 500 |
//! | `FAIL_PATH` | Answer requests for this path with 500 |
//! | `FAIL_AFTER` | Answer every request with 500 once it has been a primary for so many seconds |
//! | `DEPENDENCY` | Answer with 500 while nothing accepts connections at this address |
//! | `COUNT_PATHS` | Give the histogram the label `path` |
//! | `LOG` | Write this line, with a number, every second |
//! | `LEAK_KIB` | Fill so much more memory every second |
//! | `STALL` | Let `jobs_done_total` stand still, which otherwise rises by ten a second |
//! | `HANG` | Never answer, except to probes and scrapes |
//! | `GRPC_STATUS` | The status of each gRPC call; 0 |
//! | `COUNT_PROBES` | Count `/ready` in the histogram, with a label of this name for the path unless it is empty |
//! | `CRASH_AFTER` | Exit with an error after listening for so many seconds |
//! | `START_SECONDS` | How long to wait before listening |
//! | `CRASH_IN`, `CRASH_OUTSIDE` | Exit at once if the pod's name contains this, or lacks it |
//! | `LAST_WORDS` | The termination message of such a crash |
//! | `MEGABYTES` | How much memory to fill before listening |
//! | `IS_PRIMARY` | Serve as long after SIGTERM as a primary does, unless the pod is named as a canary |
//!
//! A file in `/settings` stands for a variable that has a default, since some charts can set none.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

const BUCKETS: [f64; 4] = [0.01, 0.1, 1.0, f64::INFINITY];

/// Kubernetes signals a pod while the gateway may still be sending to it.
const SERVE_AFTER_SIGTERM: Duration = Duration::from_secs(3);
/// A rolling update signals a primary's pod at full traffic, and on a busy lab the gateway can take
/// over three seconds to notice. Other pods get less, because Serin must drain them first.
const PRIMARY_SERVES_AFTER_SIGTERM: Duration = Duration::from_secs(5);

struct App {
    status: StatusCode,
    answer: String,
    fail_every: u64,
    probes: Mutex<Histogram>,
    /// By status, and by path if that is counted.
    histograms: Mutex<BTreeMap<(u16, String), Histogram>>,
    started: Instant,
    /// When it begins to fail every request.
    fails_from: Option<Instant>,
    is_cut_off: AtomicBool,
}

#[derive(Default)]
struct Histogram {
    counts: [u64; BUCKETS.len()],
    sum: f64,
}

impl Histogram {
    fn observe(&mut self, seconds: f64) {
        self.sum += seconds;
        for (count, bound) in self.counts.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
    }

    fn write(&self, text: &mut String, labels: &str) {
        const NAME: &str = "http_request_duration_seconds";
        let Self {
            counts: counts @ [.., total],
            sum,
        } = self;
        let _ = writeln!(
            text,
            "{NAME}_count{{{labels}}} {total}\n{NAME}_sum{{{labels}}} {sum}"
        );
        for (count, bound) in counts.iter().zip(BUCKETS) {
            let bound = bound.to_string().replace("inf", "+Inf");
            let _ = writeln!(text, "{NAME}_bucket{{{labels},le=\"{bound}\"}} {count}");
        }
    }
}

fn setting(name: &str, default: &str) -> String {
    let mounted = |_| std::fs::read_to_string(format!("/settings/{name}"));
    env::var(name)
        .or_else(mounted)
        .unwrap_or_else(|_| default.to_owned())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut sigterm = signal(SignalKind::terminate())?;
    let pod = setting("HOSTNAME", "-");
    let is_held = setting("IS_PRIMARY", "") == "true" && !pod.contains("-canary-");
    let serves_after_sigterm = match is_held || pod.contains("-primary-") {
        true => PRIMARY_SERVES_AFTER_SIGTERM,
        false => SERVE_AFTER_SIGTERM,
    };
    let is_named = |variable| env::var(variable).ok().map(|part| pod.contains(&part));
    if is_named("CRASH_IN") == Some(true) || is_named("CRASH_OUTSIDE") == Some(false) {
        std::fs::write("/dev/termination-log", setting("LAST_WORDS", ""))?;
        bail!("crashing, as CRASH_IN asks");
    }
    let megabytes: usize = setting("MEGABYTES", "0").parse()?;
    std::hint::black_box(vec![1_u8; megabytes << 20]);
    sleep(Duration::from_secs(setting("START_SECONDS", "0").parse()?)).await;

    let (version, config) = (setting("VERSION", "-"), setting("CONFIG", "-"));
    let status: StatusCode = setting("STATUS", "200").parse()?;
    let fails_after = Some(setting("FAIL_AFTER", ""))
        .filter(|_| serves_after_sigterm == PRIMARY_SERVES_AFTER_SIGTERM);
    let app = Arc::new(App {
        started: Instant::now(),
        fails_from: fails_after
            .and_then(|seconds| Some(Instant::now() + Duration::from_secs(seconds.parse().ok()?))),
        is_cut_off: AtomicBool::new(false),
        status,
        answer: format!("{version} {pod} {config}"),
        fail_every: setting("FAIL_EVERY", "0").parse()?,
        probes: Mutex::default(),
        histograms: Mutex::new([((status.as_u16(), String::new()), Histogram::default())].into()),
    });
    if ["LOG", "LEAK_KIB", "DEPENDENCY"]
        .iter()
        .any(|name| !setting(name, "").is_empty())
    {
        tokio::spawn(each_second(Arc::clone(&app)));
    }
    if let Ok(seconds) = env::var("CRASH_AFTER") {
        let uptime = sleep(Duration::from_secs(seconds.parse()?));
        tokio::spawn(async {
            uptime.await;
            std::process::exit(1)
        });
    }
    if let Ok(port) = env::var("GRPC_PORT") {
        let listener = TcpListener::bind(format!("0.0.0.0:{port}")).await?;
        tokio::spawn(serve_grpc(listener, app.answer.clone()));
    }
    let router = Router::new()
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .fallback(answer)
        .with_state(app);
    if let Ok(port) = env::var("ADMIN_PORT") {
        let listener = TcpListener::bind(format!("0.0.0.0:{port}")).await?;
        let admin = Router::new().fallback(async move || format!("{version} {pod} admin"));
        tokio::spawn(axum::serve(listener, admin).into_future());
    }
    let listener = TcpListener::bind(format!(
        "{}:{}",
        setting("LISTEN", "0.0.0.0"),
        setting("PORT", "8080")
    ))
    .await?;
    let stop = async move {
        sigterm.recv().await;
        sleep(serves_after_sigterm).await;
    };
    let server = axum::serve(listener, router).with_graceful_shutdown(stop);
    Ok(server.await?)
}

async fn each_second(app: Arc<App>) -> Result<()> {
    let (kibibytes, mut leaked): (usize, _) = (setting("LEAK_KIB", "0").parse()?, Vec::new());
    loop {
        leaked.push(std::hint::black_box(vec![1_u8; kibibytes << 10]));
        let line = setting("LOG", "");
        if !line.is_empty() {
            eprintln!("{line} #{}", leaked.len());
        }
        if let Ok(address) = env::var("DEPENDENCY") {
            app.is_cut_off.store(
                TcpStream::connect(address).await.is_err(),
                Ordering::Relaxed,
            );
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn serve_grpc(listener: TcpListener, answer: String) -> Result<()> {
    // A message is a flag, its length, and here one field with its tag and length.
    let length = u8::try_from(answer.len())?;
    let message =
        Bytes::from([&[0, 0, 0, 0, length + 2, 0x0a, length], answer.as_bytes()].concat());
    loop {
        tokio::spawn(answer_calls(listener.accept().await?.0, message.clone()));
    }
}

async fn answer_calls(socket: TcpStream, message: Bytes) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut connection = h2::server::handshake(socket).await?;
    while let Some((request, mut respond)) = connection.accept().await.transpose()? {
        let message = message.clone();
        tokio::spawn(async move {
            let mut body = request.into_body();
            while body.data().await.transpose()?.is_some() {}
            let head = http::Response::builder().header("content-type", "application/grpc");
            let status = setting("GRPC_STATUS", "0");
            if status != "0" {
                // As gRPC's servers do, with the status among the headers.
                respond.send_response(head.header("grpc-status", status).body(())?, true)?;
                return Ok(());
            }
            let mut stream = respond.send_response(head.body(())?, false)?;
            stream.send_data(message, false)?;
            stream.send_trailers([("grpc-status".parse()?, 0.into())].into_iter().collect())?;
            anyhow::Ok(())
        });
    }
    Ok(())
}

async fn ready(State(app): State<Arc<App>>) -> &'static str {
    app.probes.lock().observe(0.0);
    "ready"
}

async fn answer(State(app): State<Arc<App>>, uri: Uri) -> (StatusCode, String) {
    if env::var("HANG").is_ok() {
        std::future::pending::<()>().await;
    }
    let start = Instant::now();
    let mut histograms = app.histograms.lock();
    let served: u64 = histograms.values().filter_map(|it| it.counts.last()).sum();
    let fails = (served + 1).is_multiple_of(app.fail_every)
        || env::var("FAIL_PATH").is_ok_and(|path| path == uri.path())
        || app.fails_from.is_some_and(|from| from <= start)
        || app.is_cut_off.load(Ordering::Relaxed);
    let answer = (
        if fails {
            StatusCode::INTERNAL_SERVER_ERROR
        } else {
            app.status
        },
        app.answer.clone(),
    );
    let path = env::var("COUNT_PATHS").map(|_| format!(",path={:?}", uri.path()));
    let histogram = histograms
        .entry((answer.0.as_u16(), path.unwrap_or_default()))
        .or_default();
    histogram.observe(start.elapsed().as_secs_f64());
    answer
}

async fn metrics(State(app): State<Arc<App>>) -> String {
    let jobs = app.started.elapsed().as_millis() / 100 * u128::from(env::var("STALL").is_err());
    let mut text = format!("jobs_done_total {jobs}\n");
    for ((status, path), histogram) in app.histograms.lock().iter() {
        histogram.write(&mut text, &format!("status=\"{status}\"{path}"));
    }
    if let Ok(label) = env::var("COUNT_PROBES") {
        let path = match label.as_str() {
            "" => "method=\"GET\"".into(),
            label => format!("{label}=\"/ready\""),
        };
        app.probes
            .lock()
            .write(&mut text, &format!("status=\"200\",{path}"));
    }
    text
}
