//! Leaves the kubelet's probes and Prometheus' scrapes out of an app's own series. They are answered
//! by a pod that fails all else, so they say nothing of a release.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::items;

// A plan knows no pod, so these stand in its queries until [`Probes::fill`] replaces them.
const PATHS_MARK: &str = "serin0probe0paths";
const ROOT_MARK: &str = "serin0probe0root";
const RATE_MARK: &str = "serin0probe0rate";

/// The labels in which libraries put a request's path. The Prometheus Operator puts a port's name
/// into the first, so only a value with a slash is a path there.
const PATH_LABELS: &str =
    r#""endpoint", "exported_endpoint", "path", "handler", "route", "http_route", "uri", "url""#;
const SCRAPED_PATH: &str = "metrics";
const DEFAULT_PERIOD_SECONDS: u64 = 10;
const MOST_PATHS: usize = 16;
const LONGEST_PATH: usize = 100;

/// The requests that the kubelet sends to one pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probes {
    /// Without the slashes at their ends.
    paths: BTreeSet<String>,
    per_hour: u64,
}

impl Probes {
    /// Of a pod's spec.
    pub fn of(pod: &Value) -> Self {
        let mut probes = Self::default();
        for container in [&pod["containers"], &pod["initContainers"]]
            .into_iter()
            .flat_map(items)
        {
            for kind in ["readinessProbe", "livenessProbe", "startupProbe"] {
                let Some(path) = path(&container[kind]) else {
                    continue;
                };
                let path = path.split('?').next().unwrap_or_default().trim_matches('/');
                probes
                    .paths
                    .insert(path.chars().take(LONGEST_PATH).collect());
                // A startup probe has ended by the time that its pod is ready.
                if kind != "startupProbe" {
                    let period = container[kind]["periodSeconds"]
                        .as_u64()
                        .filter(|it| *it > 0);
                    probes.per_hour += 3600_u64.div_ceil(period.unwrap_or(DEFAULT_PERIOD_SECONDS));
                }
            }
        }
        probes
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// A comparison must leave the same paths out of both sides.
    pub fn with_paths_of(mut self, other: &Self) -> Self {
        self.paths.extend(other.paths.iter().cloned());
        self
    }

    /// Users ask for `/` too, so a probe there is not left out. It makes that path doubtful.
    pub fn fill(&self, query: &str) -> String {
        // Some apps write `api_ready` for `/api/ready`.
        let pattern = |path: &String| path.replace(|c: char| !c.is_ascii_alphanumeric(), ".");
        let paths = self.paths.iter().filter(|path| !path.is_empty());
        let paths = paths
            .take(MOST_PATHS)
            .map(pattern)
            .chain([SCRAPED_PATH.into()]);
        query
            .replace(RATE_MARK, &format!("{} / 3600", self.per_hour))
            .replace(
                ROOT_MARK,
                if self.paths.contains("") {
                    "/|root"
                } else {
                    ""
                },
            )
            .replace(PATHS_MARK, &Vec::from_iter(paths).join("|"))
    }
}

/// Of an HTTP probe, or of a command such as `curl localhost:8080/ready`.
fn path(probe: &Value) -> Option<&str> {
    if probe["httpGet"].is_object() {
        return Some(probe["httpGet"]["path"].as_str().unwrap_or_default());
    }
    let command = items(&probe["exec"]["command"])
        .iter()
        .filter_map(Value::as_str);
    let mut words = command.flat_map(|text| text.split([' ', '\n', '"', '\'', ';']));
    let (_, rest) = words.find_map(|word| {
        word.split_once("localhost")
            .or(word.split_once("127.0.0.1"))
    })?;
    Some(rest.split_once('/').map_or("", |(_, path)| path))
}

/// `pattern` is for the values of [`PATH_LABELS`], with a space between them.
fn without(vector: &str, pattern: &str) -> String {
    let joined = format!(r#"label_join({vector}, "paths", " ", {PATH_LABELS})"#);
    format!(
        r#"label_replace({joined}, "paths", "-", "paths", "(?i){pattern}") unless on (paths) label_replace(vector(0), "paths", "-", "", "")"#
    )
}

fn of_probes() -> String {
    format!("(/|.* /?)({PATHS_MARK})/? .*|.* /?({PATHS_MARK})/?")
}

/// The series whose labels do not name the path of a probe.
pub(super) fn leave_out(vector: &str) -> String {
    without(vector, &of_probes())
}

/// Has a value if some of these requests cannot be probes: their series name another path, or they
/// are over twice as many as the pods' probes and scrapes in the window of `seconds`.
pub(super) fn others_among(increases: &str, samples: &str, seconds: u64) -> String {
    let doubtful = format!("([^/ ]*|{ROOT_MARK})( (GET|none|unmatched|{ROOT_MARK})?)*");
    let named = without(increases, &format!("{}|{doubtful}", of_probes()));
    let scrapes = format!("max by (pod, kubernetes_pod_name) ({samples})");
    format!(
        "sum({named}) > 0 or sum({}) > 2 * sum({scrapes} + {seconds} * {RATE_MARK})",
        leave_out(increases)
    )
}
