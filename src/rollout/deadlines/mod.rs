//! Everything that a Canary can wait for, the time budget of each wait, and the bound, the
//! deadline and the expected end of a whole rollout. The state of this folder is [`Clocks`].

pub mod bound;
mod budgets;
mod pace;
mod timesheet;
mod wait;

pub use self::budgets::Clocks;
pub use self::pace::Pace;
pub use self::timesheet::{Activity, Timesheet};
pub use self::wait::{Pause, Wait};
