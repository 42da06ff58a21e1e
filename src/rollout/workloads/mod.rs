//! The target and the primary.

pub mod cluster_capacity;
pub mod config_restart;
pub mod maintain;
pub mod old_pods;
pub mod primary_capacity;
pub mod readiness;
pub mod sizing;
