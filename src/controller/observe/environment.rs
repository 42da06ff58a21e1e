//! Reads what is around a route: its Gateways, and the routes that compete with it.

use std::collections::BTreeMap;

use super::Reader;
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
            environment.parents.push(match reference.gateway() {
                Some((namespace, name)) => gateway(reader, kinds, namespace, name).await?,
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

async fn gateway(
    reader: &mut Reader,
    [kind, class_kind]: [Kind; 2],
    namespace: &str,
    name: &str,
) -> Result<Parent, String> {
    let gateway = match reader
        .read_if_allowed(Key::new(kind, namespace, name))
        .await
    {
        Some(Seen::Found(gateway)) => gateway,
        Some(Seen::Missing) => return Ok(Parent::Missing),
        Some(Seen::Unknown(why)) => return Err(why),
        None => return Ok(Parent::Hidden),
    };
    let Some(gateway) = gateway.plain() else {
        return Ok(Parent::Hidden);
    };
    let class = gateway.spec["gatewayClassName"]
        .as_str()
        .unwrap_or_default();
    let class = match reader
        .read_if_allowed(Key::new(class_kind, "", class))
        .await
    {
        Some(Seen::Found(class)) => Some(class),
        Some(Seen::Unknown(why)) => return Err(why),
        Some(Seen::Missing) | None => None,
    };
    let class = class.as_ref().and_then(|class| class.plain());
    Ok(Parent::Found {
        spec: gateway.spec.clone(),
        status: gateway.status.clone(),
        class_spec: class.map(|it| it.spec.clone()).unwrap_or_default(),
        class_status: class.map(|it| it.status.clone()).unwrap_or_default(),
    })
}
