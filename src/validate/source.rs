//! `ingressRef`, `routeRef` and `upstreamRef`: the user's object that a router builds on.

use super::Warning;
use super::values::{LONGEST_LABEL, copied_name, label};
use crate::api::{CanarySpec, non_empty};
use crate::plan::{Provider, SourceField, SourceRef, SpecError};

pub fn planned(
    namespace: &str,
    spec: &CanarySpec,
    provider: Provider,
) -> Result<Option<SourceRef>, SpecError> {
    let Some((field, kind)) = provider.source() else {
        return Ok(None);
    };
    let path = field.path();
    let upstream = spec.upstream_ref.as_ref();
    let (name, elsewhere) = match (field, field.name_in(spec)) {
        // An Upstream only lends its settings.
        (SourceField::Upstream, None) => return Ok(None),
        (SourceField::Upstream, Some(name)) => {
            (name, upstream.and_then(|to| non_empty(&to.namespace)))
        }
        (_, Some(name)) => (name, None),
        (_, None) => {
            let remedy = format!("name the {} that leads to the apex Service", kind.kind);
            let problem = format!("is missing, and {provider} routes by a copy of it; {remedy}");
            return Err(SpecError::new(path, problem));
        }
    };
    let namespace = match elsewhere {
        Some(other) => label(&format!("{path}.namespace"), other, LONGEST_LABEL)?,
        None => namespace.into(),
    };
    Ok(Some(SourceRef {
        field,
        kind,
        namespace,
        name: copied_name(&format!("{path}.name"), name)?,
    }))
}

/// One for each reference that the provider does not read.
pub fn warnings(spec: &CanarySpec, provider: Provider) -> impl Iterator<Item = Warning> {
    let read = provider.source().map(|(field, _)| field);
    let is_unread =
        move |field: &SourceField| Some(*field) != read && field.name_in(spec).is_some();
    let unread = SourceField::ALL.into_iter().filter(is_unread);
    unread.map(move |field| {
        let problem =
            format!("has no effect on the route of {provider}; remove it, unless a query uses it");
        Warning::new(field.path(), problem)
    })
}

impl SourceField {
    const ALL: [Self; 3] = [Self::Ingress, Self::Route, Self::Upstream];

    /// Charts often render a reference that is not in use with an empty name.
    pub(super) fn name_in(self, spec: &CanarySpec) -> Option<&str> {
        let name = match self {
            Self::Ingress => &spec.ingress_ref.as_ref()?.name,
            Self::Route => &spec.route_ref.as_ref()?.name,
            Self::Upstream => &spec.upstream_ref.as_ref()?.name,
        };
        (!name.is_empty()).then_some(name)
    }
}
