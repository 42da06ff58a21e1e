//! A controller that runs beside the tests, and not in a pod. It starts, dies and freezes at once.

use std::fs::File;
use std::process::Child;
use std::sync::atomic::{AtomicU16, Ordering};

use super::*;

/// Killed when dropped.
pub struct Process {
    child: Child,
    port: u16,
    log: PathBuf,
}

/// Below those that the kernel hands out.
pub fn unused_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// For tests that do without the chart.
pub fn install_crds() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| drop(run(SERIN, &["crds", "--apply"]).unwrap()));
}

impl Process {
    /// For one namespace, with flags that are separated by spaces.
    pub fn start(namespace: &Namespace, flags: &str) -> Self {
        Self::unconfined(&format!("-namespace={} {flags}", namespace.name))
    }

    pub fn unconfined(flags: &str) -> Self {
        Self::of(Command::new(SERIN), flags)
    }

    pub fn of(mut command: Command, flags: &str) -> Self {
        install_crds();
        let port = unused_port();
        let log = lab_file(&format!("log/serin-{port}.log"));
        command.args(["run", &format!("--port={port}")]);
        command.args(flags.split_whitespace());
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        Self { child, port, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, name: &str) {
        run("sh", &["-c", &format!("kill -{name} {}", self.id())]).unwrap();
    }

    pub async fn get(&self, path: &str) -> Answer {
        send(&http_client().get(format!("http://127.0.0.1:{}/{path}", self.port))).await
    }

    pub async fn ready(self) -> Self {
        self.until_ready().await;
        self
    }

    pub async fn until_ready(&self) {
        eventually("readiness", async || self.get("readyz").await.status == 200).await;
    }

    pub async fn until_it_has_reconciled(&self) {
        let has_counted = |line: &str| {
            let count = line.strip_prefix("serin_reconcile_duration_seconds_count ");
            count.is_some_and(|count| count != "0")
        };
        let has_any = async || self.get("metrics").await.body.lines().any(has_counted);
        eventually("a reconcile", has_any).await;
    }

    pub async fn leads(&self) -> bool {
        self.get("metrics").await.body.contains("\nserin_leader 1")
    }

    pub async fn until_it_leads(&self) {
        eventually("it to lead", async || self.leads().await).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("--- {}\n{:.20000}", self.log.display(), self.log());
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Gives the file's path.
pub fn write_kubeconfig(name: &str, server: &str, token: Option<&str>) -> String {
    let cluster = json!({ "server": server, "certificate-authority": lab_file("ca.crt") });
    let config = json!({
        "current-context": "lab",
        "contexts": [{ "name": "lab", "context": { "cluster": "lab", "user": "lab" } }],
        "clusters": [{ "name": "lab", "cluster": cluster }],
        "users": [{ "name": "lab", "user": { "token": token } }],
    });
    let path = lab_file(&format!("kubeconfig-{name}"));
    std::fs::write(&path, config.to_string()).unwrap();
    path.display().to_string()
}
