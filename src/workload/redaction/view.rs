//! A text with its spelling evened out, so that a value is found however a program printed it.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Those of URLs, of JSON at any depth, and of HTML.
static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        "(?:%[[:xdigit:]]{2})+",
        r"\\+(?:u[[:xdigit:]]{4}|[ -~])",
        "&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[[:xdigit:]]{1,6});",
        r#"[+"]"#,
    ];
    Regex::new(&forms.join("|")).ok()
});

/// Each run of white space and control characters is one space in it.
#[derive(Default)]
pub struct View {
    text: String,
    /// For each of its bytes, and then for its end, the place in the original.
    origins: Vec<u32>,
}

impl View {
    pub fn flat(original: &str) -> Self {
        Self::of(original, std::iter::empty())
    }

    pub fn unescaped(original: &str) -> Self {
        let escapes = ESCAPE.iter().flat_map(|it| it.find_iter(original));
        Self::of(original, escapes.map(|it| it.range()))
    }

    fn of(original: &str, escapes: impl Iterator<Item = Range<usize>>) -> Self {
        let (mut view, mut from, end) = (Self::default(), 0, original.len());
        for escape in escapes.chain(std::iter::once(end..end)) {
            for (at, c) in original[from..escape.start].char_indices() {
                view.push(c, from + at);
            }
            for c in unescape(&original[escape.clone()]).chars() {
                // Status has always quoted one kind of quotation mark as the other.
                view.push(if c == '"' { '\'' } else { c }, escape.start);
            }
            from = escape.end;
        }
        view.origins.push(narrow(end));
        view
    }

    fn push(&mut self, c: char, origin: usize) {
        let is_space = c.is_whitespace() || c.is_control();
        if !(is_space && self.text.ends_with(' ')) {
            self.text.push(if is_space { ' ' } else { c });
            self.origins.resize(self.text.len(), narrow(origin));
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The part of the original that `place` was made from.
    pub fn origin(&self, place: Range<usize>) -> Range<usize> {
        let (start, last) = (self.origins[place.start], place.end.saturating_sub(1));
        let mut later = self.origins[place.end..].iter();
        let end = later.find(|origin| **origin > self.origins[last]);
        start as usize..end.map_or(start, |end| *end) as usize
    }
}

/// A Secret holds at most a MiB.
fn narrow(place: usize) -> u32 {
    u32::try_from(place).unwrap_or(u32::MAX)
}

fn unescape(escape: &str) -> String {
    let numbered = |digits: &str, radix| {
        let code = u32::from_str_radix(digits.trim_end_matches(';'), radix).ok();
        code.and_then(char::from_u32).unwrap_or('?').to_string()
    };
    if escape.starts_with('%') {
        let bytes = hex::decode(escape.replace('%', "")).unwrap_or_default();
        return String::from_utf8_lossy(&bytes).into_owned();
    }
    match escape.trim_start_matches('\\') {
        "" => escape.get(..1).unwrap_or_default().into(),
        "n" | "r" | "t" | "+" => " ".into(),
        "&amp;" => "&".into(),
        "&lt;" => "<".into(),
        "&gt;" => ">".into(),
        "&quot;" | "&apos;" => "'".into(),
        plain if plain.len() == 1 => plain.into(),
        other if let Some(digits) = other.strip_prefix("&#x") => numbered(digits, 16),
        other if let Some(digits) = other.strip_prefix("&#") => numbered(digits, 10),
        other => numbered(other.trim_start_matches('u'), 16),
    }
}
