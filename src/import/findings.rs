//! What the import has to say of a field of its sources.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json;

/// A remark on one field.
#[derive(Clone, PartialEq)]
pub struct Finding {
    /// The object's place among the sources.
    pub source: usize,
    pub field: String,
    /// Something was not carried over. Otherwise the meaning differs, or the source has a mistake.
    pub is_left_over: bool,
    /// What is so, then the remedy.
    pub text: String,
}

/// A field of a source.
#[derive(Clone)]
pub struct Place {
    source: usize,
    field: String,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Place {
    pub fn of(source: usize) -> Self {
        Self {
            source,
            field: String::new(),
        }
    }

    pub fn at(&self, path: &str) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self {
            source: self.source,
            field: format!("{}{dot}{path}", self.field),
        }
    }

    pub fn item(&self, list: &str, index: usize) -> Self {
        self.at(&format!("{list}[{index}]"))
    }

    fn along(&self, path: &serde_ignored::Path) -> Self {
        use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
        match path {
            Root => self.clone(),
            Map { parent, key } => self.along(parent).at(key),
            Seq { parent, index } => Self {
                source: self.source,
                field: format!("{}[{index}]", self.along(parent).field),
            },
            Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => {
                self.along(parent)
            }
        }
    }
}

impl Findings {
    pub fn left_over(&mut self, place: &Place, text: impl Into<String>) {
        self.add(place, true, text.into());
    }

    pub fn differs(&mut self, place: &Place, text: impl AsRef<str>) {
        self.add(place, false, format!("differs in Serin: {}", text.as_ref()));
    }

    pub fn mistake(&mut self, place: &Place, text: impl AsRef<str>) {
        self.add(
            place,
            false,
            format!("looks like a mistake: {}", text.as_ref()),
        );
    }

    pub fn advice(&mut self, place: &Place, text: impl Into<String>) {
        self.add(place, false, text.into());
    }

    fn add(&mut self, place: &Place, is_left_over: bool, text: String) {
        let finding = Finding {
            source: place.source,
            field: place.field.clone(),
            is_left_over,
            text,
        };
        if !self.0.contains(&finding) {
            self.0.push(finding);
        }
    }

    /// Reads the `spec` of the source at `place`, and names each field that Argo Rollouts does not have.
    pub fn decode<T: DeserializeOwned>(&mut self, place: &Place, object: &Value) -> Option<T> {
        let (place, mut unknown) = (place.at("spec"), Vec::new());
        let mut note = |path: serde_ignored::Path| unknown.push(place.along(&path));
        let spec = json::without(object["spec"].clone(), Value::is_null);
        let decoded =
            serde_path_to_error::deserialize(serde_ignored::Deserializer::new(spec, &mut note));
        for field in unknown {
            self.mistake(&field, "Argo Rollouts has no such field here, so it is left out; check its spelling and indentation");
        }
        let unreadable = |error: serde_path_to_error::Error<_>| {
            let path = error.path().to_string();
            let field = if path == "." {
                place.clone()
            } else {
                place.at(&path)
            };
            self.left_over(
                &field,
                format!(
                    "cannot be read: {}; correct it, or render the file first",
                    error.inner()
                ),
            );
        };
        decoded.map_err(unreadable).ok()
    }

    pub fn into_list(self) -> Vec<Finding> {
        self.0
    }
}
