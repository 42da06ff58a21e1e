//! Listing in pages. One page is decoded while the API server makes the next.

use kube::api::{DynamicObject, ListMeta, ListParams, ObjectMeta};
use kube::core::Request;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{Error, Objects};
use crate::text::excerpt;
use crate::view::stored::StoredCanary;

const PAGE_SIZE: u32 = 500;

#[derive(Deserialize)]
struct Head {
    #[serde(default)]
    metadata: ListMeta,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Option<Vec<T>>,
}

/// A Canary without its `managedFields` and most of its spec, which are the larger part of it.
#[derive(Deserialize)]
struct Outline {
    metadata: Metadata,
    spec: Option<Spec>,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "managedFields")]
    _managed_fields: Option<IgnoredAny>,
    #[serde(flatten)]
    rest: ObjectMeta,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    service: Value,
}

impl From<Outline> for StoredCanary {
    fn from(outline: Outline) -> Self {
        let spec = Value::from_iter(outline.spec.map(|spec| ("service", spec.service)));
        Self::from(DynamicObject {
            types: None,
            metadata: outline.metadata.rest,
            data: Value::from_iter([("spec", spec), ("status", outline.status)]),
        })
    }
}

fn unreadable(error: impl ToString) -> Error {
    Error::Unreachable(excerpt(&error.to_string(), 300))
}

impl Objects {
    pub async fn list(&self, labels: Option<&str>) -> Result<Vec<DynamicObject>, Error> {
        self.list_as::<DynamicObject, _>(labels).await
    }

    /// For objects of the kind Canary.
    pub async fn list_canaries(&self, labels: Option<&str>) -> Result<Vec<StoredCanary>, Error> {
        self.list_as::<Outline, _>(labels).await
    }

    async fn list_as<Item: DeserializeOwned, T: From<Item> + Send + 'static>(
        &self,
        labels: Option<&str>,
    ) -> Result<Vec<T>, Error> {
        let client = self.api.clone().into_client();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector = labels.map(String::from);
        let (mut objects, mut decoding) = (Vec::new(), None);
        loop {
            let request = Request::new(self.api.resource_url()).list(&params);
            let request = client.request_text(request.map_err(unreadable)?);
            let text = self.send(request).await?;
            let head: Head = serde_json::from_str(&text).map_err(unreadable)?;
            objects.extend(decoded(decoding.take()).await?);
            decoding = Some(spawn_blocking(move || {
                let page: Page<Item> = serde_json::from_str(&text)?;
                Ok(page.items.into_iter().flatten().map(T::from).collect())
            }));
            params.continue_token = head.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                objects.extend(decoded(decoding).await?);
                return Ok(objects);
            }
        }
    }
}

async fn decoded<T>(page: Option<JoinHandle<serde_json::Result<Vec<T>>>>) -> Result<Vec<T>, Error> {
    match page {
        Some(page) => page.await.map_err(unreadable)?.map_err(unreadable),
        None => Ok(Vec::new()),
    }
}
