//! What crosses between the state machine and `outbound`: where a call goes, what it sends, and
//! what comes back. These are plain data, so that deciding needs no HTTP client.

mod address;
mod alert;
mod body;
mod counts;
mod hook;
mod reading;
mod secret;
mod signal;
mod trouble;

pub use self::address::DashboardUrl;
pub(crate) use self::address::{parse_url, web_url};
pub use self::alert::{Chat, Message};
pub use self::body::Body;
pub use self::counts::{CountQuery, Counting, Counts, Durations, Sample};
pub use self::hook::{Answer, Endpoint, JobCall, Payload};
pub(crate) use self::hook::{
    LONGEST_RETRY_PAUSE, SECRET_READ_LIMIT, SERVICE_LAG, describe_refusal,
};
pub use self::reading::Reading;
pub(crate) use self::reading::Trace;
pub(crate) use self::secret::{HEADER_PREFIX, SecretData, basic, sensitive};
pub use self::signal::{
    Inquiry, LineKind, LogInquiry, MemoryUse, Observation, Pods, Slice, SliceInquiry,
};
pub(crate) use self::trouble::OwnTrouble;
