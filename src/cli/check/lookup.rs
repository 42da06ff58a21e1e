//! Finds what a Canary refers to: among the manifests, or else in the cluster.

use std::collections::HashMap;

use serde_json::Value;

use super::references::{Found, Key};
use crate::cli::cluster::{Error, Objects};
use crate::cli::connection::is_name;
use crate::cli::manifests::Manifest;
use crate::object::Kind;

/// Asking for one object tells a missing kind from a missing name, and needs no `list`.
const ANY_NAME: &str = "serin-check";

pub struct Lookup<'a> {
    /// By kind, namespace and name.
    given: HashMap<[&'a str; 3], &'a Manifest>,
    pub client: Option<kube::Client>,
    fetched: HashMap<Key, Found>,
}

impl<'a> Lookup<'a> {
    pub fn new(given: impl Iterator<Item = &'a Manifest>, client: Option<kube::Client>) -> Self {
        let keyed = given.map(|one| ([one.kind(), &one.namespace, &one.name], one));
        Self {
            given: keyed.collect(),
            client,
            fetched: HashMap::new(),
        }
    }

    pub async fn find(&mut self, key: &Key) -> Result<Found, Error> {
        let name = key.name.as_deref();
        let given = name.and_then(|name| self.given.get(&[key.kind.kind, &key.namespace, name]));
        if let Some(manifest) = given {
            return Ok(Found::Spec(manifest.spec().clone()));
        }
        let Some(client) = &self.client else {
            return Ok(Found::NotSought);
        };
        if let Some(found) = self.fetched.get(key) {
            return Ok(found.clone());
        }
        let found = fetch(client, key).await?;
        self.fetched.insert(key.clone(), found.clone());
        Ok(found)
    }
}

async fn fetch(client: &kube::Client, key: &Key) -> Result<Found, Error> {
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
        _ => (objects.get(name).await).map(|object| object.data["spec"].clone()),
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
