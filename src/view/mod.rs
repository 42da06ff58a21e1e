//! What a status means to a person: a status and the time go in, and conclusions and text come out.

mod advice;
mod changes;
mod checks;
mod evidence;
mod history;
mod list;
mod markdown;
mod plan;
mod progress;
pub mod records;
mod report;
mod sensitivity;
mod silence;
mod status;
pub(crate) mod stored;
mod style;
mod urgency;
pub(crate) mod verdict;

pub use self::advice::Invocation;
pub use self::history::history;
pub use self::list::list;
pub use self::plan::{Forecast, plans};
pub use self::progress::{Progress, accepted, downtime, verdict};
pub use self::report::report;
pub use self::silence::{Remedy, Silence, silence};
pub use self::status::{out_of_date, status};
pub use self::style::{Style, Tone, count};
pub use self::urgency::{Urgency, overdue};
