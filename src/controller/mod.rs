//! The I/O shell around [`crate::rollout::decide`]: watches in, writes and calls out.

mod apply;
mod cache;
mod calls;
mod client;
mod clock;
pub(crate) mod crds;
pub(crate) mod hold_policies;
mod leader;
mod observe;
mod policies;
mod reconciler;
mod records;
mod scope;
mod takeover;
mod task;
mod telemetry;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::time::timeout;
use tracing::info;

use self::cache::watch::Watches;
use self::calls::events;
use self::calls::outbound_call::Outbound;
use self::client::Kube;
pub use self::clock::Clock;
use self::leader::election::Election;
use self::leader::{Leadership, Tenure};
use self::reconciler::supervisor;
use self::scope::Scope;
pub(crate) use self::takeover::preview as preview_takeover;
use self::telemetry::{Telemetry, health};
use crate::api::Cloud;
use crate::concurrency::FairLimit;
pub use crate::messages::DashboardUrl;
use crate::object::Kind;
use crate::outbound::cloud::Identity;
use crate::outbound::http;
pub use crate::outbound::http::{Allowed, Destinations};
use crate::plan::Settings;

const EVENT_FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// After a start, thousands of Canaries at rest would each hold a reconcile's memory at once.
const BACKGROUND_RECONCILES_PER_NAMESPACE: usize = 16;
const BACKGROUND_RECONCILES: usize = 32;

/// What every controller needs to be told.
pub struct Options {
    /// The one namespace to watch, or `None` for all.
    pub namespace: Option<String>,
    /// The port of `/healthz`, `/readyz` and `/metrics`.
    pub port: u16,
    /// The flags that affect a Canary's plan.
    pub settings: Settings,
}

/// How the controller fits into a larger installation. The default is one that runs alone.
#[derive(Default)]
pub struct Installation {
    /// More namespaces to watch, beside [`Options::namespace`].
    pub namespaces: Vec<String>,
    /// Only the Canaries with these labels are managed.
    pub selector: Option<String>,
    /// Where the Lease is, if there is an election.
    pub lease_namespace: Option<String>,
    /// The cluster that has the routes, if that is another.
    pub mesh: Option<kube::Client>,
    /// The same cluster without credentials, for an external metric that has its own.
    pub anonymous: Option<kube::Client>,
    /// Where hooks, queries and alerts may be sent.
    pub destinations: Destinations,
    /// The clouds in which a MetricTemplate without a key may use the controller's own identity.
    pub cloud_identities: Vec<Cloud>,
    /// Named in each alert.
    pub cluster_name: Option<String>,
    /// Each alert links to its Canary's page below this.
    pub dashboard: Option<DashboardUrl>,
    /// Whether a rollout's record has the last lines of a crashed container's log.
    pub records_crash_logs: bool,
    /// Whether `guard.logs` may read the logs of pods.
    pub reads_logs: bool,
    /// The clock that all deadlines go by.
    pub clock: Clock,
}

/// What all Canaries share.
struct Shared {
    kube: Kube,
    watches: Arc<Watches>,
    outbound: Arc<Outbound>,
    leadership: Arc<Leadership>,
    telemetry: Arc<Telemetry>,
    events: events::Recorder,
    background_reconciles: FairLimit,
    enforcement: client::enforcement::Probe,
    settings: Settings,
    records_crash_logs: bool,
    clock: Clock,
}

/// Runs until `shutdown`. Stopping at any point is safe, so nothing is awaited but pending Events
/// and records.
pub async fn run(
    client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    run_in(Installation::default(), client, options, shutdown).await
}

/// Like [`run`]. At the end, it hands its Lease on.
pub async fn run_in(
    installation: Installation,
    client: kube::Client,
    Options {
        namespace,
        port,
        settings,
    }: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let Installation { clock, .. } = installation;
    let scope = Scope {
        namespaces: namespace
            .into_iter()
            .chain(installation.namespaces)
            .collect(),
        selector: installation.selector,
    };
    let mut election = installation
        .lease_namespace
        .as_ref()
        .map(|namespace| Election::new(client.clone(), namespace, &scope));
    let kube = Kube::new(client, installation.mesh, settings.workloads.clone());
    let watches = Arc::new(Watches::new(kube.clone(), scope));
    let leadership = Arc::<Leadership>::default();
    let telemetry = Arc::new(Telemetry::new(&settings.mesh_provider, clock.clone()));
    let (events, posting) = events::Recorder::start(kube.clone(), Arc::clone(&leadership));
    let shared = Arc::new(Shared {
        outbound: Arc::new(Outbound {
            kube: kube.clone(),
            anonymous: installation.anonymous,
            http: http::Client::restricted_to(installation.destinations)?
                .lending(Identity::lent_for(installation.cloud_identities)?),
            chat: settings.chat.clone(),
            cluster_name: installation.cluster_name,
            dashboard: installation.dashboard,
            reads_logs: installation.reads_logs,
            clock: clock.clone(),
            telemetry: Arc::clone(&telemetry),
        }),
        kube: kube.clone(),
        watches: Arc::clone(&watches),
        leadership: Arc::clone(&leadership),
        telemetry: Arc::clone(&telemetry),
        events,
        background_reconciles: FairLimit::new(
            BACKGROUND_RECONCILES_PER_NAMESPACE,
            BACKGROUND_RECONCILES,
        ),
        enforcement: Default::default(),
        settings,
        records_crash_logs: installation.records_crash_logs,
        clock,
    });
    let control = async {
        crds::check(kube.client()).await?;
        let Scope {
            namespaces,
            selector,
        } = &watches.scope;
        let names = namespaces.iter().cloned().collect::<Vec<_>>().join(",");
        let namespace = if names.is_empty() { "all" } else { &names };
        info!(
            version = env!("CARGO_PKG_VERSION"),
            namespace, selector, "started"
        );
        // A task of its own, so that a long list cannot hold up the renewal of the Lease.
        let mut supervising = tokio::task::JoinSet::new();
        supervising.spawn(policies::run(Arc::clone(&shared)));
        supervising.spawn(supervisor::run(shared));
        let wake = || {
            kube.cache.wake_all(Kind::CANARY);
            watches.policies.news.notify_one();
        };
        let leading = async {
            let Some(election) = &mut election else {
                leadership.set(Tenure::Unopposed);
                wake();
                return std::future::pending().await;
            };
            election.campaign(&leadership, &watches, wake).await
        };
        tokio::select! {
            _ = leading => {}
            _ = supervising.join_next() => {}
        }
        anyhow::bail!("the watch on Canaries ended")
    };
    let serving = health::serve(
        port,
        Arc::clone(&watches),
        telemetry,
        Arc::clone(&leadership),
    );
    let ended = tokio::select! {
        ended = control => ended,
        ended = serving => {
            ended.with_context(|| format!("cannot serve on port {port}; choose another --port"))
        }
        () = shutdown => {
            info!("shutting down");
            Ok(())
        }
    };
    watches.stop();
    // Events are a courtesy, and not worth delaying an upgrade for.
    let _ = timeout(EVENT_FLUSH_LIMIT, posting).await;
    leadership.set(Tenure::Standby);
    if let Some(election) = election {
        election.resign().await;
    }
    ended
}
