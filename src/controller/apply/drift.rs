//! Telling the user who has changed a Service or route that Serin keeps in place.

use crate::api::Reason;
use crate::controller::client::MANAGER;
use crate::controller::observe::Reader;
use crate::object::Object;
use crate::rollout::Event;
use crate::text::excerpt;

/// Call this before the repair, which takes the fields back from their manager.
pub async fn event(reader: &Reader, object: &Object) -> Event {
    let (kind, name) = (object.kind.kind, &object.name);
    let rival = last_writer(reader, object).await;
    let rival = rival.map_or("another client".into(), |rival| {
        format!("\"{}\"", excerpt(&rival, 100))
    });
    Event {
        reason: Reason::DriftRepaired,
        is_warning: true,
        message: format!(
            "{kind} {name} was changed by {rival}, and Serin is putting it back. Until then it can \
             misdirect traffic: take it out of that tool's manifests, and set it through the Canary."
        ),
    }
}

async fn last_writer(reader: &Reader, object: &Object) -> Option<String> {
    let key = reader.key(object.kind, &object.name);
    let live = reader.shared.kube.get(&key).await.ok()??;
    let entries = live.metadata.managed_fields?.into_iter();
    let rivals = entries
        .filter(|entry| entry.subresource.is_none() && entry.manager.as_deref() != Some(MANAGER));
    rivals.max_by_key(|entry| entry.time.clone())?.manager
}
