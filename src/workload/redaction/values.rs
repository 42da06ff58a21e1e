//! The values of Secrets, with the parts of them that a program may print alone.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

use super::view::View;
use super::{CUT, patterns};

/// A shorter value is hidden only where it is the whole text, since it would match all over.
const SHORTEST_VALUE: usize = 4;
/// The same for a part of a value, such as one line of a file, and for a value that was cut short.
const SHORTEST_PART: usize = 8;
/// Of JSON within a string of JSON.
const MAX_DEPTH: u32 = 3;
const MAX_CUTS: usize = 16;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct SecretValues(BTreeSet<String>);

impl SecretValues {
    pub fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut all = Self::default();
        for value in values {
            let value = value.as_ref();
            for bytes in [value, value.trim_ascii()] {
                all.add(&BASE64_STANDARD.encode(bytes), SHORTEST_PART);
                all.add(&BASE64_STANDARD_NO_PAD.encode(bytes), SHORTEST_PART);
            }
            let text = String::from_utf8_lossy(value);
            all.add(&text, 1);
            all.add_parts(&text, MAX_DEPTH);
        }
        all
    }

    fn add(&mut self, text: &str, shortest: usize) {
        if text.len() >= shortest {
            let (flat, unescaped) = (View::flat(text), View::unescaped(text));
            // As the unescaped view of a text has it, if that had escaped the value.
            let restored = flat.text().replace('"', "'");
            let forms = [flat.text(), unescaped.text(), &restored].map(str::trim);
            let forms = forms.into_iter();
            self.0
                .extend(forms.filter(|it| it.len() >= shortest).map(String::from));
        }
    }

    /// A Secret may hold a whole file or URL, of which a program prints one setting.
    fn add_parts(&mut self, text: &str, depth: u32) {
        if depth > 0
            && text.trim_start().starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str(text)
        {
            return self.add_fields(&json, depth - 1);
        }
        let bare = |part: &'_ str| part.trim_matches([' ', '\t', '"', '\'', ',']).to_owned();
        for line in text.lines() {
            let setting = line.split_once(['=', ':']).map(|(_, value)| bare(value));
            let words = line.split(|c: char| c.is_whitespace() || "\"'<>,;&=:@/?".contains(c));
            let words = words.filter(|word| {
                word.contains(char::is_numeric) && word.contains(char::is_alphabetic)
            });
            for part in words.chain([line]).chain(setting.as_deref()) {
                self.add(part, SHORTEST_PART);
            }
        }
        let flat = View::flat(text);
        for place in patterns::credentials_in(flat.text()) {
            self.add(&bare(&flat.text()[place]), SHORTEST_VALUE);
        }
        // As in `user:password@tcp(host)`, which is no URL.
        let login = text.rsplit_once('@').and_then(|(it, _)| it.split_once(':'));
        if let Some((_, password)) = login.filter(|(_, it)| !it.starts_with("//")) {
            self.add(password, SHORTEST_VALUE);
        }
    }

    fn add_fields(&mut self, json: &Value, depth: u32) {
        match json {
            Value::Object(members) => members.values().for_each(|it| self.add_fields(it, depth)),
            Value::Array(items) => items.iter().for_each(|it| self.add_fields(it, depth)),
            Value::String(text) => {
                self.add(text, SHORTEST_VALUE);
                self.add_parts(text, depth);
            }
            Value::Number(number) => self.add(&number.to_string(), SHORTEST_VALUE),
            Value::Bool(_) | Value::Null => {}
        }
    }

    pub(super) fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        if self.0.contains(text.trim()) {
            return std::iter::once(0..text.len()).collect();
        }
        // Nearly every value can be ruled out by its first or last bytes.
        let present = HashSet::<&[u8]>::from_iter(text.as_bytes().windows(SHORTEST_VALUE));
        let may_have = |part: &str| {
            let first = part.as_bytes().get(..SHORTEST_VALUE);
            first.is_some_and(|first| present.contains(first))
        };
        let (cuts, mut places) = (Cuts::in_text(text), Vec::new());
        for value in &self.0 {
            if may_have(value) {
                places.extend(whole(value, text));
            }
            // A URL's scheme would be found in every other URL.
            let value = value.split_once("://").map_or(&**value, |(_, rest)| rest);
            if value.len() > SHORTEST_PART {
                let head = &value[..value.ceil_char_boundary(SHORTEST_PART)];
                let tail = &value[value.floor_char_boundary(value.len() - SHORTEST_PART)..];
                if may_have(head) {
                    places.extend(cuts.beginnings(value, head));
                }
                if may_have(tail) {
                    places.extend(cuts.endings(value, tail));
                }
            }
        }
        places
    }
}

/// A short word, such as the user name `test`, is not looked for within other words.
fn whole(value: &str, text: &str) -> Vec<Range<usize>> {
    let is_word = value.len() < SHORTEST_PART && value.chars().all(char::is_alphabetic);
    let places = text
        .match_indices(value)
        .map(|(at, _)| at..at + value.len());
    let is_within_word = |place: &Range<usize>| {
        text[..place.start].ends_with(char::is_alphabetic)
            || text[place.end..].starts_with(char::is_alphabetic)
    };
    places
        .filter(|it| !is_word || !is_within_word(it))
        .collect()
}

/// Where somebody may have cut a text, perhaps in the middle of a value.
///
/// Only a value's outermost bytes are compared. Otherwise whoever chooses the text and reads the
/// quote could guess the rest, one byte at a time.
struct Cuts<'a> {
    text: &'a str,
    /// Where the text breaks off.
    ends: Vec<usize>,
    /// Where it resumes. The kubelet keeps the end of a log, and does not say so.
    starts: Vec<usize>,
}

impl<'a> Cuts<'a> {
    fn in_text(text: &'a str) -> Self {
        let marks = |mark| text.rmatch_indices(mark).take(MAX_CUTS).map(|(at, _)| at);
        Self {
            text,
            // A stored problem has lost its ellipsis to the full stop of its sentence.
            ends: marks(CUT).chain(marks("\".")).collect(),
            starts: marks(CUT).map(|at| at + CUT.len()).chain([0]).collect(),
        }
    }

    fn beginnings(&self, value: &str, head: &str) -> Vec<Range<usize>> {
        let before = |&end: &usize| {
            let from = self
                .text
                .ceil_char_boundary(end.saturating_sub(value.len()));
            let mut places = self.text[from..end]
                .match_indices(head)
                .map(|(at, _)| from + at..end);
            places.find(|place| self.is_spaced_like(place, &value.as_bytes()[..place.len()]))
        };
        self.ends.iter().filter_map(before).collect()
    }

    fn endings(&self, value: &str, tail: &str) -> Vec<Range<usize>> {
        let after = |&start: &usize| {
            let rest = &self.text[start..self.text.floor_char_boundary(start + value.len())];
            let mut places = rest
                .rmatch_indices(tail)
                .map(|(at, _)| start..start + at + tail.len());
            places.find(|it| self.is_spaced_like(it, &value.as_bytes()[value.len() - it.len()..]))
        };
        self.starts.iter().filter_map(after).collect()
    }

    /// Tells a piece of a value from a sentence that happens to share a word with it.
    fn is_spaced_like(&self, place: &Range<usize>, piece: &[u8]) -> bool {
        let mut pairs = self.text[place.clone()].bytes().zip(piece);
        pairs.all(|(shown, own)| (shown == b' ') == (*own == b' '))
    }
}
