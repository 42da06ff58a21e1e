//! Carries out an order. Dropping the future ends the work.

mod check;
mod concord;
mod load;
mod ngrinder;
mod program;
mod sender;
mod tally;

use std::time::Duration;

use tokio::time::timeout;

pub use self::concord::Concord;
pub use self::ngrinder::Ngrinder;
pub use self::tally::Tally;
use super::order::Work;
use crate::outbound::http::{Direct, Failure};

/// The output, or the cause of failure in one line with the output after it.
pub type Outcome = Result<String, String>;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const LOOKUP_LIMIT: Duration = Duration::from_secs(2);

/// Tells the caller of a forbidden destination, which background work could only log.
pub async fn admit(work: &Work, direct: &Direct) -> Result<(), String> {
    let target = match work {
        Work::Load(load) => &load.target,
        Work::Curl(curl) => &curl.target,
        Work::Check(target, _)
        | Work::Concord(Concord { server: target, .. })
        | Work::Ngrinder(Ngrinder { server: target, .. }) => target,
        Work::Program(..) => return Ok(()),
    };
    match timeout(LOOKUP_LIMIT, direct.admit(&target.url)).await {
        Ok(Err(refusal @ (Failure::LinkLocal | Failure::NotAllowed))) => {
            Err(sender::cause(refusal))
        }
        _ => Ok(()),
    }
}

pub async fn perform(work: Work, direct: Direct, tally: &Tally) -> Outcome {
    match work {
        Work::Load(load) => load::run(&load, direct, tally).await,
        Work::Curl(curl) => check::curl(&curl, direct).await,
        Work::Check(target, expectation) => check::expect(&target, &expectation, direct).await,
        Work::Program(program, arguments) => program::run(&program, &arguments).await,
        Work::Concord(concord) => concord.run(direct).await,
        Work::Ngrinder(ngrinder) => ngrinder.run(direct).await,
    }
}

/// The end of an output that is too long.
fn kept(output: &str) -> &str {
    &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES))..]
}
