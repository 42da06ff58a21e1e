//! Reads of the cluster for many Canaries, in few requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;

use crate::object::Kind;
use crate::remote::{Error, Objects};

/// One Canary needs no `list`, and reads no more of a kind than this.
const READS_BEFORE_LIST: usize = 8;

/// By name.
type Listed = Arc<HashMap<String, DynamicObject>>;
type Everywhere = Result<Arc<[DynamicObject]>, Error>;

#[derive(Default)]
struct Place {
    reads: usize,
    listed: Option<Listed>,
}

#[derive(Default)]
pub struct Reads {
    /// By kind and namespace.
    places: Mutex<HashMap<(Kind, String), Place>>,
    everywhere: Mutex<HashMap<Kind, Everywhere>>,
    unserved: Mutex<HashSet<Kind>>,
}

impl Reads {
    pub async fn get(
        &self,
        client: &kube::Client,
        kind: Kind,
        (namespace, name): (&str, &str),
    ) -> Result<DynamicObject, Error> {
        let objects = Objects::new(client.clone(), kind, Some(namespace));
        let key = (kind, namespace.to_owned());
        let (reads, mut listed) = {
            let mut places = self.places.lock();
            let place = places.entry(key.clone()).or_default();
            place.reads += 1;
            (place.reads, place.listed.clone())
        };
        // Secrets are read only where they are named. If a list fails, single reads may still work.
        if reads == READS_BEFORE_LIST + 1
            && kind != Kind::SECRET
            && let Ok(all) = self.within(client, kind, namespace).await
        {
            let by_name = all.into_iter().map(|object| (object.name_any(), object));
            listed = Some(Arc::new(by_name.collect()));
            self.places.lock().entry(key).or_default().listed = listed.clone();
        }
        match listed {
            Some(listed) => listed.get(name).cloned().ok_or(objects.not_found(name)),
            None => self.if_served(kind, objects.get(name)).await,
        }
    }

    pub async fn within(
        &self,
        client: &kube::Client,
        kind: Kind,
        namespace: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        let objects = Objects::new(client.clone(), kind, Some(namespace));
        self.if_served(kind, objects.list(None)).await
    }

    pub async fn everywhere(&self, client: &kube::Client, kind: Kind) -> Everywhere {
        if let Some(known) = self.everywhere.lock().get(&kind) {
            return known.clone();
        }
        let listed = Objects::new(client.clone(), kind, None).list(None).await;
        let listed = listed.map(Arc::from);
        self.everywhere.lock().insert(kind, listed.clone());
        listed
    }

    async fn if_served<T>(
        &self,
        kind: Kind,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if self.unserved.lock().contains(&kind) {
            return Err(Error::NoCrd(kind));
        }
        let answer = request.await;
        if let Err(Error::NoCrd(_)) = answer {
            self.unserved.lock().insert(kind);
        }
        answer
    }
}
