//! Label selectors in which names stay text.

use std::fmt;

use crate::api::TargetKind;

/// Conditions on labels. Displays with its braces.
#[derive(Clone, Default)]
pub struct Labels(Vec<String>);

impl Labels {
    pub fn equal(self, label: &str, value: &str) -> Self {
        self.with(label, "=", value)
    }

    /// A name must go into the pattern through [`literal`].
    pub fn matching(self, label: &str, pattern: &str) -> Self {
        self.with(label, "=~", pattern)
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

/// Matches the pods of this workload alone: `<name>-<template hash>-<five random characters>`, or
/// without the hash for a DaemonSet.
///
/// Kubernetes writes the hash, a 32-bit number, with ten characters that spell neither `primary`
/// nor a likely suffix of another workload's name.
pub fn pod_pattern(kind: TargetKind, name: &str) -> String {
    /// What is before the random characters is cut to 58 bytes, which can take part of the hash.
    const LONGEST_UNCUT_NAME: usize = 58 - "-0123456789-".len();
    let hash = if kind == TargetKind::DaemonSet {
        ""
    } else if name.len() <= LONGEST_UNCUT_NAME {
        "[4-9bcdf]{5,10}-"
    } else {
        "[4-9bcdf]{1,10}-?"
    };
    format!("{}-{hash}[0-9a-z]{{5}}", literal(name))
}

/// A pattern that matches this text alone.
pub fn literal(text: &str) -> String {
    let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\');
    text.chars()
        .flat_map(|c| escape(c).into_iter().chain([c]))
        .collect()
}
