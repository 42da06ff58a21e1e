//! A value of a stored enum that only a newer version knows.
//!
//! Every enum in a status or a record ends with `#[serde(untagged)] Other(Word)`, and is a plain
//! string in the CRD. So such a value is read, shown and stored again as it came.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Twice the longest value so far.
const MAX_BYTES: usize = 47;

/// The name of an unknown value. It is held inline, so that the enums stay `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word([u8; MAX_BYTES]);

impl Word {
    /// Words are printed without escaping, so a text that is none is cut and loses its punctuation.
    fn new(text: &str) -> Self {
        let mut padded = [0; MAX_BYTES];
        for (slot, byte) in padded.iter_mut().zip(text.bytes()) {
            let is_plain = byte.is_ascii_alphanumeric() || byte == b'_';
            *slot = if is_plain { byte } else { b'-' };
        }
        Self(padded)
    }

    /// The name as it was read.
    pub fn as_str(&self) -> &str {
        let padded = str::from_utf8(&self.0).unwrap_or_default();
        padded.trim_end_matches('\0')
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl Serialize for Word {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::new(&text))
    }
}
