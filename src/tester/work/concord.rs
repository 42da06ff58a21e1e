//! Starts a Concord process, and waits for its end.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::Method;
use reqwest::multipart::Form;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

use super::Outcome;
use super::sender::ask_json;

use crate::outbound::http::Direct;
use crate::tester::order::Target;
use crate::text::excerpt;

const MAX_KEY_BYTES: u64 = 4096;

#[derive(Debug)]
pub struct Concord {
    pub server: Target,
    key_file: String,
    fields: BTreeMap<String, String>,
    poll_interval: Duration,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    #[serde(default)]
    instance_id: String,
    #[serde(default)]
    status: String,
}

impl Concord {
    pub fn of(metadata: &BTreeMap<String, String>) -> Result<Self, String> {
        let needed = |key: &str| {
            metadata
                .get(key)
                .cloned()
                .ok_or(format!("metadata.{key} is missing; concord needs it"))
        };
        let mut fields = metadata.clone();
        fields.retain(|key, _| key.starts_with("arguments."));
        if fields.contains_key("arguments.endpoint")
            || fields.keys().any(|key| key.contains(['"', '\r', '\n']))
        {
            return Err("metadata has arguments.endpoint, or a key with a quotation mark or a line break; remove it".into());
        }
        for (field, key) in [
            ("org", "org"),
            ("project", "project"),
            ("repo", "repo"),
            ("entryPoint", "entrypoint"),
            ("arguments.endpoint", "endpoint"),
        ] {
            fields.insert(field.into(), needed(key)?);
        }
        let seconds = metadata
            .get("pollInterval")
            .map_or(Ok(5), |text| text.parse::<u16>());
        let seconds =
            seconds.map_err(|_| "metadata.pollInterval must be a whole number of seconds")?;
        Ok(Self {
            server: Target::get(&needed("server")?)?,
            key_file: needed("apiKeyPath")?,
            fields,
            poll_interval: Duration::from_secs(seconds.max(1).into()),
        })
    }

    pub async fn run(mut self, direct: Direct) -> Outcome {
        let mut key = String::new();
        let read = async {
            tokio::fs::File::open(&self.key_file)
                .await?
                .take(MAX_KEY_BYTES)
                .read_to_string(&mut key)
                .await
        };
        read.await
            .map_err(|error| format!("cannot read apiKeyPath: {error}"))?;
        self.server.set_header("authorization", &key)?;
        let started = ask_json::<Process>(&self.form().await?, "api/v1/process", &direct).await;
        let id = excerpt(
            &started
                .map_err(|cause| format!("Concord started no process: {cause}"))?
                .instance_id,
            100,
        );
        loop {
            sleep(self.poll_interval).await;
            let process =
                ask_json::<Process>(&self.server, &format!("api/v1/process/{id}"), &direct).await;
            match process
                .map_err(|cause| format!("Concord did not tell of process {id}: {cause}"))?
                .status
                .as_str()
            {
                "FINISHED" => return Ok(String::new()),
                status @ ("FAILED" | "CANCELLED" | "TIMED_OUT") => {
                    return Err(format!("Concord's process {id} ended as {status}"));
                }
                _ => {}
            }
        }
    }

    async fn form(&self) -> Result<Target, String> {
        let fields = self.fields.clone().into_iter();
        let parts = fields.fold(Form::new().percent_encode_noop(), |form, (name, value)| {
            form.text(name, value)
        });
        let boundary = parts.boundary().to_owned();
        // A request is sent again if it finds no connection, so its body cannot be a stream.
        let body: Vec<Bytes> = parts
            .into_stream()
            .try_collect()
            .await
            .map_err(|error| error.to_string())?;
        let mut form = Target {
            method: Method::POST,
            body: Some(body.concat().into()),
            ..self.server.clone()
        };
        form.set_header(
            "content-type",
            &format!("multipart/form-data; boundary={boundary}"),
        )?;
        Ok(form)
    }
}
