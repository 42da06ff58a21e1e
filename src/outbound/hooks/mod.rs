//! Webhook calls.

mod call;
mod credentials;
pub(crate) mod relayed;
mod retry;
mod signature;
mod task;
#[cfg(test)]
mod tests;

pub(crate) use self::call::UNDECIDED;
pub use self::call::call;
pub use self::credentials::Credentials;
