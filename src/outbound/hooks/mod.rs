//! Webhook calls.

mod call;
mod credentials;
mod retry;
#[cfg(test)]
mod tests;

pub use self::call::{call, call_with};
pub use self::credentials::Credentials;
