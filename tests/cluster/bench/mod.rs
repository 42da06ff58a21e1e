//! `make bench`. These report figures, and assert only that what they measured has happened.

mod adoption;
mod commands;
mod dashboard;
mod fleet;
mod kubelets;
mod line;
mod releases;
mod stored;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::support::*;

const ACCOUNT_NAMESPACE: &str = "default";

fn benched() -> String {
    std::env::var("SERIN_BENCHED").expect("run `make bench`")
}

/// The release build, under an account whose requests the audit log has.
fn start_controller() -> Process {
    let _ = kubectl("create serviceaccount serin");
    let _ = kubectl(
        "create clusterrolebinding serin --clusterrole=cluster-admin --serviceaccount=default:serin",
    );
    let token = kubectl("create token serin --duration=3h").unwrap();
    let kubeconfig = write_kubeconfig("bench", API_SERVER, Some(token.trim()));
    let program = std::process::Command::new(benched());
    Process::of(
        program,
        &format!("--kubeconfig={kubeconfig} --metrics-server={PROMETHEUS}"),
    )
}

fn row(what: &str, figure: String) {
    println!("{what}: {figure}");
    measured(&format!("| {what} | {figure} |"));
}

/// A place in the audit log.
struct Audit(u64);

impl Audit {
    fn from_now() -> Self {
        Self(std::fs::metadata(lab_file("log/audit.jsonl")).map_or(0, |file| file.len()))
    }

    /// All but watches. Also prints how many there were of each kind.
    fn requests(&self) -> Vec<String> {
        let mut requests = audited_requests(ACCOUNT_NAMESPACE, self.0);
        requests.retain(|request| !request.starts_with("watch "));
        let mut kinds = BTreeMap::<_, usize>::new();
        for request in &requests {
            let (verb, uri) = request.split_once(' ').unwrap();
            let path = uri.split('?').next().unwrap();
            let parts = path
                .split_once("/namespaces/")
                .map_or(Vec::from_iter(path.rsplit('/').take(1)), |(_, rest)| {
                    rest.split('/').skip(1).step_by(2).collect()
                });
            *kinds
                .entry(format!("{verb} {}", parts.join("/")))
                .or_default() += 1;
        }
        println!("  {kinds:?}");
        requests
    }
}

fn resident_mib(process: &Process, field: &str) -> f64 {
    resident_mib_of(process.id(), field)
}

fn resident_mib_of(id: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_time(id: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    let fields = stat
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2);
    Duration::from_millis(fields.map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
}

/// The time that a stretch of work takes, and whose CPU time is in it.
struct Profile {
    began: std::time::Instant,
    before: BTreeMap<&'static str, (u32, Duration)>,
}

impl Profile {
    fn from_now(controller: &Process) -> Self {
        let named = |program: &str| {
            let ids = std::fs::read_dir("/proc")
                .unwrap()
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
            let state = lab_file("");
            let mut in_lab = ids.filter(|id: &u32| {
                std::fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|cwd| cwd == state)
            });
            in_lab
                .find(|id| {
                    std::fs::read_to_string(format!("/proc/{id}/comm"))
                        .is_ok_and(|name| name.starts_with(program))
                })
                .unwrap()
        };
        let ids = [
            ("Serin", controller.id()),
            ("API server", named("kube-apiserver")),
            ("etcd", named("etcd")),
            ("controller manager", named("kube-controller")),
            ("benchmark", std::process::id()),
        ];
        Self {
            began: std::time::Instant::now(),
            before: ids.map(|(name, id)| (name, (id, cpu_time(id)))).into(),
        }
    }

    fn finish(self) -> String {
        let shares = self.before.iter().map(|(name, (id, before))| {
            format!("{name} {:.1}", (cpu_time(*id) - *before).as_secs_f64())
        });
        let seconds = self.began.elapsed().as_secs_f64();
        format!(
            "{seconds:.1} s (CPU seconds: {})",
            Vec::from_iter(shares).join(", ")
        )
    }
}
