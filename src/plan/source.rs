//! The user's object that a router builds on, such as an Ingress.

use crate::object::Kind;

/// The field of the spec that names a source: `ingressRef`, `routeRef` or `upstreamRef`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum SourceField {
    Ingress,
    Route,
    Upstream,
}

/// An object of the user's that a route is built on.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceRef {
    /// The field that names it.
    pub field: SourceField,
    /// Its kind.
    pub kind: Kind,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl SourceField {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Ingress => "spec.ingressRef",
            Self::Route => "spec.routeRef",
            Self::Upstream => "spec.upstreamRef",
        }
    }
}

impl SourceRef {
    /// A sentence about the object, of which `problem` is the predicate and a first remedy.
    pub(crate) fn fault(&self, problem: &str) -> String {
        let (kind, field) = (self.kind.kind, self.field.path());
        format!(
            "{kind} {}/{} {problem}, or change {field}",
            self.namespace, self.name
        )
    }
}
