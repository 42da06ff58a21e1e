//! Checks and gates.

pub mod gates;
pub mod judge;
pub mod rounds;
