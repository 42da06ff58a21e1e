//! `serin tester`: a server that hooks call to send load, run checks and hold gates. It answers as
//! Flagger's load tester does. `docs/testing.md` describes it.

mod call;
mod gates;
mod order;
mod rollouts;
mod routes;
mod tasks;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regex::Regex;
use tokio::net::TcpListener;

use self::call::Call;
use self::gates::Gates;
use self::order::Order;
use self::rollouts::Rollouts;
use self::tasks::Tasks;
use crate::outbound::hooks::Credentials;
use crate::outbound::http::Destinations;

pub struct Options {
    /// The limit on each task.
    pub timeout: Duration,
    pub namespaces: Option<Regex>,
    pub allow_shell: bool,
    pub destinations: Arc<Destinations>,
    /// What callers must present. The default asks for nothing.
    pub credentials: Credentials,
    /// Requests a second, over all tasks.
    pub max_rate: u32,
    pub max_tasks: u32,
}

struct Tester {
    options: Options,
    gates: Mutex<Gates>,
    tasks: Arc<Tasks>,
    rollouts: Rollouts,
}

/// Without a `cluster` it cannot see a rollout end.
pub async fn serve(
    listener: TcpListener,
    options: Options,
    cluster: Option<kube::Client>,
) -> std::io::Result<()> {
    let tester = Arc::new(Tester {
        gates: Mutex::default(),
        tasks: Tasks::new(&options).into(),
        rollouts: Rollouts(cluster),
        options,
    });
    tokio::select! {
        never = crate::serving::serve(listener, routes::router(Arc::clone(&tester))) => match never {},
        () = tester.tasks.end_with_their_rollouts(&tester.rollouts) => Ok(()),
    }
}

/// Why the tester would refuse a hook's `metadata` even with `--allow-shell`.
pub fn mistake_in(metadata: &BTreeMap<String, String>, has_service: bool) -> Option<String> {
    let call = Call {
        metadata: metadata.clone(),
        address: has_service.then(|| "canary".into()),
        ..Call::default()
    };
    Order::of(&call, true).err().map(|refusal| refusal.1)
}
