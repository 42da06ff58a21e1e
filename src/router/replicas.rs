//! `replicas`: no route. The canary's share of the pods is its share of the work.

use super::{Driver, Support, kubernetes};

pub(super) const DRIVER: Driver = Driver {
    check: |_| Ok(Support::weights_only("a share of the pods")),
    ..kubernetes::DRIVER
};
