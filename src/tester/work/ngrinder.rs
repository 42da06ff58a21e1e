//! Clones and starts an nGrinder test, and follows it to its end.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::Value;
use tokio::time::sleep;
use tracing::warn;

use super::Outcome;
use super::sender::ask_json;
use crate::api::duration::parse_duration;
use crate::outbound::http::Direct;
use crate::tester::order::Target;

const SHORTEST_POLL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Ngrinder {
    pub server: Target,
    original: u64,
    poll_interval: Duration,
}

/// Dropping it stops the test on the server.
struct Running(Option<(Target, u64, Direct)>);

impl Drop for Running {
    fn drop(&mut self) {
        let Some((server, id, direct)) = self.0.take() else {
            return;
        };
        tokio::spawn(async move {
            let stop = Target {
                method: Method::PUT,
                ..server
            };
            if let Err(cause) =
                ask_json::<Value>(&stop, &format!("perftest/api/{id}?action=stop"), &direct).await
            {
                warn!(test = id, cause, "cannot stop an nGrinder test");
            }
        });
    }
}

impl Ngrinder {
    pub fn of(metadata: &BTreeMap<String, String>) -> Result<Self, String> {
        let needed = |key: &str| {
            metadata
                .get(key)
                .map(|text| text.trim())
                .ok_or(format!("metadata.{key} is missing; ngrinder needs it"))
        };
        let mut server = Target::get(needed("server")?)?;
        let password = BASE64_STANDARD
            .decode(needed("passwd")?)
            .map_err(|_| "metadata.passwd must be in base64")?;
        server.log_in(needed("username")?, &password);
        let poll_interval = metadata
            .get("pollInterval")
            .and_then(|text| parse_duration(text).ok());
        Ok(Self {
            server,
            original: needed("clone")?
                .parse()
                .map_err(|_| "metadata.clone must be the number of a test")?,
            poll_interval: poll_interval.unwrap_or_default().max(SHORTEST_POLL),
        })
    }

    pub async fn run(self, direct: Direct) -> Outcome {
        let start = Target {
            method: Method::POST,
            ..self.server.clone()
        };
        let test = ask_json::<Value>(
            &start,
            &format!("perftest/api/{}/clone_and_start", self.original),
            &direct,
        )
        .await;
        let id = test.and_then(|test| test["id"].as_u64().ok_or("its answer has no id".into()));
        let id = id.map_err(|cause| format!("nGrinder started no test: {cause}"))?;
        let mut running = Running(Some((self.server.clone(), id, direct.clone())));
        loop {
            sleep(self.poll_interval).await;
            // A failed poll says nothing of the test.
            let answer =
                ask_json::<Value>(&self.server, &format!("perftest/api/{id}/status"), &direct)
                    .await
                    .unwrap_or_default();
            let ended = match answer["status"][0]["status_id"].as_str() {
                Some("FINISHED") => Ok(String::new()),
                Some(status @ ("STOP_BY_ERROR" | "CANCELED" | "UNKNOWN")) => {
                    Err(format!("nGrinder's test {id} ended as {status}"))
                }
                _ => continue,
            };
            running.0.take();
            return ended;
        }
    }
}
