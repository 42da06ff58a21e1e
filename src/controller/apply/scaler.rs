//! The primary's autoscaler, as an object to keep in place, and the pause of the target's.

use kube::api::Patch;
use serde_json::json;

use crate::controller::client::Result;
use crate::controller::observe::generated::{Generated, read_unclaimed};
use crate::controller::observe::{Reader, Subject};
use crate::object::Kind;
use crate::workload::autoscaler::{self, Hold, PAUSE_ANNOTATION, Source};

pub async fn of_primary(
    reader: &mut Reader,
    subject: &Subject<'_>,
    held: Option<Hold>,
) -> Option<Generated> {
    let &Subject { plan, owner, .. } = subject;
    let planned = plan.autoscaler.as_ref()?;
    reader.primary(plan, owner).await.found()?;
    let source = reader.read(planned.kind.into(), &planned.name).await;
    let source = source.found()?.plain()?;
    let source = Source {
        labels: &source.labels,
        annotations: &source.annotations,
        spec: &source.spec,
    };
    let mut object = autoscaler::for_primary(plan, planned, &source, held);
    // The copy of a ScaledObject has all of them already, but for those that pause it.
    if !plan.has_keda() {
        let conventions = &reader.shared.settings.workloads;
        object.annotations = conventions.copied(&Some(source.annotations.clone()));
    }
    let live = read_unclaimed(reader, object.kind, &object.name, owner).await;
    Some(Generated::new(reader, object, live))
}

/// Keeps this ScaledObject of the user's from undoing `size`. `None` if that takes no write.
pub async fn pause(reader: &mut Reader, name: &str, size: Option<u32>) -> Option<Result> {
    let source = reader.read(Kind::SCALED_OBJECT, name).await;
    let source = source.found()?.plain()?;
    let wanted = autoscaler::pause(&source.spec, size).map(|replicas| replicas.to_string());
    if source.annotations.get(PAUSE_ANNOTATION) == wanted.as_ref() {
        return None;
    }
    let patch = json!({ "metadata": { "annotations": { PAUSE_ANNOTATION: wanted } } });
    let key = reader.key(Kind::SCALED_OBJECT, name);
    Some(
        reader
            .shared
            .kube
            .patch(&key, &Patch::Merge(patch))
            .await
            .map(drop),
    )
}
