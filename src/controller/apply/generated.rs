//! Writes the Services, the route and the primary's autoscaler. Creating them, moving a weight and
//! repairing drift are all the same write.

use kube::api::{DynamicObject, Patch};
use serde_json::{Value, json};

use super::drift;
use crate::controller::client::{self, MANAGER, ownership, setting, sharing};
use crate::controller::observe::generated::{Generated, NAMESPACE_ANNOTATION};
use crate::controller::observe::network::{self, Network};

use crate::controller::observe::{Reader, Subject, endpoints};
use crate::object::{Kind, Object};
use crate::rollout::{Desired, Event};
use crate::router::Routing;
use crate::workload::Owner;
use crate::workload::pool::POOL_LABEL;

/// Writes what differs, and gives the result of each write. Each repair adds to `events`.
pub async fn write_network(
    reader: &mut Reader,
    subject: &Subject<'_>,
    Desired {
        routing, cookies, ..
    }: Desired,
    events: &mut Vec<Event>,
) -> Vec<client::Result> {
    let network = network::read(reader, subject, routing, cookies).await;
    let Network {
        services, route, ..
    } = &network;
    let (mut unchecked, mut results) = (routing, Vec::new());
    for pod in network.unpooled.iter().flatten() {
        let label =
            json!({ "metadata": { "labels": { POOL_LABEL: subject.owner.label_value() } } });
        match reader
            .shared
            .kube
            .patch(&reader.key(Kind::POD, pod), &Patch::Merge(label))
            .await
        {
            // The apex Service must not select a label that the pods lack.
            Err(error) if !error.is_not_found() => return vec![Err(error)],
            _ => results.push(Ok(())),
        }
    }
    if let Err(why) = &network.unpooled {
        return vec![Err(why.clone().into())];
    }
    for generated in services.iter().chain(&route.wanted) {
        if !generated.needs_writing(subject.owner) {
            // A crash may have come between a write and this.
            if let Some(live) = generated.live.found().filter(|_| !generated.is_hold())
                && live
                    .managers
                    .must_lose_serin(generated.departs_from_manifest())
            {
                let key = reader.key(generated.object.kind, &generated.object.name);
                results.push(sharing::disown(&reader.shared.kube, &key, &live.managers).await);
            }
            continue;
        }
        if let Some(routing) = unchecked.take_if(|_| {
            generated.object.kind != Kind::SERVICE
                && generated.object.kind != subject.plan.target_kind.into()
        }) {
            for (service, port) in &network.new_ports {
                endpoints::await_port(reader, service, port).await;
            }
            endpoints::await_receiver(reader, subject, routing).await;
        }
        let mut repair = None;
        if generated.has_drifted(subject.owner) {
            repair = Some(drift::event(reader, &generated.object).await);
        }
        let written = generated.write(reader, subject.owner).await;
        events.extend(repair.filter(|_| written.is_ok()));
        // What comes later refers to it.
        let is_missing = written.is_err() && generated.live.is_missing();
        results.push(written);
        if is_missing {
            break;
        }
    }
    // After a release, what is left goes with the primary, once the drain is over.
    let is_replaced = routing != Some(Routing::Released)
        && route.fault.is_none()
        && !route.former.is_empty()
        && network
            .health(reader, subject, routing)
            .await
            .is_ok_and(|health| health.acceptance().is_ok());
    let former = route.former.iter().filter(|_| is_replaced);
    for obsolete in route.unwanted.iter().chain(former) {
        let key = reader.key(obsolete.kind, &obsolete.name);
        results.push(match obsolete.restored(subject.plan) {
            Some(restored) => restored.write(reader, subject.owner).await,
            None => reader.shared.kube.delete(&key, &obsolete.live.uid).await,
        });
    }
    results
}

impl Generated {
    /// An apply merges with what others have written, so their additions are then cut out.
    pub async fn write(&self, reader: &Reader, owner: &Owner) -> client::Result {
        let kube = &reader.shared.kube;
        let key = reader.key(self.object.kind, &self.object.name);
        if let Some((live, [old, new])) = self.live.found().zip(self.amendment(owner)) {
            let change = sharing::Change {
                version: &live.version,
                old: &old,
                new: &new,
                lasts: self.departs_from_manifest(),
            };
            let written = if self.is_hold() {
                change.hold(kube, &key).await?
            } else {
                Box::pin(change.make(kube, &key, &live.managers)).await?
            };
            return kept_as_written(&new, &written);
        }
        if self.has_flaggers_fields() {
            ownership::take_from_flagger(kube, &key).await?;
        }
        let mut manifest = json!({ "metadata": self.metadata(owner), "spec": self.object.spec });
        if let Some(mesh) = &self.object.mesh {
            manifest["mesh"] = json!(mesh);
        }
        if !self.object.kind.is_namespaced {
            manifest["metadata"]["annotations"][NAMESPACE_ANNOTATION] = json!(reader.namespace());
        }
        let parts = self.object.exclusive_parts();
        let reclaim = setting(
            parts
                .iter()
                .map(|(path, value)| (*path, Value::clone(value))),
        )?;
        let mut written = match kube.apply(&key, MANAGER, &manifest).await {
            // A merged list of ports can be invalid: it may repeat a name.
            Err(error) if error.is_invalid() && self.live.found().is_some() => {
                kube.patch(&key, &reclaim).await?;
                kube.apply(&key, MANAGER, &manifest).await?
            }
            applied => applied?,
        };
        if parts
            .iter()
            .any(|(path, value)| written.data.pointer(path) != Some(value))
        {
            written = kube.patch(&key, &reclaim).await?;
        }
        kept_as_written(&self.object, &written)
    }
}

fn kept_as_written(object: &Object, written: &DynamicObject) -> client::Result {
    if object.is_met_by(&written.data["spec"]) {
        return Ok(());
    }
    let (kind, name) = (object.kind.kind, &object.name);
    Err(format!("the API server changes {kind} {name} as it is written; check its CRD's version and any admission webhooks").into())
}
