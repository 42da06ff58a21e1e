//! `kubernetes`: no route. Clients call the apex Service, and tests call the canary's.

use super::{Driver, Inspector, Rendered, Support};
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
    inspector: Inspector::BLIND,
    series: |plan| Series::application(&plan.namespace, plan.target_kind, &plan.target),
};
