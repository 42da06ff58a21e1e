//! `serin import`: Argo Rollouts' manifests in, Serin's out, with a finding for all that differs.

mod analysis;
mod argo;
mod arguments;
mod canary;
mod condition;
mod findings;
mod providers;
mod routing;
mod steps;
mod workload;

use serde_json::Value;

pub use self::condition::Condition;
pub use self::findings::Finding;
use self::findings::{Findings, Place};

const ARGO_GROUP: &str = "argoproj.io";

/// One of the objects that the user has given.
pub struct Source<'a> {
    pub object: &'a Value,
}

/// What one Rollout becomes.
pub struct Imported {
    /// In the order in which to apply them. An object that an earlier Rollout has too is left out.
    pub objects: Vec<Value>,
    pub findings: Vec<Finding>,
}

/// All the sources, as one Rollout sees them.
#[derive(Clone, Copy)]
struct Surroundings<'a> {
    sources: &'a [Source<'a>],
    rollout: usize,
}

pub fn convert(sources: &[Source]) -> Vec<Imported> {
    let mut made = analysis::Made::default();
    let is_rollout = |index: &usize| sources[*index].is(ARGO_GROUP, "Rollout");
    let convert = |rollout| {
        let mut findings = Findings::default();
        let objects = canary::convert(Surroundings { sources, rollout }, &mut made, &mut findings);
        Imported {
            objects: objects.unwrap_or_default(),
            findings: findings.into_list(),
        }
    };
    (0..sources.len()).filter(is_rollout).map(convert).collect()
}

impl Source<'_> {
    fn is(&self, group: &str, kind: &str) -> bool {
        let own = || {
            self.object["apiVersion"]
                .as_str()?
                .rsplit_once('/')
                .map(|(group, _)| group)
        };
        self.object["kind"] == kind && own().unwrap_or_default() == group
    }

    fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"].as_str()
    }
}

impl<'a> Surroundings<'a> {
    fn rollout(self) -> &'a Source<'a> {
        &self.sources[self.rollout]
    }

    fn place(self) -> Place {
        Place::of(self.rollout)
    }

    /// Those of the Rollout's namespace, the nearest in the files first. A tool may add a namespace
    /// later, so an object without one is in any.
    fn all(self, group: &str, kind: &str) -> Vec<(Place, &'a Source<'a>)> {
        let own = self.rollout().namespace();
        let is_nearby = |it: &Source| {
            kind.starts_with("Cluster")
                || own
                    .zip(it.namespace())
                    .is_none_or(|(own, other)| own == other)
        };
        let mut found = Vec::from_iter(
            self.sources
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is(group, kind) && is_nearby(it)),
        );
        found.sort_by_key(|(index, _)| index.abs_diff(self.rollout));
        found
            .into_iter()
            .map(|(index, it)| (Place::of(index), it))
            .collect()
    }

    fn find(self, group: &str, kind: &str, name: &str) -> Option<(Place, &'a Source<'a>)> {
        self.all(group, kind)
            .into_iter()
            .find(|(_, it)| it.name() == name)
    }

    /// A new object beside the Rollout.
    fn object(self, kind: crate::object::Kind, name: &str, spec: Value) -> Value {
        let metadata = serde_json::json!({ "name": name, "namespace": self.rollout().namespace() });
        let object = serde_json::json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec });
        crate::json::without(object, Value::is_null)
    }
}
