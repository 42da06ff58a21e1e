//! The body of a `generic` alert. It is read as JSON before any name is filled in, and only its
//! strings are changed. So whatever an alert quotes, it cannot alter the body's structure.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};
use strum::VariantNames;

use super::Message;
use crate::api::Severity;
use crate::text::{excerpt, quoted};

const MAX_BYTES: usize = 16 << 10;
/// With the most that each can be filled with, this bounds what is posted.
const MAX_NAMES: usize = 100;
/// PagerDuty takes 1,024 characters.
const MAX_SUMMARY_BYTES: usize = 1000;
const DEFAULT: &str = r#"{ "canary": "{{ canary }}", "severity": "{{ severity }}",
    "text": "{{ text }}", "link": "{{ link }}", "details": "{{ details }}" }"#;

#[expect(clippy::unwrap_used, reason = "the pattern is a constant")]
static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*(.*?)\s*\}\}").unwrap());

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Name {
    Canary,
    Cluster,
    Severity,
    Reason,
    Text,
    Summary,
    Image,
    Revision,
    Traffic,
    Link,
    Details,
    Token,
}

/// What a `generic` AlertProvider posts.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    json: Value,
    has_token: bool,
}

impl Body {
    /// The error says what is wrong with the text, and the remedy.
    pub(crate) fn parse(text: Option<&str>) -> Result<Self, String> {
        let text = text.unwrap_or(DEFAULT);
        if text.len() > MAX_BYTES {
            return Err(format!("is over {} KiB; shorten it", MAX_BYTES >> 10));
        }
        let mut json: Value = serde_json::from_str(text).map_err(|error| {
            format!(r#"is not JSON ({error}); a name must stand inside a string, as in "{{{{ text }}}}""#)
        })?;
        let mut written = Vec::new();
        for_each_string(&mut json, &mut |value| {
            let found = NAME.captures_iter(value.as_str().unwrap_or_default());
            written.extend(found.map(|found| found[1].to_owned()));
        });
        if let Some(unknown) = written.iter().find(|name| name.parse::<Name>().is_err()) {
            return Err(format!(
                "has no name {}; use one of {}",
                quoted(unknown),
                Name::VARIANTS.join(", ")
            ));
        }
        if written.len() > MAX_NAMES {
            return Err(format!("uses over {MAX_NAMES} names; shorten it"));
        }
        let has_token = written.iter().any(|name| name.parse() == Ok(Name::Token));
        Ok(Self { json, has_token })
    }

    /// Whether the Secret's token goes into the body, and not into a header.
    pub(crate) fn has_token(&self) -> bool {
        self.has_token
    }

    pub(crate) fn filled(&self, message: &Message, link: &str, token: &str) -> Value {
        let field = |label| {
            let found = message.fields.iter().find(|(name, _)| *name == label);
            found.map(|(_, value)| value.clone()).unwrap_or_default()
        };
        let text_of = |name| match name {
            Name::Canary => message.subject.clone(),
            Name::Cluster => field("Cluster"),
            Name::Reason => field("Reason"),
            Name::Image => field("Image"),
            Name::Revision => field("Revision"),
            Name::Traffic => field("Traffic"),
            Name::Severity => match message.severity {
                Severity::Unset | Severity::Info => "info".into(),
                Severity::Warn => "warning".into(),
                Severity::Error => "error".into(),
            },
            Name::Text => message.text.clone(),
            Name::Summary => excerpt(
                &format!("{}: {}", message.subject, message.text),
                MAX_SUMMARY_BYTES,
            ),
            Name::Link => link.into(),
            Name::Token => token.into(),
            Name::Details => {
                let lines = message
                    .fields
                    .iter()
                    .map(|(label, value)| format!("{label}: {value}"));
                Vec::from_iter(lines).join("\n")
            }
        };
        let mut json = self.json.clone();
        for_each_string(&mut json, &mut |value| {
            let text = value.as_str().unwrap_or_default();
            let is_details =
                |found: Captures| found[0] == *text && found[1].parse() == Ok(Name::Details);
            *value = if NAME.captures(text).is_some_and(is_details) {
                let fields = message.fields.iter();
                Map::from_iter(
                    fields.map(|(label, value)| (label.to_string(), value.as_str().into())),
                )
                .into()
            } else {
                let fill = |found: &Captures| found[1].parse().map(text_of).unwrap_or_default();
                NAME.replace_all(text, fill).into()
            };
        });
        json
    }
}

fn for_each_string(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::String(_) => visit(value),
        Value::Array(items) => items.iter_mut().for_each(|it| for_each_string(it, visit)),
        Value::Object(members) => members
            .values_mut()
            .for_each(|it| for_each_string(it, visit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
