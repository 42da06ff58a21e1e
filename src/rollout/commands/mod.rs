//! What people ask of a Canary.

pub mod requests;
pub mod verbs;
