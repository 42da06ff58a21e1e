//! Reads what Flagger has left of one Canary. It writes nothing, so `serin check` can use it too.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde::Deserialize;

use crate::api::{CanaryStatus, Phase};
use crate::controller::cache::Key;
use crate::controller::cache::summary::{CanaryBody, Summary};
use crate::controller::client::{Kube, Result, bounded, ownership};
use crate::controller::observe::route_objects;
use crate::object::Kind;
use crate::plan::Plan;
use crate::rollout::{Inheritance, Live};
use crate::router::{self, Cookies, Routing, Source};
use crate::time::Timestamp;
use crate::workload::config::{Checksums, Config, ConfigRef};
use crate::workload::kinds::LiveWorkload;
use crate::workload::{PodTemplate, Revision, Snapshot, Workload};

const MAX_EARLIER_TEMPLATES: u32 = 200;

pub struct Survey {
    pub inheritance: Inheritance,
    /// The primary as it runs. Its revision is yet to be decided on.
    pub snapshot: Snapshot,
    /// Flagger's copies of the config.
    pub copies: Vec<Key>,
    /// The route, if it is one that the plan could have written.
    pub route: Option<Key>,
}

struct Surveyor<'a> {
    kube: &'a Kube,
    plan: &'a Plan,
}

/// The target or the primary.
struct Side {
    object: DynamicObject,
    template: PodTemplate,
    workload: Workload,
    is_verbatim: bool,
}

/// `None` if there is no primary to take over.
pub async fn survey(
    kube: &Kube,
    plan: &Plan,
    (canary, wrote): (&CanaryBody, Option<Timestamp>),
) -> Result<Option<Survey>> {
    let surveyor = Surveyor { kube, plan };
    let Some(name) = plan.primary_copy() else {
        return Ok(None);
    };
    let Some(primary) = surveyor.side(&name).await? else {
        return Ok(None);
    };
    let target = surveyor.side(&plan.target).await?;
    let status = CanaryStatus::deserialize(&canary.status).unwrap_or_default();
    let (mut live, mut changed, mut checksums) = (None, None, BTreeMap::new());
    if let Some(target) = &target {
        let configs = target.workload.configs.keys();
        let named = configs.map(|config| (config.clone(), config.name().into()));
        let [own, flaggers] = surveyor.checksums(named.collect()).await?;
        live = Some(held(&target.template, own));
        checksums.extend(
            flaggers
                .into_iter()
                .map(|(name, sum)| (name.to_string(), sum)),
        );
        changed = surveyor.template_changed(target).await?;
    }
    let (origin, copies) = surveyor
        .origin(&primary, target.as_ref(), live.as_ref())
        .await?;
    let is_moving = matches!(
        status.phase,
        Some(Phase::Progressing | Phase::WaitingPromotion | Phase::Promoting)
    );
    let sides = [Some(&primary), target.as_ref()].map(|side| side.map(|side| &side.workload));
    let route = surveyor
        .route(canary, sides, Cookies::of_flagger(&status))
        .await?;
    Ok(Some(Survey {
        snapshot: Snapshot {
            revision: origin.revision.clone(),
            selector: primary.workload.selector.clone(),
            template: primary.template,
            verbatim: true,
            inherited: true,
        },
        inheritance: Inheritance {
            status,
            wrote,
            live,
            changed,
            checksums,
            target_runs: target.is_some_and(|target| target.workload.side.desired > 0),
            primary: origin,
            routing: route
                .as_ref()
                .filter(|_| is_moving)
                .map(|(_, routing)| *routing),
        },
        copies,
        route: route.map(|(key, _)| key),
    }))
}

fn held(template: &PodTemplate, checksums: Checksums) -> Live {
    Live {
        revision: Revision::new(template.digest(), checksums),
        images: template.images(),
        missing_config: None,
    }
}

impl Surveyor<'_> {
    fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.plan.namespace, name)
    }

    async fn side(&self, name: &str) -> Result<Option<Side>> {
        let kind = self.plan.target_kind;
        let Some(object) = self.kube.get(&self.key(kind.into(), name)).await? else {
            return Ok(None);
        };
        let holding = kind.read(&object, &self.kube.cache.conventions);
        let LiveWorkload {
            template,
            workload,
            is_verbatim,
        } = holding.map_err(|why| format!("{kind} {name}: {why}"))?;
        Ok(Some(Side {
            object,
            template,
            workload,
            is_verbatim,
        }))
    }

    /// Serin's and Flagger's, of each config under the name that is given for it.
    async fn checksums(&self, names: BTreeMap<ConfigRef, String>) -> Result<[Checksums; 2]> {
        let (mut own, mut flaggers) = (Checksums::new(), Checksums::new());
        for (config, name) in names {
            let content = self
                .kube
                .get_as::<Config>(&self.key(config.kind(), &name))
                .await?;
            if let Some(content) = content {
                own.extend(content.checksum().map(|sum| (config.clone(), sum)));
                flaggers.extend(content.flaggers_checksum().map(|sum| (config, sum)));
            }
        }
        Ok([own, flaggers])
    }

    /// What the target held when the primary was written, and the copies that the primary uses.
    async fn origin(
        &self,
        primary: &Side,
        target: Option<&Side>,
        live: Option<&Live>,
    ) -> Result<(Live, Vec<Key>)> {
        let written_by_serin = primary.template.revision();
        let Some((target, live)) = target.zip(live).filter(|_| !primary.is_verbatim) else {
            return Ok((held(&primary.template, Checksums::new()), Vec::new()));
        };
        if let Some(id) = written_by_serin {
            // Flagger came back, and has not promoted since.
            let mut origin = held(&primary.template, Checksums::new());
            origin.revision.id = id;
            let is_same = origin.revision.id == live.revision.id;
            return Ok((if is_same { live.clone() } else { origin }, Vec::new()));
        }
        let (template, names) = primary
            .template
            .before_flagger(&target.template, &target.workload.selector);
        let copies = names
            .iter()
            .map(|(config, name)| self.key(config.kind(), name));
        let copies = copies.collect();
        let [_, mut checksums] = self.checksums(names).await?;
        // A copy has no `binaryData`, and an init container may use the original.
        let originals = live
            .revision
            .configs
            .keys()
            .filter(|config| template.configs().contains_key(config));
        let originals = originals.map(|config| (config.clone(), config.name().into()));
        let [own, flaggers] = self.checksums(originals.collect()).await?;
        for (config, sum) in own {
            if checksums
                .get(&config)
                .is_none_or(|copied| flaggers.get(&config) == Some(copied))
            {
                checksums.insert(config, sum);
            }
        }
        Ok((held(&template, checksums), copies))
    }

    /// Each of the two signs can be later than the change, but not earlier.
    async fn template_changed(&self, target: &Side) -> Result<Option<Timestamp>> {
        let driver = self.plan.target_kind.driver();
        let written = ownership::last_write(&target.object, |entry| {
            let mut fields = entry.fields_v1.iter();
            entry.manager.as_deref() != Some(ownership::FLAGGER)
                && fields.any(|fields| fields.0.pointer(driver.revision_field).is_some())
        });
        let side = &target.workload.side;
        let mut recorded = None;
        if let Some(pods) = driver.pods.filter(|_| side.observed && !side.paused) {
            recorded = self.template_recorded(target, pods.history).await?;
        }
        Ok(written.into_iter().chain(recorded).min())
    }

    /// When the ReplicaSet or ControllerRevision of the present template was made. `None` if an
    /// older one was taken up again.
    async fn template_recorded(&self, target: &Side, kind: Kind) -> Result<Option<Timestamp>> {
        let selector = kube::core::Selector::try_from(target.workload.selector.whole.clone());
        let selector = selector.map_err(|error| error.to_string())?;
        let params = ListParams::default()
            .labels_from(&selector)
            .limit(MAX_EARLIER_TEMPLATES);
        let api = self
            .kube
            .api::<DynamicObject>(kind, Some(&self.plan.namespace));
        let listed = bounded(|| format!("list {}", kind.plural), api.list(&params)).await?;
        let dated = |record: &DynamicObject| {
            let mut owners = record.owner_references().iter();
            owners.find(|owner| Some(&owner.uid) == target.object.metadata.uid.as_ref())?;
            let annotated = record
                .annotations()
                .get("deployment.kubernetes.io/revision");
            let number = record.data["revision"]
                .as_u64()
                .or_else(|| annotated?.parse().ok())?;
            Some((number, Timestamp::from(&record.creation_timestamp()?)))
        };
        let records: Vec<_> = listed.iter().filter_map(dated).collect();
        let present = records.iter().max().map(|(_, created)| *created);
        let is_newest = records.iter().all(|(_, created)| Some(*created) <= present);
        Ok(present.filter(|_| is_newest && listed.items.len() < MAX_EARLIER_TEMPLATES as usize))
    }

    async fn route(
        &self,
        canary: &CanaryBody,
        [primary, target]: [Option<&Workload>; 2],
        cookies: Cookies,
    ) -> Result<Option<(Key, Routing)>> {
        let mut source = None;
        if let Some(named) = &self.plan.source {
            source = self
                .plain(&Key::new(named.kind, &named.namespace, &named.name))
                .await?;
        }
        let around = route_objects::surroundings(canary, primary, target, source, cookies);
        let Some(carrier) = router::carrier(self.plan, Routing::PRIMARY, &around) else {
            return Ok(None);
        };
        let key = self.key(carrier.kind, &carrier.name);
        let live = self.plain(&key).await?;
        let routing = live.and_then(|live| router::recognize(self.plan, &around, &live));
        Ok(routing.map(|routing| (key, routing)))
    }

    async fn plain(&self, key: &Key) -> Result<Option<Source>> {
        let object = match self.kube.get(key).await {
            // Its kind is not installed.
            Err(error) if error.is_not_found() => None,
            object => object?,
        };
        let summary = object.map(|it| Summary::of(key.kind, &it, &self.kube.cache.conventions));
        Ok(summary.and_then(|summary| summary.plain().map(Source::from)))
    }
}
