//! Where the numbers are in the answer of a `web` provider.

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;

use crate::api::spec_error::SpecError;
use crate::api::{MetricProvider, MetricProviderType as Provider, WebMethod, non_empty};

const FIELD: &str = "spec.provider.jsonPath";
const MAX_PATH_BYTES: usize = 256;

#[derive(Clone, PartialEq)]
pub struct Web {
    pub method: WebMethod,
    pub path: JpQuery,
}

impl Web {
    pub fn of(provider: &MetricProvider) -> Result<Option<Self>, SpecError> {
        let path = non_empty(&provider.json_path);
        if provider.kind != Provider::Web {
            let stray = path
                .map(|_| FIELD)
                .or(provider.method.map(|_| "spec.provider.method"));
            return stray.map_or(Ok(None), |field| {
                Err(SpecError::new(
                    field,
                    "applies only to the type web; remove it",
                ))
            });
        }
        let path =
            path.ok_or("is missing; say where the number is, as in $.data.errorRate".to_owned());
        Ok(Some(Self {
            method: provider.method.unwrap_or_default(),
            path: path
                .and_then(parse)
                .map_err(|problem| SpecError::new(FIELD, problem))?,
        }))
    }
}

/// Takes `$.a.b`, and the `{.a.b}` or `{$.a.b}` of kubectl and Argo Rollouts.
pub fn parse(text: &str) -> Result<JpQuery, String> {
    let text = text.trim();
    let bare = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .unwrap_or(text)
        .trim();
    let path = bare.strip_prefix('$').unwrap_or(bare);
    // Each of these multiplies the work of another, so a short path could take hours on a large answer.
    let syntax = String::from_iter(path.split(['\'', '"']).step_by(2));
    let mixes_quotes = path.contains('\'') && path.contains('"') || path.contains('\\');
    let syntax = if mixes_quotes { path } else { &syntax };
    let is_costly = syntax.contains([',', '$'])
        || syntax.matches("..").count() + syntax.matches('?').count() > 2
        || syntax.matches("..").count() > 1
        || syntax.matches('(').count() > 4;
    if path.len() > MAX_PATH_BYTES || is_costly {
        return Err(format!(
            "is too involved; keep it within {MAX_PATH_BYTES} bytes, with no comma, one $, one .. and a filter or two"
        ));
    }
    parse_json_path(&format!("${path}"))
        .map_err(|_| "is not a JSONPath; write one such as $.data.errorRate".into())
}
