//! `kubernetes`: no route. Clients call the apex Service, and tests call the canary's.

use super::{Driver, Rendered, Support, once_written};
use crate::query::builtin::Series;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[],
    source: None,
    check: |_| {
        Ok(Support {
            features: &[],
            ..Support::weights_only("a Service")
        })
    },
    render: |_| Rendered::default(),
    acceptance: once_written,
    series: |plan| Series::application(&plan.namespace, plan.target_kind, &plan.target),
};
