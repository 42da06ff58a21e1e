//! What a status means to a person: a status and the time go in, and conclusions and text come out.

mod advice;
mod category;
pub mod changes;
pub mod checks;
pub mod evidence;
mod history;
mod list;
mod markdown;
mod offers;
mod plan;
pub mod position;
mod progress;
mod rank;
pub mod records;
pub mod report;
mod sensitivity;
mod silence;
pub mod stats;
mod status;
pub(crate) mod stored;
mod style;
mod urgency;
pub(crate) mod verdict;

pub use self::advice::{FIND_CONTROLLER, Invocation, suggestions};
pub use self::category::{Category, headline, spaced, summary};
pub use self::history::history;
pub use self::list::{list, timing};
pub use self::offers::{consequence, offers, pending};
pub use self::plan::{Forecast, plans};
pub use self::progress::{Progress, accepted, downtime, verdict};
pub use self::rank::Rank;
pub use self::report::report;
pub use self::silence::{Remedy, Silence, silence};
pub use self::status::{out_of_date, status};
pub use self::style::{Style, Tone, brief, count, until};
pub use self::urgency::{Urgency, is_down, overdue, problems};
