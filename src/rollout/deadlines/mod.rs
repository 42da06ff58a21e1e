//! Waits, their time budgets, and the bound of a whole rollout.

pub mod bound;
pub mod budgets;
pub mod wait;
