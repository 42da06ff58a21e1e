//! `kubernetes`: no route. Clients call the apex Service, and tests call the canary's.

use super::{Driver, Inspector, Rendered, Support};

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
    series: |plan, side| vec![super::application::source(plan, side)],
};
