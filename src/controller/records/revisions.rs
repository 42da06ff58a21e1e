//! Reads what a record says of its two revisions, with as few requests as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::Place;
use crate::api::{FieldChange, RolloutRecord};
use crate::controller::cache::Key;
use crate::controller::cache::summary::{self, Body};
use crate::controller::client::Result;
use crate::controller::client::quotes::BATCH_LIMIT;
use crate::object::Kind;
use crate::rollout::Subject;
use crate::rollout::recording::{Draft, Entry};
use crate::workload::config::{Config, ConfigRef};
use crate::workload::redaction::{HIDDEN, Quote, SecretValues, Untrusted};
use crate::workload::{PodTemplate, Revision, RevisionId, Snapshot, diff};

pub struct Revisions {
    place: Place,
    old: Option<RevisionId>,
    new: RevisionId,
    subject: Option<Subject>,
    /// The same as `new`, unless the rollout is an undo.
    latest: Option<Revision>,
    /// Kept for the whole rollout, since a failed revision's snapshot is soon deleted.
    snapshots: Vec<Snapshot>,
}

impl Revisions {
    pub fn new(place: Place, record: &RolloutRecord, first: &Entry) -> Self {
        Self {
            place,
            old: record.previous_revision.clone().map(Into::into),
            new: record.revision.clone().into(),
            subject: first.subject.clone(),
            latest: first.latest.clone(),
            snapshots: Vec::new(),
        }
    }

    pub fn learn(&mut self, snapshot: Snapshot) {
        if snapshot.revision.id == self.new && self.known(&self.new).is_none() {
            self.snapshots.push(snapshot);
        }
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    fn known(&self, id: &RevisionId) -> Option<&Snapshot> {
        self.snapshots.iter().find(|it| it.revision.id == *id)
    }

    fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.place.namespace, name)
    }

    fn key_of(&self, id: &RevisionId) -> Key {
        self.key(Kind::SNAPSHOT, &Snapshot::name(&self.place.owner.name, id))
    }

    async fn snapshot(&mut self, id: Option<RevisionId>) -> Result<Option<Snapshot>> {
        let Some(id) = id else { return Ok(None) };
        if self.known(&id).is_none()
            && let Some(stored) = self.place.shared.kube.get(&self.key_of(&id)).await?
        {
            self.snapshots.extend(summary::snapshot(&stored).ok());
        }
        Ok(self.known(&id).cloned())
    }

    /// The snapshot of the revision that is rolled out.
    pub async fn latest(&mut self) -> Result<Option<Snapshot>> {
        if self.snapshot(Some(self.new.clone())).await?.is_none() {
            let held = self.held_by_target().await?;
            self.snapshots.extend(held);
        }
        Ok(self.known(&self.new).cloned())
    }

    /// A revision gets no snapshot while a config that it needs is missing.
    async fn held_by_target(&self) -> Result<Option<Snapshot>> {
        let revision = self.latest.as_ref().filter(|it| it.id == self.new);
        let Some((subject, revision)) = self.subject.as_ref().zip(revision) else {
            return Ok(None);
        };
        let (shared, kind) = (&self.place.shared, subject.kind);
        let target = shared
            .kube
            .get(&self.key(kind.into(), &subject.target))
            .await?;
        let held = target.and_then(|it| kind.read(&it, &shared.settings.workloads).ok());
        let held = held.filter(|held| held.workload.side.template == revision.template);
        Ok(held.map(|held| Snapshot {
            revision: revision.clone(),
            selector: held.workload.selector,
            template: held.template,
            verbatim: held.is_verbatim,
            inherited: false,
        }))
    }

    /// Unless it `is_last`, this try leaves the draft alone if something is missing.
    pub async fn compare(&mut self, draft: &mut Draft, is_last: bool) -> Result {
        let new = self.latest().await?;
        let fields = match &new {
            Some(new) => self.fields(new).await?,
            None => None,
        };
        let Some((new, (old, mut fields))) = new.zip(fields) else {
            if is_last {
                draft.note_gap(
                "The changes are not listed field by field, because the snapshot of one of the two \
                 revisions could not be found.",
            );
            }
            return Ok(());
        };
        let (new, mut configs) = (new.revision, Vec::new());
        for config in BTreeSet::from_iter(old.configs.keys().chain(new.configs.keys())) {
            if old.configs.get(config) == new.configs.get(config) {
                continue;
            }
            let before = self.entries(config, &old).await?;
            let entries = before.zip(self.entries(config, &new).await?);
            if entries.is_none() && !is_last {
                return Ok(());
            } else if entries.is_none() {
                draft.note_gap(&format!(
                    "The keys that changed in {config} are not listed, because a copy of it could \
                     not be found."
                ));
            }
            let (before, after) = entries.unwrap_or_default();
            configs.push(diff::keys(config, &before, &after));
        }
        if self.clean(&mut fields).await || is_last {
            draft.set_comparison(fields, configs);
        }
        Ok(())
    }

    /// False if a value had to be withheld. A release of a new image needs no request.
    async fn clean(&self, fields: &mut [FieldChange]) -> bool {
        let fields = fields.iter_mut().filter(|it| !it.path.ends_with("].image"));
        let values = fields.flat_map(|it| it.before.iter_mut().chain(&mut it.after));
        let values = Vec::from_iter(values.filter(|value| *value != HIDDEN));
        let texts: Vec<_> = values.iter().map(|value| Untrusted::new(value)).collect();
        let quotes = self.quotes(texts).await;
        for (value, quote) in values.into_iter().zip(&quotes) {
            *value = quote.as_str().into();
        }
        !quotes.iter().any(Quote::is_withheld)
    }

    /// Most releases change only images. The cache then has enough to tell the old snapshot.
    fn infer_old(&self, new: &Snapshot) -> Option<Snapshot> {
        let id = self.old.as_ref().filter(|id| self.known(id).is_none())?;
        let cached = self
            .place
            .shared
            .kube
            .cache
            .lookup(&self.key_of(id))??
            .unpack();
        let Body::Snapshot {
            revision, images, ..
        } = &cached.body
        else {
            return None;
        };
        Some(Snapshot {
            template: new
                .template
                .differing_in_images(&revision.template, images)?,
            revision: revision.clone(),
            ..new.clone()
        })
    }

    /// The old revision, and how the template differs from it.
    async fn fields(&mut self, new: &Snapshot) -> Result<Option<(Revision, Vec<FieldChange>)>> {
        self.snapshots.extend(self.infer_old(new));
        let old = self.snapshot(self.old.clone()).await?;
        // The snapshot of a kind that is released in place may have been made again without one.
        let old = old.filter(|old| old.template != PodTemplate::default());
        Ok(old.map(|old| {
            let fields = diff::snapshots(&self.place.owner.name, &old, new);
            (old.revision, fields)
        }))
    }

    /// Of this revision's copy of a config. `None` if it should have one, and that is gone.
    async fn entries(
        &self,
        config: &ConfigRef,
        revision: &Revision,
    ) -> Result<Option<BTreeMap<String, String>>> {
        let Some(checksum) = revision.configs.get(config) else {
            return Ok(Some(BTreeMap::new()));
        };
        let key = self.key(
            config.kind(),
            &config.copy_name(&self.place.owner.name, checksum),
        );
        let copy = self.place.shared.kube.get_as::<Config>(&key).await?;
        Ok(copy.map(Config::into_entries))
    }

    /// Also without the credentials that are written into the templates that have been read.
    pub async fn quotes(&self, texts: Vec<Untrusted>) -> Vec<Quote> {
        let templates = self.snapshots.iter().map(|snapshot| &snapshot.template);
        let written = SecretValues::of(templates.flat_map(PodTemplate::sensitive_values));
        let texts: Vec<_> = texts.iter().map(|text| text.without(&written)).collect();
        let Place {
            shared, namespace, ..
        } = &self.place;
        shared.kube.quotes(namespace, &texts, BATCH_LIMIT).await
    }
}
