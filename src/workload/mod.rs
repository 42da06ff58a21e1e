//! The user's workload and what is derived from it: revisions, snapshots, the primary, Services
//! and the primary's autoscaler.

pub(crate) mod autoscaler;
pub(crate) mod config;
pub(crate) mod diagnosis;
pub(crate) mod diff;
pub mod held;
pub(crate) mod job;
mod keda;
pub(crate) mod kinds;
mod owner;
#[expect(missing_docs, reason = "only `internals` exports from it")]
pub(crate) mod pod_set;
pub(crate) mod pool;
mod ports;
pub(crate) mod record_object;
pub(crate) mod redaction;
mod restore_point;
mod revision;
#[expect(missing_docs, reason = "only `internals` exports from it")]
pub(crate) mod selector;
pub(crate) mod services;
mod side;
pub(crate) mod sides;
#[expect(missing_docs, reason = "only `internals` exports from it")]
pub(crate) mod snapshot;
mod template;
pub(crate) use self::keda::about_primary;

pub use self::autoscaler::{Hold, Range};
pub use self::config::{Checksums, ConfigRef};
pub use self::diagnosis::{Diagnosis, Exit, PodAge, Trouble};
pub(crate) use self::kinds::service as service_target;
pub(crate) use self::owner::{LEFT_ANNOTATION, OWNER_LABEL, Owner};
pub(crate) use self::pod_set::{PodSet, Workload};
pub use self::ports::Ports;
pub(crate) use self::restore_point::RESTORE_POINT_ANNOTATION;
pub use self::restore_point::{Rejection, RestorePoint};
pub(crate) use self::revision::REVISION_KEY;
pub use self::revision::{Revision, RevisionId};
pub(crate) use self::selector::Selector;
pub use self::side::{Role, Side, Strategy};
pub(crate) use self::snapshot::{
    SPEC_ANNOTATION, SPEC_FINGERPRINT_ANNOTATION, Snapshot, TEMPLATE_ANNOTATION,
};
pub(crate) use self::template::{ContainerPort, PodTemplate, TEMPLATE_HASH_LABEL};
pub use crate::plan::conventions::Conventions;

/// `<name>-<suffix>`, with the name cut short where Kubernetes would refuse the whole.
pub(crate) fn suffixed(name: &str, suffix: &str) -> String {
    const LONGEST_NAME: usize = 253;
    let room = name.floor_char_boundary(LONGEST_NAME.saturating_sub(suffix.len() + 1));
    format!("{}-{suffix}", name[..room].trim_end_matches('.'))
}
