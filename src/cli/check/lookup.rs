//! Finds what a Canary refers to: among the manifests, or else in the cluster.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use super::reads::Reads;
use super::references::{Found, Key};
use super::route::{self, Neighbours};
use crate::adoption::attachments::{self, Attachment};
use crate::adoption::selectors::{self, Selecting};
use crate::adoption::workload::Scaler;
use crate::api::AutoscalerKind;
use crate::cli::connection::is_name;
use crate::cli::manifests::Manifest;
use crate::object::Kind;
use crate::plan::Conventions;
use crate::plan::{Settings, SpecError, Template};
use crate::remote::{Error, Objects};
use crate::validate::Planned;
use crate::workload::held::Enforcement;

/// Asking for one object tells a missing kind from a missing name, and needs no `list`.
const ANY_NAME: &str = "serin-check";

pub struct Lookup<'a> {
    /// By group, kind, namespace and name.
    given: BTreeMap<[&'a str; 4], &'a Manifest>,
    /// The group, kind and name of those that name no namespace.
    unplaced: HashSet<[&'a str; 3]>,
    pub client: Option<kube::Client>,
    reads: Reads,
    /// The same for every Deployment, once the cluster has told it.
    pub enforcement: Option<Enforcement>,
    fetched: HashMap<Key, Found>,
    objects: HashMap<Key, Option<DynamicObject>>,
    /// By kind, and by the namespace that was asked about.
    neighbours: HashMap<(Kind, String), Option<Arc<Neighbours>>>,
    selections: HashMap<String, Arc<Selections>>,
    attachments: HashMap<String, Arc<Attachments>>,
    scalers: HashMap<String, Scalers>,
}

/// By the namespace and name of the Deployment that each scales.
type Scalers = HashMap<(String, String), Scaler>;

type ByTopic<T> = HashMap<String, Vec<Arc<T>>>;
type Attachments = ByTopic<Attachment>;
type Selections = ByTopic<Selecting>;

fn add_by_topic<T>(index: &mut ByTopic<T>, objects: impl Iterator<Item = (Vec<String>, T)>) {
    for (topics, object) in objects {
        let object = Arc::new(object);
        for topic in topics {
            index.entry(topic).or_default().push(Arc::clone(&object));
        }
    }
}

impl<'a> Lookup<'a> {
    pub fn new(given: impl Iterator<Item = &'a Manifest>, client: Option<kube::Client>) -> Self {
        let keyed = given.map(|one| ([one.group(), one.kind(), &one.namespace, &one.name], one));
        let given: BTreeMap<_, _> = keyed.collect();
        let unplaced = given
            .iter()
            .filter(|(_, one)| one.object["metadata"]["namespace"].is_null());
        Self {
            unplaced: unplaced
                .map(|(&[group, kind, _, name], _)| [group, kind, name])
                .collect(),
            given,
            client,
            reads: Reads::default(),
            enforcement: None,
            fetched: HashMap::new(),
            objects: HashMap::new(),
            neighbours: HashMap::new(),
            selections: HashMap::new(),
            attachments: HashMap::new(),
            scalers: HashMap::new(),
        }
    }

    pub async fn find(&mut self, key: &Key) -> Result<Found, Error> {
        let name = key.name.as_deref();
        let given = name.and_then(|name| {
            self.given
                .get(&[key.kind.group, key.kind.kind, &key.namespace, name])
        });
        if let Some(manifest) = given {
            return Ok(Found::Spec(manifest.spec().clone()));
        }
        let Some(client) = &self.client else {
            return Ok(Found::NotSought);
        };
        if let Some(found) = self.fetched.get(key) {
            return Ok(found.clone());
        }
        let found = fetch(client, &self.reads, key).await?;
        self.fetched.insert(key.clone(), found.clone());
        Ok(found)
    }

    /// The Canary's plan, with the RolloutTemplate that it names.
    pub async fn plan(
        &mut self,
        canary: &Manifest,
        settings: &Settings,
    ) -> Result<Result<Planned, SpecError>, Error> {
        let template = match Template::named_by(&canary.namespace, canary.spec(), settings) {
            Ok(None) => Ok(None),
            Ok(Some(named)) => self.template(&named).await?.map(Some),
            Err(error) => Err(error),
        };
        Ok(template.and_then(|template| {
            Planned::new(
                &canary.namespace,
                &canary.name,
                canary.spec(),
                template,
                settings,
            )
        }))
    }

    async fn template(
        &mut self,
        named: &(String, String),
    ) -> Result<Result<Arc<Template>, SpecError>, Error> {
        let (namespace, name) = named;
        let key = Key {
            kind: Kind::ROLLOUT_TEMPLATE,
            namespace: namespace.clone(),
            name: Some(name.clone()),
        };
        let why = match self.find(&key).await? {
            Found::Spec(spec) => return Ok(Ok(Template::new(namespace, name, &spec).into())),
            Found::Missing(why) => format!("cannot be used: {why}"),
            Found::Forbidden => "is not yours to read; give its manifest too".into(),
            Found::NotSought if self.is_given_elsewhere(key.kind, namespace, name) => {
                format!(
                    "is not among the manifests, where one of that name has no namespace; pass -n {namespace}"
                )
            }
            Found::NotSought => {
                "is not among the manifests; give its file too, or use --cluster".into()
            }
        };
        Ok(Err(Template::unavailable(named, &why)))
    }

    pub fn given(&self, kind: Kind, namespace: &str, name: &str) -> Option<DynamicObject> {
        as_object(self.given.get(&[kind.group, kind.kind, namespace, name])?)
    }

    /// Whether a manifest would be this object, if it were applied with `-n namespace`.
    pub fn is_given_elsewhere(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        self.unplaced.contains(&[kind.group, kind.kind, name])
            && !self
                .given
                .contains_key(&[kind.group, kind.kind, namespace, name])
    }

    /// For a kind without a namespace.
    pub fn given_anywhere(&self, kind: Kind, name: &str) -> Option<DynamicObject> {
        as_object(
            self.given_of(kind)
                .find(|it| it.is(kind) && it.name == name)?,
        )
    }

    fn given_of(&self, kind: Kind) -> impl Iterator<Item = &'a Manifest> {
        let from_first = self.given.range([kind.group, kind.kind, "", ""]..);
        let of_kind = from_first.take_while(move |(key, _)| key[..2] == [kind.group, kind.kind]);
        of_kind.map(|(_, manifest)| *manifest)
    }

    /// `None` also without a cluster, and if the user may not read it.
    pub async fn live(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        match self
            .client
            .as_ref()
            .filter(|_| is_name(name) && is_name(namespace))
        {
            Some(client) => if_readable(self.reads.get(client, kind, (namespace, name)).await),
            None => Ok(None),
        }
    }

    /// What selects pods, by topic, in this namespace at least.
    pub async fn selecting(
        &mut self,
        namespace: &str,
        conventions: &Conventions,
    ) -> Result<Arc<Selections>, Error> {
        let place = if self.client.is_some() { namespace } else { "" };
        if let Some(known) = self.selections.get(place) {
            return Ok(Arc::clone(known));
        }
        let mut index = Selections::new();
        for kind in selectors::kinds() {
            let objects = match kind {
                // These can name the pods of another namespace.
                selectors::NETWORK_POLICY => self.all(kind, namespace).await?.unwrap_or_default(),
                _ => self.within(kind, place).await?,
            };
            add_by_topic(
                &mut index,
                objects
                    .iter()
                    .filter_map(|it| Selecting::of(kind, it, conventions)),
            );
        }
        Ok(Arc::clone(
            self.selections.entry(place.into()).or_insert(index.into()),
        ))
    }

    /// The objects that name Services, by topic.
    pub async fn attachments(&mut self, namespace: &str) -> Result<Arc<Attachments>, Error> {
        let place = if self.client.is_some() { namespace } else { "" };
        if let Some(known) = self.attachments.get(place) {
            return Ok(Arc::clone(known));
        }
        let lists = attachments::kinds().map(async |kind| self.within(kind, place).await);
        let mut index = Attachments::new();
        for (kind, objects) in attachments::kinds().zip(futures::future::try_join_all(lists).await?)
        {
            add_by_topic(
                &mut index,
                objects.iter().filter_map(|it| Attachment::of(kind, it)),
            );
        }
        Ok(Arc::clone(
            self.attachments.entry(place.into()).or_insert(index.into()),
        ))
    }

    /// An autoscaler of this Deployment.
    pub async fn scaler_of(
        &mut self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Scaler>, Error> {
        let place = if self.client.is_some() { namespace } else { "" };
        if !self.scalers.contains_key(place) {
            let mut index = Scalers::new();
            for kind in [
                AutoscalerKind::HorizontalPodAutoscaler,
                AutoscalerKind::ScaledObject,
            ] {
                for object in self.within(kind.into(), place).await? {
                    let scaled = &object.data["spec"]["scaleTargetRef"];
                    let is_deployment = scaled["kind"]
                        .as_str()
                        .is_none_or(|it| it == Kind::DEPLOYMENT.kind);
                    let name = scaled["name"]
                        .as_str()
                        .filter(|_| is_deployment)
                        .map(String::from);
                    index.extend(
                        object
                            .namespace()
                            .zip(name)
                            .map(|key| (key, Scaler::of(kind, &object))),
                    );
                }
            }
            self.scalers.insert(place.into(), index);
        }
        let key = (namespace.into(), name.into());
        Ok(self
            .scalers
            .get(place)
            .and_then(|index| index.get(&key))
            .cloned())
    }

    /// The objects of a kind in one namespace, as they would be after the manifests are applied. An
    /// empty namespace stands for all of the manifests, and for nothing in the cluster.
    pub async fn within(&self, kind: Kind, namespace: &str) -> Result<Vec<DynamicObject>, Error> {
        let mut live = None;
        if let Some(client) = self.client.as_ref().filter(|_| is_name(namespace)) {
            live = if_readable(self.reads.within(client, kind, namespace).await)?;
        }
        let mut objects = self.applied_to(kind, live.unwrap_or_default());
        objects.retain(|object| {
            namespace.is_empty() || object.metadata.namespace.as_deref() == Some(namespace)
        });
        Ok(objects)
    }

    /// The whole object, from the manifests or else from the cluster. `None` if neither shows it.
    pub async fn object(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        let key = Key {
            kind,
            namespace: namespace.into(),
            name: Some(name.into()),
        };
        if let Some(known) = self.objects.get(&key) {
            return Ok(known.clone());
        }
        let mut object = self.given(kind, namespace, name);
        if object.is_none() {
            object = self.live(kind, namespace, name).await?;
        }
        self.objects.insert(key, object.clone());
        Ok(object)
    }

    /// The objects of a kind as they would be after the manifests are applied: in all namespaces, or
    /// at least in this one. `None` if the user may not list them.
    pub async fn all(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> Result<Option<Vec<DynamicObject>>, Error> {
        let mut live = Some(Vec::new());
        if let Some(client) = &self.client {
            live = match if_readable(self.reads.everywhere(client, kind).await)? {
                None if is_name(namespace) => {
                    if_readable(self.reads.within(client, kind, namespace).await)?
                }
                everywhere => everywhere.map(|all| all.to_vec()),
            };
        }
        Ok(live.map(|live| self.applied_to(kind, live)))
    }

    fn applied_to(&self, kind: Kind, live: Vec<DynamicObject>) -> Vec<DynamicObject> {
        let place = |object: &DynamicObject| {
            (
                object.namespace().filter(|_| kind.is_namespaced),
                object.name_any(),
            )
        };
        let mut all = BTreeMap::from_iter(live.into_iter().map(|object| (place(&object), object)));
        for object in self.given_of(kind).filter_map(as_object) {
            let applied = all.entry(place(&object)).or_insert_with(|| object.clone());
            applied.data["spec"] = object.data["spec"].clone();
        }
        all.into_values().collect()
    }

    pub async fn neighbours(
        &mut self,
        kind: Kind,
        namespace: &str,
    ) -> Result<Option<Arc<Neighbours>>, Error> {
        let is_confined = match &self.client {
            Some(client) => self.reads.everywhere(client, kind).await.is_err(),
            None => false,
        };
        // Otherwise the answer is the same for every namespace.
        let key = (kind, if is_confined { namespace } else { "" }.to_owned());
        if !self.neighbours.contains_key(&key) {
            let routes = self.all(kind, namespace).await?;
            self.neighbours.insert(
                key.clone(),
                routes.map(|routes| route::index(kind, &routes).into()),
            );
        }
        Ok(self.neighbours.get(&key).cloned().flatten())
    }
}

fn as_object(manifest: &Manifest) -> Option<DynamicObject> {
    let mut object = DynamicObject::deserialize(&manifest.object).ok()?;
    object.metadata.namespace = Some(manifest.namespace.clone());
    Some(object)
}

fn if_readable<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::NotFound { .. } | Error::NoCrd(_) | Error::Forbidden(_)) => Ok(None),
        answer => answer.map(Some),
    }
}

async fn fetch(client: &kube::Client, reads: &Reads, key: &Key) -> Result<Found, Error> {
    let name = key.name.as_deref().unwrap_or(ANY_NAME);
    if !is_name(name) || !is_name(&key.namespace) {
        return Ok(Found::Missing(format!(
            "no {} can have that name and namespace",
            key.kind.kind
        )));
    }
    let objects = Objects::new(client.clone(), key.kind, Some(&key.namespace));
    let spec = match key.kind {
        Kind::SECRET => objects.probe(name).await.map(|()| Value::Null),
        _ => reads
            .get(client, key.kind, (&key.namespace, name))
            .await
            .map(|object| object.data["spec"].clone()),
    };
    match spec {
        Ok(spec) => Ok(Found::Spec(spec)),
        Err(Error::NotFound { .. }) if key.name.is_none() => Ok(Found::Spec(Value::Null)),
        Err(error @ Error::NotFound { .. }) => Ok(Found::Missing(format!(
            "{error}; create it, or correct the name"
        ))),
        Err(error @ Error::NoCrd(_)) => Ok(Found::Missing(error.to_string())),
        Err(Error::Forbidden(_)) => Ok(Found::Forbidden),
        Err(error) => Err(error),
    }
}
