//! Metric providers against their real servers, which each test starts on loopback.
//! `make check` unpacks those, and names their folder in `SERIN_SERVERS`. A plain `cargo test`
//! leaves this file out.

#![allow(clippy::expect_used, clippy::unwrap_used, clippy::panic)]

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use serin::internals::Client;
use serin::internals::{Backend, Period, query_metric};
use serin::messages::Reading;
use serin::time::Timestamp;
use tokio::process::{Child, Command};

struct Server {
    provider: &'static str,
    address: String,
    folder: PathBuf,
    programs: PathBuf,
    client: Client,
    process: Option<Child>,
}

impl Server {
    fn new(provider: &'static str) -> Self {
        let programs = std::env::var_os("SERIN_SERVERS")
            .expect("SERIN_SERVERS is not set; run `make test-providers`");
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(provider);
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        Self {
            provider,
            address: free.local_addr().unwrap().to_string(),
            folder,
            programs: programs.into(),
            client: Client::new().unwrap(),
            process: None,
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(self.programs.join(words.next().unwrap()));
        command
            .args(words)
            .current_dir(&self.folder)
            .kill_on_drop(true);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    async fn ask(&self, query: &str) -> Reading {
        let mut provider =
            json!({ "type": self.provider, "address": format!("http://{}", self.address) });
        if self.provider == "cloudwatch" {
            (provider["region"], provider["secretRef"]) =
                (json!("eu-west-1"), json!({ "name": "key" }));
        }
        let key =
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.into(), "test".into()));
        let spec = serde_json::from_value(json!({ "provider": provider, "query": "" })).unwrap();
        let backend = Backend::from_template(&spec, Some(&key.into())).unwrap();
        let period = Period {
            lag: backend.ingestion_lag,
            now: Timestamp::now(),
            window: Duration::from_secs(60),
            not_before: None,
        };

        query_metric(&self.client, &backend, query, period)
            .await
            .unwrap()
    }

    async fn until_it_has(&self, query: &str) -> Vec<f64> {
        for _ in 0..600 {
            if let Reading::Values(mut values) = self.ask(query).await {
                values.sort_by(f64::total_cmp);
                return values;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        panic!("{query}: {:?}", self.ask(query).await);
    }

    async fn assert_outage(&self, query: &str, cause: &str) {
        let reading = self.ask(query).await;
        assert!(
            matches!(&reading, Reading::Unavailable(why) if why.contains(cause)),
            "{reading:?}"
        );
    }

    async fn assert_outage_once_stopped(mut self, query: &str) {
        self.process.take().unwrap().kill().await.unwrap();
        self.assert_outage(query, "connection refused").await;
    }
}

fn seconds_ago(seconds: i64) -> i64 {
    Timestamp::now().as_micros() / 1_000_000 - seconds
}

#[tokio::test]
async fn victoria_metrics() {
    let mut server = Server::new("prometheus");
    let line = format!(
        "victoria-metrics -storageDataPath=data -search.maxUniqueTimeseries=3 -httpListenAddr={}",
        server.address
    );
    server.process = Some(server.command(&line).spawn().unwrap());
    server.until_it_has("vector(1)").await;
    // Its instant queries look 30 seconds back.
    let at = seconds_ago(35) * 1000;
    let samples = (1..=5).map(|n| format!("many{{n=\"{n}\"}} 1 {at}\n"));
    let samples = format!(
        "errors{{pod=\"a\"}} 0.5 {at}\nerrors{{pod=\"b\"}} 7 {at}\n{}",
        String::from_iter(samples)
    );
    let writer = reqwest::Client::builder()
        .tls_certs_only([])
        .timeout(Duration::from_secs(60))
        .build()
        .unwrap();
    let import = writer.post(format!(
        "http://{}/api/v1/import/prometheus",
        server.address
    ));
    import
        .body(samples)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();

    assert_eq!(server.until_it_has("errors").await, [0.5, 7.0]);
    assert_eq!(server.ask("absent_series").await, Reading::NoData);
    assert_eq!(server.ask("0 * errors / 0").await, Reading::NoData);
    server.assert_outage("sum(", "HTTP 422: ").await;
    server.assert_outage("many", "HTTP 422: ").await;
    server.assert_outage("errors[5m]", "gives a range").await;
    server.assert_outage_once_stopped("errors").await;
}

#[tokio::test]
async fn graphite() {
    let mut server = Server::new("graphite");
    let settings = "import os\nHERE = os.getcwd()\nSECRET_KEY = 'for-tests'\nTIME_ZONE = 'UTC'\n\
        GRAPHITE_ROOT = CONF_DIR = STORAGE_DIR = WHISPER_DIR = LOG_DIR = HERE\nCARBONLINK_HOSTS = []\n\
        DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': HERE + '/db'}}\n";
    std::fs::write(server.folder.join("for_tests.py"), settings).unwrap();
    // One reading of the clock, so that points of one age share a bucket.
    let now = seconds_ago(0);
    for (series, points) in [
        ("errors_a", vec![(70, 9.0), (40, 0.5)]),
        ("errors_b", vec![(40, 7.0)]),
        ("stale", vec![(1800, 1.0)]),
    ] {
        let points = points
            .iter()
            .map(|(age, value)| format!(" {}:{value}", now - age));
        let update = format!("whisper-update {series}.wsp{}", String::from_iter(points));
        for line in [format!("whisper-create {series}.wsp 10s:1d"), update] {
            assert!(
                server.command(&line).status().await.unwrap().success(),
                "{line}"
            );
        }
    }
    let line = format!(
        "django-admin runserver --noreload --pythonpath=. --settings=graphite.settings {}",
        server.address
    );
    let mut command = server.command(&line);
    server.process = Some(
        command
            .env("GRAPHITE_SETTINGS_MODULE", "for_tests")
            .spawn()
            .unwrap(),
    );

    assert_eq!(server.until_it_has("target=errors_*").await, [0.5, 7.0]);
    let sum = server
        .ask("target=sumSeries(\n  errors_*)\n&from=-5min&format=png")
        .await;
    assert_eq!(sum, Reading::Values(vec![7.5]));
    assert_eq!(server.ask("target=stale").await, Reading::NoData);
    assert_eq!(server.ask("target=absent").await, Reading::NoData);
    server
        .assert_outage("target=noSuchFunction(errors_a)", "HTTP ")
        .await;
    server.assert_outage_once_stopped("target=errors_a").await;
}

/// moto takes any signature, so `src/outbound/cloud/tests.rs` checks those.
#[tokio::test]
#[ignore = "needs moto, which `make test-all` installs"]
async fn cloudwatch_on_moto() {
    let mut server = Server::new("cloudwatch");
    let moto = std::env::var("SERIN_MOTO").expect("SERIN_MOTO is not set; run `make test-all`");
    let port = server.address.rsplit(':').next().unwrap();
    server.process = Some(
        server
            .command(&format!("{moto} -H 127.0.0.1 -p {port}"))
            .spawn()
            .unwrap(),
    );
    let query = |app: &str| {
        let metric = json!({ "namespace": "Shop", "metricName": "Errors", "dimensions": [{ "name": "App", "value": app }] });
        json!([{ "id": "m", "metricStat": { "metric": metric, "period": 60, "stat": "Sum" } }])
            .to_string()
    };
    for _ in 0..600 {
        if server.ask(&query("fresh")).await == Reading::NoData {
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let points = [("fresh", 90, 2), ("fresh", 90, 3), ("fresh", 210, 9), ("stale", 500, 1)].map(|(app, age, value)| {
        json!({ "MetricName": "Errors", "Dimensions": [{ "Name": "App", "Value": app }], "Timestamp": seconds_ago(age), "Value": value })
    });
    let writer = reqwest::Client::builder()
        .tls_certs_only([])
        .timeout(Duration::from_secs(60))
        .build()
        .unwrap();
    let put = writer
        .post(format!("http://{}", server.address))
        .header(
            "authorization",
            "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/monitoring/aws4_request",
        )
        .header("content-type", "application/x-amz-json-1.0")
        .header(
            "x-amz-target",
            "GraniteServiceVersion20100801.PutMetricData",
        )
        .body(json!({ "Namespace": "Shop", "MetricData": points }).to_string());
    put.send().await.unwrap().error_for_status().unwrap();

    assert_eq!(
        server.ask(&query("fresh")).await,
        Reading::Values(vec![5.0])
    );
    assert_eq!(server.ask(&query("stale")).await, Reading::NoData);
    assert_eq!(server.ask(&query("absent")).await, Reading::NoData);
    server.assert_outage_once_stopped(&query("fresh")).await;
}
