//! Everything that a Canary can wait for, the time budget of each wait, and the bound of a whole
//! rollout. The state of this folder is [`Clocks`].

pub mod bound;
mod budgets;
mod wait;

pub use self::budgets::Clocks;
pub use self::wait::{Pause, Wait};
