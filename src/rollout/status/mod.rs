//! The public status.

pub mod problems;
pub mod progress;
pub mod report;
