//! Label selectors in which names stay text.

use std::fmt;

/// Conditions on labels. Displays with its braces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Vec<String>);

impl Labels {
    pub fn equal(self, label: &str, value: &str) -> Self {
        self.with(label, "=", value)
    }

    /// A name must go into the pattern through [`literal`].
    pub fn matching(self, label: &str, pattern: &str) -> Self {
        self.with(label, "=~", pattern)
    }

    pub(crate) fn not_equal(self, label: &str, value: &str) -> Self {
        self.with(label, "!=", value)
    }

    /// Conditions that a user has written, and that have been checked.
    pub(super) fn written(conditions: &str) -> Self {
        let conditions = conditions.trim().trim_end_matches(',');
        Self(Vec::from_iter(
            (!conditions.is_empty()).then(|| conditions.into()),
        ))
    }

    fn with(mut self, label: &str, operator: &str, text: &str) -> Self {
        // JSON's string literals are a subset of PromQL's.
        let quoted = serde_json::Value::from(text);
        self.0.push(format!("{label}{operator}{quoted}"));
        self
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.join(","))
    }
}

/// A pattern that matches this text alone.
pub fn literal(text: &str) -> String {
    let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
    text.chars()
        .flat_map(|c| escape(c).into_iter().chain([c]))
        .collect()
}
