//! `serin freeze` and `serin thaw`, which create and delete a policy of one fixed name.

use std::time::Duration;

use clap::Args;
use kube::api::DynamicObject;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::output::print;
use super::settings::limit;
use super::{Connection, Exit, act, complain};
use crate::api::RolloutPolicySpec;
use crate::object::Kind;
use crate::policy::Policy;
use crate::remote::{Error, Objects};
use crate::time::{Timestamp, human};

const NAME: &str = Policy::FREEZE_NAME;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Freeze {
    /// Shown to the people whose releases it holds
    #[arg(long, value_name = "TEXT", value_parser = act::reason)]
    reason: Option<String>,
    /// End it by itself after this long [default: until `serin thaw`]
    #[arg(long = "for", value_name = "DURATION", value_parser = limit)]
    lasting: Option<Duration>,
    /// Let `serin start` skip it
    #[arg(long)]
    allow_override: bool,
    /// How long a controller has to confirm it
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = limit)]
    timeout: Duration,
    #[command(flatten)]
    reach: Reach,
}

#[derive(Args)]
pub struct Thaw {
    #[command(flatten)]
    reach: Reach,
}

#[derive(Args)]
struct Reach {
    /// The whole cluster
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Reach {
    /// With the place in words.
    fn policies(&self, client: &kube::Client) -> (Objects, String) {
        let namespace = client.default_namespace();
        let (kind, place) = if self.all_namespaces {
            (Kind::CLUSTER_POLICY, "the cluster".into())
        } else {
            (Kind::POLICY, format!("namespace {namespace}"))
        };
        (Objects::new(client.clone(), kind, Some(namespace)), place)
    }
}

impl Freeze {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let (policies, place) = self.reach.policies(&connection.client().await?);
        let to = self.lasting.map(|lasting| Timestamp::now() + lasting);
        let spec = RolloutPolicySpec::freezing(self.reason, to, self.allow_override);
        let written = policies.apply(NAME, json!(spec)).await?;
        let is_read = |policy: DynamicObject| {
            policy.data["status"]["observedGeneration"].as_i64() >= written.metadata.generation
        };
        let confirmed = async {
            while !policies.get(NAME).await.is_ok_and(is_read) {
                sleep(POLL_INTERVAL).await;
            }
        };
        if timeout(self.timeout, confirmed).await.is_err() {
            complain(&format!(
                "the freeze of {place} is stored, but no controller has confirmed it in {}; check that Serin runs there, and may read policies",
                human(self.timeout)
            ));
            return Ok(Exit::TimedOut);
        }
        let end = to.map_or("`serin thaw`".into(), |to| to.to_string());
        print(&format!(
            "No rollout starts in {place} until {end}. Those that run go on; `serin pause` holds one.\n"
        ))
    }
}

impl Thaw {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        let client = connection.client().await?;
        let (policies, place) = self.reach.policies(&client);
        let mut text = match policies.delete(NAME).await {
            Err(Error::NotFound { .. }) => format!("`serin freeze` had not frozen {place}.\n"),
            deleted => deleted.map(|()| format!("Ended the freeze of {place}.\n"))?,
        };
        let namespace = (!self.reach.all_namespaces).then(|| client.default_namespace());
        for kind in Kind::POLICIES {
            // Only a courtesy, so a user who may not list them is told nothing.
            let listed = Objects::new(client.clone(), kind, namespace)
                .list(None)
                .await
                .unwrap_or_default();
            let frozen = listed
                .iter()
                .map(|object| Policy::read(kind, object))
                .filter(|policy| policy.is_frozen(Timestamp::now()));
            text.extend(frozen.map(|policy| {
                format!(
                    "{} still freezes the Canaries that it selects.\n",
                    policy.title
                )
            }));
        }
        print(&text)
    }
}
