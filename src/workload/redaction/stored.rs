//! Finds the quotes in a status or a record that was stored before quotes were cleaned.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Quote, Untrusted};

/// The words with which version 0.1 led into a quote.
static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        ": \"",
        "HTTP [0-9]{3}: ",
        "(?:answer|failed|route|HTTPProxy|traffic|yet|serviceAccountKey): ",
        "cannot [a-z ]+ (?:[A-Z][[:alpha:]]+ [^ ]+|metric): ",
    ];
    Regex::new(&forms.join("|")).ok()
});

/// Whether every quote in a Canary's status and records has been cleaned. Version 0.1 drops this
/// from a state that it writes, so it is right after a downgrade too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CleanQuotes(bool);

/// A new state has no quotes.
impl Default for CleanQuotes {
    fn default() -> Self {
        Self(true)
    }
}

impl CleanQuotes {
    /// In `status.state`.
    pub const KEY: &str = "hasCleanQuotes";

    pub fn unknown() -> Self {
        Self(false)
    }

    pub fn is_unknown(&self) -> bool {
        !self.0
    }
}

/// The end of a stored text, from where it begins to quote.
pub struct StoredQuote<'a> {
    text: &'a mut String,
    from: usize,
}

impl<'a> StoredQuote<'a> {
    pub fn all_in(stored: &'a mut Value) -> Vec<Self> {
        let mut found = Vec::new();
        Self::collect(stored, "", &mut found);
        found
    }

    fn collect(stored: &'a mut Value, key: &str, found: &mut Vec<Self>) {
        match stored {
            Value::Object(members) => {
                for (key, member) in members {
                    Self::collect(member, key, found);
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|it| Self::collect(it, key, found)),
            Value::String(text) => {
                let from = match key {
                    "lines" => Some(text.len() - text.trim_start().len()),
                    "query" => None,
                    _ => LEAD_IN.iter().find_map(|it| Some(it.find(text)?.end())),
                };
                found.extend(from.map(|from| Self { text, from }));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn said(&self) -> Untrusted {
        Untrusted::new(&self.text[self.from..])
    }

    pub fn replace(self, quote: &Quote) {
        self.text.replace_range(self.from.., quote.as_str());
    }
}
