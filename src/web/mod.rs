//! `serin dashboard`: pages that are rendered on the server and kept current by server-sent events.
//! What they conclude from a status comes from [`crate::view`]. `docs/dashboard.md` describes them.

mod access;
mod agent;
mod assets;
mod commands;
mod demo;
mod failure;
mod fleet;
mod form;
mod live;
mod pages;
mod records;
mod results;

use std::sync::Arc;

use axum::http::Uri;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Router, middleware};
use futures::StreamExt;
use futures::future::join_all;
use tokio::net::TcpListener;

pub use self::access::{Access, Local, Oidc, OidcSettings, Shared};
pub use self::agent::Agent;
pub use self::demo::Demo;
use self::failure::Failure;
use self::fleet::Fleet;
use self::records::Records;
use self::results::Results;
use crate::remote::Objects;

/// Where the Canaries come from.
pub enum Source {
    /// One watch for each.
    Cluster(Vec<Objects>),
    Demo(Arc<Demo>),
}

pub struct Options {
    pub source: Source,
    pub access: Access,
    pub is_read_only: bool,
    /// Tells visitors which cluster they are looking at.
    pub cluster_name: Option<String>,
}

struct Dashboard {
    access: Access,
    is_read_only: bool,
    cluster_name: Option<String>,
    /// Those that are watched. Empty for all.
    namespaces: Vec<String>,
    fleet: Fleet,
    records: Records,
    results: Results,
    open_pages: live::OpenPages,
}

type State = axum::extract::State<Arc<Dashboard>>;

pub async fn serve(listener: TcpListener, options: Options) -> std::io::Result<()> {
    let scopes: Vec<_> = match &options.source {
        Source::Cluster(watches) => watches
            .iter()
            .map(|canaries| canaries.namespace.clone())
            .collect(),
        Source::Demo(_) => vec![None],
    };
    let dashboard = Arc::new(Dashboard {
        access: options.access,
        is_read_only: options.is_read_only,
        cluster_name: options.cluster_name,
        fleet: Fleet::new(&scopes),
        namespaces: scopes.into_iter().flatten().collect(),
        records: Records::default(),
        results: Results::default(),
        open_pages: Default::default(),
    });
    let fleet = &dashboard.fleet;
    let follow = async {
        match &options.source {
            Source::Cluster(watches) => {
                let follow = async |canaries: &Objects| {
                    let apply = async |change| fleet.apply(&canaries.namespace, change);
                    canaries.changes(None).for_each(apply).await
                };
                drop(join_all(watches.iter().map(follow)).await);
            }
            Source::Demo(demo) => match demo.play(|change| fleet.apply(&None, change)).await {},
        }
    };
    tokio::select! {
        never = crate::serving::serve(listener, router(&dashboard)) => match never {},
        () = follow => Ok(()),
    }
}

/// The dashboard's own paths begin with `/-/`, which no namespace can.
fn router(dashboard: &Arc<Dashboard>) -> Router {
    let guard = middleware::from_fn_with_state(Arc::clone(dashboard), access::guard);
    Router::new()
        .route("/", get(pages::list::page))
        .route("/{namespace}", get(pages::list::of_namespace))
        .route("/{namespace}/{name}", get(pages::canary::page))
        .route("/{namespace}/{name}/live", get(live::canary))
        .route(
            "/{namespace}/{name}/rollouts/{number}",
            get(pages::report::page),
        )
        .route(
            "/{namespace}/{name}/rollouts/{number}/report.md",
            get(pages::report::markdown),
        )
        .route(
            "/{namespace}/{name}/rollouts/{number}/report.json",
            get(pages::report::json),
        )
        .route(
            "/{namespace}/{name}/commands/{verb}",
            get(commands::single::confirm).post(commands::single::send),
        )
        .route("/-/live", get(live::list))
        .route("/-/stats", get(pages::stats::page))
        .route("/-/holds", get(pages::holds::page))
        .route(
            "/-/many",
            get(commands::bulk::confirm).post(commands::bulk::send),
        )
        .route("/-/results/{id}", get(results::page))
        .route(
            "/-/sign-in",
            get(access::sign_in::page).post(access::sign_in::with_token),
        )
        .route("/-/sign-out", post(access::sign_in::sign_out))
        .route("/-/oidc", get(access::sign_in::to_provider))
        .route(access::CALLBACK_PATH, get(access::sign_in::from_provider))
        .route("/-/assets/{file}", get(assets::file))
        .route("/-/healthz", get(async || "OK"))
        .fallback(elsewhere)
        .layer(guard)
        .with_state(Arc::clone(dashboard))
}

/// An address that was typed or pasted often ends with a slash.
async fn elsewhere(uri: Uri) -> Result<Redirect, Failure> {
    let path = uri.path().trim_end_matches('/');
    if path == uri.path() {
        return Err(Failure::no_such_page());
    }
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    Ok(Redirect::to(access::sign_in::own_path(&format!(
        "{path}{query}"
    ))))
}
