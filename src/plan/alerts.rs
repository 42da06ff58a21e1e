//! Who is alerted, and from which severity on.

use crate::api::Severity;

/// One receiver of a Canary's alerts.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// Safe to quote, and unique.
    pub name: String,
    /// The mildest severity that it takes.
    pub least: Severity,
    /// Where its alerts go.
    pub receiver: Receiver,
}

/// Where alerts go.
#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    /// The chat that the controller's flags name.
    Global,
    /// An AlertProvider, which can change or go missing apart from the Canary.
    Provider {
        /// The AlertProvider's namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
}

impl Subscription {
    pub(crate) fn takes(&self, severity: Severity) -> bool {
        self.least != Severity::Unset && severity >= self.least
    }
}
