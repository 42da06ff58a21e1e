//! Webhook calls.

mod call;
mod credentials;
mod retry;
#[cfg(test)]
mod tests;

pub use self::call::call;
pub use self::credentials::Credentials;
