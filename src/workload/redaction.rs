//! Hides credentials in text that is about to be kept: the values of the pods' Secrets, and whatever
//! looks like a credential that was written into the pod template itself.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::{Captures, Regex};

use crate::text::excerpt;

pub const HIDDEN: &str = "[hidden]";
/// A shorter value is hidden only where it is the whole text, since it would match all over.
const SHORTEST_VALUE: usize = 4;
/// The same for a part of a value, such as one line of a file, and for a value that was cut short.
const SHORTEST_PART: usize = 8;
const SENSITIVE: &str =
    "pass|pwd|secret|token|key|credential|auth|dsn|private|salt|cookie|signature";

/// In each, the last group is what to hide.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"("[^"]*"|'[^']*'|[^\s,;&"']+)"#;
    let patterns = [
        r"://(?:[^\s/:@]*:)?([^\s/]+)@".into(),
        r"(?i)\b(?:bearer|basic) +([\w+/=.~-]{8,})".into(),
        format!(r#"(?i)(?:{SENSITIVE})[\w.-]*["']? ?[=:] ?{value}"#),
        format!(r"(?i)(?:^| )--?[\w.-]*(?:{SENSITIVE})[\w.-]* +([^\s-]\S*)"),
    ];
    patterns.iter().flat_map(|it| Regex::new(it)).collect()
});

/// Whether a variable, header or annotation with this name may well hold a credential.
pub fn is_sensitive(name: &str) -> bool {
    let name = name.to_lowercase();
    SENSITIVE.split('|').any(|word| name.contains(word))
}

/// Hides a URL's password, what follows a name such as `token`, and long runs of letters and digits.
pub fn without_credentials(text: &str) -> String {
    let hide = |found: &Captures| match found.get(0).zip(found.get(1)) {
        Some((whole, secret)) => {
            let (before, after) = (whole.start()..secret.start(), secret.end()..whole.end());
            let (text, start) = (whole.as_str(), whole.start());
            let part =
                |range: std::ops::Range<usize>| &text[range.start - start..range.end - start];
            format!("{}{HIDDEN}{}", part(before), part(after))
        }
        None => HIDDEN.into(),
    };
    let text = (PATTERNS.iter()).fold(text.to_owned(), |text, pattern| {
        pattern.replace_all(&text, hide).into_owned()
    });
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let pieces = text.split_inclusive(is_break).flat_map(|piece| {
        let run = piece.trim_end_matches(is_break);
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        let is_opaque = run.len() >= 24 && (2..run.len()).contains(&digits);
        [if is_opaque { HIDDEN } else { run }, &piece[run.len()..]]
    });
    pieces.collect()
}

/// Values that must not be kept. It has no `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct SecretValues {
    /// The longest first, so that a part does not break up its whole.
    texts: Vec<String>,
}

impl SecretValues {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut texts = Vec::new();
        for value in values {
            let text = String::from_utf8_lossy(value);
            // A Secret may hold a whole file or URL, of which a program prints one setting.
            let settings = text.lines().filter_map(|line| line.split_once(['=', ':']));
            let settings = settings.map(|(_, it)| it.trim_matches([' ', '"', '\'', ',']));
            let password = url::Url::parse(text.trim()).ok();
            let password = password.and_then(|url| url.password().map(String::from));
            let encoded = BASE64_STANDARD.encode(value);
            let parts = text.lines().chain(settings).chain([encoded.as_str()]);
            let parts = parts.filter(|part| part.trim().len() >= SHORTEST_PART);
            for form in parts.chain([&*text]).chain(password.as_deref()) {
                // As status quotes it.
                let line = excerpt(form, usize::MAX);
                texts.extend([line.replace('"', "'"), line]);
            }
        }
        texts.retain(|text| !text.is_empty());
        texts.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        texts.dedup();
        Self { texts }
    }

    pub fn hide_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.texts {
            if secret.len() >= SHORTEST_VALUE || *secret == text {
                text = text.replace(secret, HIDDEN);
            }
        }
        (self.texts.iter()).fold(text, |text, secret| without_cut_off(text, secret))
    }
}

/// A long quotation is cut, perhaps in the middle of a value.
fn without_cut_off(mut text: String, secret: &str) -> String {
    let head = &secret[..secret.ceil_char_boundary(SHORTEST_PART)];
    let starts = text.rmatch_indices(head).map(|(start, _)| start);
    for start in Vec::from_iter(starts.filter(|_| head.len() < secret.len())) {
        let pairs = text[start..].chars().zip(secret.chars());
        let same = pairs.take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8());
        let end = start + same.sum::<usize>();
        let rest = &text[end..];
        if rest.is_empty() || rest.starts_with("...") || rest.starts_with('"') {
            text.replace_range(start..end, HIDDEN);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_what_looks_like_a_credential_and_nothing_else() {
        for (given, kept) in [
            ("postgres://shop:p@ss@db/x", "postgres://shop:[hidden]@db/x"),
            ("https://t0ken@host", "https://[hidden]@host"),
            ("--password abc --port 80", "--password [hidden] --port 80"),
            ("--auth --port 80", "--auth --port 80"),
            ("a=1&api_key=abc&b=2", "a=1&api_key=[hidden]&b=2"),
            (r#"{"token": "a b"}"#, r#"{"token": [hidden]}"#),
            ("Bearer abc.def.ghi", "Bearer [hidden]"),
            ("sk_4eC39HqLyjWDarjtT1zdp7dc é", "sk_[hidden] é"),
            ("http://db:5432/shop?pool=10", "http://db:5432/shop?pool=10"),
        ] {
            assert_eq!(without_credentials(given), kept);
        }
    }

    #[test]
    fn hides_a_secrets_value_in_each_form_that_a_program_prints() {
        let values = [
            "hunter2\n",
            "42",
            "host: db\nlogin: \"correct horse\"\n",
            "redis://:wörd@cache",
            "a-long-value-that-gets-cut",
        ];
        let secrets = SecretValues::of(values.map(str::as_bytes));
        for (given, kept) in [
            ("wrong hunter2!", "wrong [hidden]!"),
            ("aHVudGVyMgo=", "[hidden]"),
            ("42", "[hidden]"),
            ("line 42", "line 42"),
            ("as correct horse, on db", "as [hidden], on db"),
            ("at redis://:wörd@cache", "at [hidden]"),
            ("said \"a-long-value-th\".", "said \"[hidden]\"."),
            ("a-long-val...", "[hidden]..."),
            ("a-long-way off", "a-long-way off"),
        ] {
            assert_eq!(secrets.hide_in(given), kept);
        }
    }
}
