//! The user's object that a router builds on, such as an Ingress.

use crate::object::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceField {
    Ingress,
    Route,
    Upstream,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceRef {
    pub field: SourceField,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl SourceField {
    pub fn path(self) -> &'static str {
        match self {
            Self::Ingress => "spec.ingressRef",
            Self::Route => "spec.routeRef",
            Self::Upstream => "spec.upstreamRef",
        }
    }
}

impl SourceRef {
    /// A sentence about the object, of which `problem` is the predicate and a first remedy.
    pub fn fault(&self, problem: &str) -> String {
        let (kind, field) = (self.kind.kind, self.field.path());
        format!(
            "{kind} {}/{} {problem}, or change {field}",
            self.namespace, self.name
        )
    }
}
