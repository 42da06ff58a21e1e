//! Reads Kubernetes manifests as tools and editors write them.

mod outline;
pub mod schema;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

pub use self::outline::Outline;
use self::outline::Place;

use crate::object::Kind;
use crate::text::excerpt;

const MAX_MEBIBYTES: u64 = 32;

/// Why a file gives no manifests.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ReadError {
    pub line: Option<u64>,
    pub problem: String,
}

impl From<String> for ReadError {
    fn from(problem: String) -> Self {
        Self {
            line: None,
            problem,
        }
    }
}

/// An object as a user wrote it.
pub struct Manifest {
    /// Empty if it has none. Like `namespace`, it is safe to print.
    pub name: String,
    pub namespace: String,
    pub object: Value,
    /// Empty but for those that Serin checks or imports, and that come from a file.
    pub outline: Outline,
}

impl Manifest {
    pub fn new(object: Value, default_namespace: &str) -> Self {
        let metadata = |field| {
            let text = object["metadata"][field].as_str();
            text.filter(|text| !text.is_empty())
                .map(|text| excerpt(text, 253))
        };
        Self {
            name: metadata("name").unwrap_or_default(),
            namespace: metadata("namespace").unwrap_or(default_namespace.into()),
            object,
            outline: Outline::default(),
        }
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version()
            .rsplit_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind() == kind.kind && self.api_version() == kind.api_version()
    }

    /// Also with a slip in its kind or version. Other projects have a kind named Canary too.
    pub fn is_meant_for_serin(&self) -> bool {
        let has = |field| self.spec().get(field).is_some();
        [Kind::CANARY, Kind::POLICY]
            .iter()
            .any(|kind| self.api_version().split('/').next() == Some(kind.group))
            || self.kind() == Kind::CANARY.kind && has("targetRef") && has("analysis")
    }

    /// Whether `serin import` may have something to say of it.
    fn is_imported(&self) -> bool {
        [
            "Rollout",
            "AnalysisTemplate",
            "ClusterAnalysisTemplate",
            "VirtualService",
            "Service",
        ]
        .contains(&self.kind())
    }

    pub fn describe(&self) -> String {
        let (kind, version) = (&self.object["kind"], &self.object["apiVersion"]);
        let name = &self.name;
        excerpt(
            &format!("{name}, with kind {kind} and apiVersion {version}"),
            400,
        )
    }

    /// `labels` or `annotations`. A value that is no text is left out.
    pub fn metadata(&self, field: &str) -> BTreeMap<String, String> {
        let entries = self.object["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        entries
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
            .collect()
    }

    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }
}

/// Every object in a YAML or JSON file, those inside a List too. `-` is standard input.
pub fn read(path: &Path, default_namespace: &str) -> Result<Vec<Manifest>, ReadError> {
    parse(&text(path)?, default_namespace)
}

fn parse(text: &str, default_namespace: &str) -> Result<Vec<Manifest>, ReadError> {
    let mut found = Vec::new();
    let documents = yaml::documents(text)?.into_iter().filter(Value::is_object);
    for (document, mut root) in documents.enumerate() {
        let manifest = |item, object| {
            let place = Place { document, item };
            (place, Manifest::new(object, default_namespace))
        };
        match root.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => {
                let items = items.into_iter().enumerate();
                let objects = items.filter(|(_, item)| item.is_object());
                found.extend(objects.map(|(index, item)| manifest(Some(index), item)));
            }
            _ => found.push(manifest(None, root)),
        }
    }

    let ours = found
        .iter_mut()
        .filter(|(_, one)| one.is_meant_for_serin() || one.is_imported());
    let outlines = ours.map(|(place, one)| (*place, &mut one.outline));
    outline::fill(text, outlines.collect());
    Ok(found.into_iter().map(|(_, manifest)| manifest).collect())
}

pub fn shown(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "stdin".into(),
        _ => excerpt(&path.to_string_lossy(), 1000),
    }
}

fn text(path: &Path) -> Result<String, String> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| format!("cannot open it: {error}"))?),
    };
    let mut source = source.take((MAX_MEBIBYTES << 20) + 1);
    let mut text = String::new();
    let read = encoding_rs_io::DecodeReaderBytes::new(&mut source).read_to_string(&mut text);
    match read {
        _ if source.limit() == 0 => Err(format!("it is over {MAX_MEBIBYTES} MiB; split it")),
        // Files that were joined keep their byte order marks.
        Ok(_) => Ok(text.replace("\n\u{feff}", "\n")),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err("it is not UTF-8 text; save it as UTF-8".into())
        }
        Err(error) => Err(format!("cannot read it: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_may_expand_only_so_far() {
        let long = "x".repeat(1 << 19);
        let document = format!("a: &a {long}\nb: [{}]\n---\n", "*a, ".repeat(40));
        assert!(parse(&document, "default").is_ok());
        let error = parse(&document.repeat(4), "default").err().unwrap();
        assert!(error.problem.contains("aliases expand too far"), "{error}");
    }

    #[test]
    fn no_file_can_make_the_reader_panic() {
        let seeds = [
            include_str!("../../../examples/routers/kubernetes.yaml"),
            "kind: List\nitems:\n- &a {kind: Canary, spec: {a: [1, {b: 2}]}}\n- <<: *a\n---\n",
        ];
        crate::fuzz::run(&seeds, |text| {
            let found = parse(text, "default");
            let checked = found.iter().flatten().map(schema::unknown_fields);
            checked.count() > 0
        });
    }
}
