//! Reads what is around a route: its Gateways, and the routes that compete with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Reader;
use crate::controller::cache::summary::Summary;
use crate::controller::cache::{Key, related};
use crate::object::Kind;
use crate::plan::Plan;
use crate::rollout::Seen;
use crate::router::{self, Environment, Parent};

/// `annotations` are the Canary's. The error is a read that failed, which says nothing either way.
pub async fn read(
    reader: &mut Reader,
    plan: &Plan,
    annotations: &BTreeMap<String, String>,
) -> Result<Environment, String> {
    let mut environment = Environment {
        annotations: annotations.clone(),
        ..Environment::default()
    };
    if let Some(kinds) = router::gateway_kinds(plan) {
        for reference in router::resolved_parents(plan) {
            environment.parents.push(match reference.holder(kinds[0]) {
                Some((kind, namespace)) => {
                    parent(reader, kinds, Key::new(kind, namespace, &reference.name)).await?
                }
                None => Parent::Hidden,
            });
        }
    }
    if let Some((kind, topics)) = environment.wanted(plan) {
        for topic in topics {
            let routes = reader
                .related(kind, &related::topic(kind, topic.clone()))
                .await?;
            environment
                .neighbours
                .insert(topic, routes.iter().filter_map(|it| it.route()).collect());
        }
    }
    Ok(environment)
}

/// `key` is that of a Gateway or a ListenerSet.
async fn parent(
    reader: &mut Reader,
    [kind, class_kind]: [Kind; 2],
    key: Key,
) -> Result<Parent, String> {
    let holder = match reader.read_if_allowed(key.clone()).await {
        Some(Seen::Found(holder)) => holder,
        Some(Seen::Missing) => return Ok(Parent::Missing),
        Some(Seen::Unknown(why)) => return Err(why),
        None => return Ok(Parent::Hidden),
    };
    let Some(listening) = holder.plain() else {
        return Ok(Parent::Hidden);
    };
    let gateway = match router::gateway_of_listeners(&listening.spec, &key.namespace) {
        Some((namespace, name)) => if_visible(reader, Key::new(kind, namespace, name)).await?,
        None => Some(Arc::clone(&holder)),
    };
    let class = match gateway
        .as_ref()
        .and_then(|it| it.plain()?.spec["gatewayClassName"].as_str())
    {
        Some(name) => if_visible(reader, Key::new(class_kind, "", name)).await?,
        None => None,
    };
    let class = class.as_ref().and_then(|class| class.plain());
    Ok(Parent::Found {
        spec: listening.spec.clone(),
        status: listening.status.clone(),
        class_spec: class.map(|it| it.spec.clone()).unwrap_or_default(),
        class_status: class.map(|it| it.status.clone()).unwrap_or_default(),
    })
}

async fn if_visible(reader: &mut Reader, key: Key) -> Result<Option<Arc<Summary>>, String> {
    match reader.read_if_allowed(key).await {
        Some(Seen::Found(object)) => Ok(Some(object)),
        Some(Seen::Unknown(why)) => Err(why),
        Some(Seen::Missing) | None => Ok(None),
    }
}
