//! Who is alerted, and from which severity on.

use crate::api::Severity;

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// Safe to quote, and unique.
    pub name: String,
    pub least: Severity,
    pub receiver: Receiver,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    /// The chat that the controller's flags name.
    Global,
    /// An AlertProvider, which can change or go missing apart from the Canary.
    Provider { namespace: String, name: String },
}

impl Subscription {
    pub fn takes(&self, severity: Severity) -> bool {
        self.least != Severity::Unset && severity >= self.least
    }
}
