//! Reads the end of the log of a container that has crashed.

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams, LogParams};

use super::Place;
use super::revisions::Revisions;
use crate::api::PodSide;
use crate::controller::cache::{Key, pods};
use crate::controller::client::Result;
use crate::json::items;
use crate::object::canary_name;
use crate::object::{Kind, primary_name};
use crate::rollout::recording::LOG_LINES;
use crate::workload::redaction::Quote;

const MAX_LISTED: u32 = 200;
const MAX_LOG_BYTES: u32 = 256 << 10;

/// Gives the pod's name, and the log.
pub async fn read(
    place: &Place,
    revisions: &mut Revisions,
    (side, container): &(PodSide, String),
) -> Result<(String, Quote)> {
    let gone = || "no pod that has crashed could be found".to_owned();
    let subject = revisions.subject().ok_or_else(gone)?.clone();
    let target = &subject.target;
    let selector = revisions
        .latest()
        .await?
        .ok_or_else(gone)?
        .selector_of(*side);
    let selector = kube::core::Selector::try_from(selector.whole).map_err(|it| it.to_string())?;
    let params = ListParams::default()
        .labels_from(&selector)
        .limit(MAX_LISTED);
    let (kube, namespace) = (&place.shared.kube, &place.namespace);
    let api: Api<DynamicObject> = kube.api(Kind::POD, Some(namespace));
    let key = Key::new(Kind::POD, namespace, target);
    let listed = kube.send("list each", &key, api.list(&params)).await?;
    // Another workload's pods may have the same labels, and their logs are not this Canary's.
    let own = match (subject.is_held, side) {
        (true, PodSide::Primary) => vec![target.clone()],
        (true, _) => vec![canary_name(target)],
        (false, _) => vec![target.clone(), primary_name(target)],
    };
    let is_own =
        |pod: &&DynamicObject| pods::workload_of(pod).is_some_and(|(of, _)| own.contains(&of.name));
    let crashed = listed.iter().filter(is_own);
    let crashed = crashed.filter_map(|pod| Some((pod, has_restarted(pod, container)?)));
    let newest = crashed.max_by_key(|(pod, _)| pod.creation_timestamp());
    let (pod, previous) = newest.ok_or_else(gone)?;

    let name = pod.name_any();
    let params = LogParams {
        container: Some(container.clone()),
        previous,
        tail_lines: Some(LOG_LINES as i64),
        limit_bytes: Some(MAX_LOG_BYTES.into()),
        ..LogParams::default()
    };
    let log = kube.log(&Key::of(Kind::POD, pod), &params).await?;
    let mut quotes = revisions.quotes(vec![log]).await;
    Ok((name, quotes.pop().unwrap_or_else(Quote::withheld)))
}

/// Whether the log to read is that of the run before. `None` if the container has never ended.
fn has_restarted(pod: &DynamicObject, container: &str) -> Option<bool> {
    let lists = ["containerStatuses", "initContainerStatuses"];
    let mut statuses = lists.iter().flat_map(|it| items(&pod.data["status"][it]));
    let status = statuses.find(|status| status["name"] == container)?;
    let has_ended = |state: &str| status[state]["terminated"].is_object();
    (has_ended("state") || has_ended("lastState")).then(|| !has_ended("state"))
}
