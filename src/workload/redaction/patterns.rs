//! Finds what looks like a credential, in text whose white space is single spaces.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const SENSITIVE: &str =
    "pass|pwd|secret|token|key|credential|auth|dsn|private|salt|cookie|signature";

struct Pattern {
    /// Its group is the credential.
    finds: Regex,
    /// Tried on the text from that group on.
    unless: Option<Regex>,
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let value = r#"("[^"]*"|'[^']*'|[^ ,;&"']+)"#;
    let name = |words| format!(r#"(?i-u:{words})[[:word:].-]*["']? ?"#);
    let (any, password) = (name(SENSITIVE), name("passw|passphrase|pwd"));
    let count = r"^[0-9]{1,3}(?:$|[ ,;]|\.$|\. )";
    // As in "3 passed: 2", "no token: unexpected status", "auth:8080" and "auth:v1.2".
    let wording = r#"^(?:[A-Z]?[a-z]+ .|v?[0-9]{1,5}(?:\.[0-9]+)*(?:$|[ ,;:./"']))"#;
    let patterns = [
        (r"://(?:[^ /:@]*:)?([^ /]+)@".into(), None),
        // A password may have a slash, but what follows a port is a path.
        (r#"://[^ /:@]*:([^ "']+)@"#.into(), Some("^[0-9]+/")),
        (
            r"(?i-u:\b(?:bearer|basic)) ([[:word:]+/=.~-]{8,})".into(),
            None,
        ),
        (
            format!(
                r#"{}[=:] ?["']?[[:alpha:]]+ ([^ ,;"']{{8,}})"#,
                name("authorization")
            ),
            None,
        ),
        (
            r"(eyJ[[:word:]-]+\.[[:word:]-]+\.[[:word:]-]*)".into(),
            None,
        ),
        (r"PRIVATE KEY----- ?([^-]+)".into(), None),
        (format!("{any}= ?{value}"), Some(count)),
        (format!("{any}: ?{value}"), Some(wording)),
        (format!("{password}[=:] ?{value}"), None),
        (
            format!(r"(?:^| )--?[[:word:].-]*(?i-u:{SENSITIVE})[[:word:].-]* ([^ -][^ ]*)"),
            None,
        ),
    ];
    let compile = |(finds, unless): (String, Option<&str>)| {
        Some(Pattern {
            finds: Regex::new(&finds).ok()?,
            unless: unless.map(Regex::new).transpose().ok()?,
        })
    };
    patterns.into_iter().filter_map(compile).collect()
});

/// Whether a variable, header or annotation with this name may well hold a credential.
pub fn is_sensitive(name: &str) -> bool {
    let name = name.to_lowercase();
    SENSITIVE.split('|').any(|word| name.contains(word))
}

/// The value of a container's variable with a name such as `DB_PASSWORD`.
pub fn written_credential(variable: &Value) -> Option<&str> {
    let value = variable["value"].as_str()?;
    // Shorter ones are settings, such as AUTH_ENABLED=true.
    (is_sensitive(variable["name"].as_str()?) && value.len() > 5).then_some(value)
}

/// A URL's password, what follows a name such as `token`, and long runs of letters and digits.
pub fn credentials_in(text: &str) -> Vec<Range<usize>> {
    let named = PATTERNS.iter().flat_map(|Pattern { finds, unless }| {
        let groups = finds.captures_iter(text).filter_map(|found| found.get(1));
        let is_harmless = move |at: usize| unless.iter().any(|it| it.is_match(&text[at..]));
        groups
            .filter(move |group| !is_harmless(group.start()))
            .map(|group| group.range())
    });
    named.chain(opaque_runs(text)).collect()
}

fn opaque_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let mut next = 0;
    text.split_inclusive(is_break).filter_map(move |piece| {
        let (start, run) = (next, piece.trim_end_matches(is_break));
        next += piece.len();
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        let is_opaque = run.len() >= 24 && (2..run.len()).contains(&digits);
        let is_digest = text[..start].ends_with("sha256:");
        (is_opaque && !is_digest).then_some(start..start + run.len())
    })
}
