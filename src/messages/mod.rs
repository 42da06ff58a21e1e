//! What crosses between the state machine and `outbound`: where a call goes, what it sends, and
//! what comes back. These are plain data, so that deciding needs no HTTP client.

mod address;
mod alert;
mod counts;
mod hook;
mod reading;
mod secret;
mod trouble;

pub use self::address::{DashboardUrl, parse_url, web_url};
pub use self::alert::{Chat, Message};
pub use self::counts::{CountQuery, Counting, Counts, Durations, Sample};
pub use self::hook::{
    Answer, Endpoint, JobCall, LONGEST_RETRY_PAUSE, Payload, SECRET_READ_LIMIT, SERVICE_LAG,
    describe_refusal,
};
pub use self::reading::{Reading, Trace};
pub use self::secret::{HEADER_PREFIX, SecretData, basic, sensitive};
pub use self::trouble::OwnTrouble;
