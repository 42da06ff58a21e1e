//! Numbers from any endpoint that answers with JSON.

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::query::js_path_process;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;

use super::reply::{Number, require_success};
use super::{QUERY_TIMEOUT, Values};
use crate::api::WebMethod;
use crate::outbound::CallError;
use crate::outbound::http::{Client, Reply};
use crate::query::Backend;
use crate::query::web::Web;

pub async fn query(client: &Client, backend: &Backend, web: &Web, query: &str) -> Values {
    let mut headers = backend.headers.clone();
    let json = || reqwest::header::HeaderValue::from_static("application/json");
    headers.entry(ACCEPT).or_insert_with(json);
    let request = match web.method {
        WebMethod::Get => client.request(Method::GET, backend.url_below(query.trim())?),
        WebMethod::Post => {
            headers.entry(CONTENT_TYPE).or_insert_with(json);
            client
                .request(Method::POST, backend.url_below("")?)
                .body(query.to_owned())
        }
    };
    let reply = backend
        .send(client, request.headers(headers), QUERY_TIMEOUT)
        .await?;
    let path = web.path.clone();
    let values = tokio::task::spawn_blocking(move || read(&reply, &path)).await;
    values.map_err(CallError::own)?
}

/// Each match is a series. Nulls are left out.
pub fn read(reply: &Reply, path: &JpQuery) -> Values {
    require_success(reply)?;
    let answer: Value = serde_json::from_slice(&reply.body)
        .map_err(|_| "the answer is not JSON; check the address")?;
    let matches =
        js_path_process(path, &answer).map_err(|_| "jsonPath cannot be applied to the answer")?;
    let values = matches
        .into_iter()
        .map(|found| found.val())
        .filter(|value| !value.is_null());
    let number = |value: &Value| {
        // What it found is not quoted: a path must not be a way to read an answer's other contents.
        let number = Number::try_from(value.clone()).map(|number| number.0);
        number.map_err(|_| "jsonPath finds something that is not a number; correct it".into())
    };
    values.map(number).collect()
}
