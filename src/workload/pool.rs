//! `provider: replicas` with a Service. No selector of a Service can name both `app=shop` and
//! `app=shop-primary`, and Serin does not edit the target's template. So while the canary has a share,
//! the pods of both sides get one more label, and the apex Service selects that.

use crate::plan::{Plan, Routing};

/// Its value is that of [`super::OWNER_LABEL`].
pub const POOL_LABEL: &str = "serin.flagger.app/pool";

/// Whether the apex Service selects both sides under this routing.
pub fn is_pooled(plan: &Plan, routing: Routing) -> bool {
    plan.trades_replicas() && plan.has_service && (1..100).contains(&routing.weight())
}
