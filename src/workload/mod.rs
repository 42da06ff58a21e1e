//! The user's workload and what is derived from it: revisions, snapshots, the primary, Services
//! and the primary's autoscaler.

pub mod autoscaler;
pub mod config;
mod conventions;
pub mod diagnosis;
mod keda;
mod owner;
mod pod_set;
mod revision;
mod selector;
pub mod service_target;
pub mod services;
mod side;
mod snapshot;
mod template;

pub use conventions::Conventions;
pub use owner::{OWNER_LABEL, Owner};
pub use pod_set::{PodSet, Workload};
pub use revision::{REVISION_KEY, Revision, RevisionId};
pub use selector::Selector;
pub use side::{Role, Side, Strategy};
pub use snapshot::{SPEC_ANNOTATION, SPEC_FINGERPRINT_ANNOTATION, Snapshot};
pub use template::{ContainerPort, PodTemplate, TEMPLATE_HASH_LABEL};

/// `<name>-<suffix>`, with the name cut short where Kubernetes would refuse the whole.
pub(crate) fn suffixed(name: &str, suffix: &str) -> String {
    const LONGEST_NAME: usize = 253;
    let room = name.floor_char_boundary(LONGEST_NAME.saturating_sub(suffix.len() + 1));
    format!("{}-{suffix}", name[..room].trim_end_matches('.'))
}
