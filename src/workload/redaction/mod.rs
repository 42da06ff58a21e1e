//! Cleans other people's text before Serin quotes it.
//!
//! Text enters as [`Untrusted`], which cannot be read or printed. The only way to its words is a
//! [`Search`], which gives a [`Quote`] without the values of Secrets, and without whatever looks like
//! a credential.

mod patterns;
pub mod stored;
#[cfg(test)]
mod tests;
mod values;
mod view;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use self::patterns::{is_sensitive, written_credential};
pub use self::values::SecretValues;
use self::view::View;
use crate::digest;

pub const HIDDEN: &str = "[hidden]";
const WITHHELD: &str = "[not quoted, because the Secrets of the namespace could not be read]";
/// Far more than is ever shown, so that a text is cleaned before it is cut to length.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_LOG_BYTES: usize = 32 << 10;
const CUT: &str = "...";

/// What a pod, a server or a policy has said.
#[derive(Clone, PartialEq)]
pub struct Untrusted(Arc<str>);

impl Untrusted {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        if text.len() > MAX_TEXT_BYTES {
            Self(
                [&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], CUT]
                    .concat()
                    .into(),
            )
        } else {
            Self(text.into())
        }
    }

    /// Keeps the end, where [`Self::new`] keeps the start.
    pub fn log(text: &str) -> Self {
        let Some(excess @ 1..) = text.len().checked_sub(MAX_LOG_BYTES) else {
            return Self(text.into());
        };
        // Half a word could be the end of a credential whose name is cut off.
        let end = &text[text.ceil_char_boundary(excess)..];
        let (_, words) = end.split_once(char::is_whitespace).unwrap_or_default();
        Self([CUT, words].concat().into())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn digest(&self) -> String {
        digest::of_bytes(self.0.as_bytes())
    }

    /// Hides credentials that only the text's source knows. The Secrets are still to be searched for.
    pub fn without(&self, values: &SecretValues) -> Self {
        let mut search = Search::of(self);
        search.look_for(values);
        Self(search.hidden().into())
    }

    /// For a caller that has all the Secrets at hand, or no cluster.
    pub fn cleaned(&self, secrets: &SecretValues) -> Quote {
        let mut search = Search::of(self);
        search.look_for(secrets);
        search.finish()
    }
}

impl fmt::Debug for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Untrusted({} bytes)", self.size())
    }
}

/// Text that may be cut to length, and then stored or sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Quote(Option<Arc<str>>);

impl Quote {
    /// Stands for a text that could not be searched.
    pub fn withheld() -> Self {
        Self(None)
    }

    pub fn is_withheld(&self) -> bool {
        self.0.is_none()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(WITHHELD)
    }
}

/// The cleaning of one text. Secrets may come a few at a time, so that none has to be kept.
pub struct Search {
    text: Arc<str>,
    views: [View; 2],
    found: Vec<Range<usize>>,
}

impl Search {
    pub fn of(Untrusted(text): &Untrusted) -> Self {
        // A value may be part of the mark itself, which must not grow with each cleaning.
        let marks = text.match_indices(HIDDEN);
        Self {
            found: marks.map(|(at, _)| at..at + HIDDEN.len()).collect(),
            views: [View::flat(text), View::unescaped(text)],
            text: Arc::clone(text),
        }
    }

    pub fn look_for(&mut self, secrets: &SecretValues) {
        self.mark(|text| secrets.places_in(text));
    }

    pub fn finish(mut self) -> Quote {
        self.mark(patterns::credentials_in);
        Quote(Some(self.hidden().into()))
    }

    fn mark(&mut self, find: impl Fn(&str) -> Vec<Range<usize>>) {
        for view in &self.views {
            let places = find(view.text()).into_iter();
            self.found.extend(places.map(|place| view.origin(place)));
        }
        // Places that overlap are one, so that no value breaks up another.
        self.found.sort_by_key(|place| place.start);
        self.found.dedup_by(|later, earlier| {
            let is_joined = later.start <= earlier.end;
            if is_joined {
                earlier.end = earlier.end.max(later.end);
            }
            is_joined
        });
    }

    fn hidden(&self) -> String {
        let (mut kept, mut from) = (String::new(), 0);
        for place in &self.found {
            kept.extend([&self.text[from..place.start], HIDDEN]);
            from = place.end;
        }
        kept + &self.text[from..]
    }
}
