//! Finds the error lines of a log, and tells which are of one kind.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::digest;

/// Further words are mostly details that differ from line to line.
const KIND_WORDS: usize = 12;
const ERROR_LEVELS: [&str; 10] = [
    "error", "err", "fatal", "panic", "dpanic", "crit", "critical", "severe", "alert", "emerg",
];
const LEVEL_KEYS: [&str; 6] = ["level", "lvl", "severity", "log.level", "levelname", "@l"];
const TEXT_KEYS: [&str; 7] = [
    "msg",
    "message",
    "event",
    "@mt",
    "error",
    "err",
    "exception",
];
/// Loggers that number their levels, such as pino, give errors this.
const LEAST_ERROR_NUMBER: u64 = 50;

/// The level that a line declares: as a field, in klog's first letter, in brackets or in capitals.
static LEVEL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|ERR|FATAL|PANIC|CRIT|CRITICAL|SEVERE|ALERT|EMERG";
    let forms = [
        r#"(?i-u:\b(?:level|lvl|severity)="?([a-z]+))"#.into(),
        "^([IWEF])[0-9]{4} ".into(),
        format!(r"(?i-u:\[({words})\])"),
        format!(r"(?-u:\b)({words})(?-u:\b)"),
    ];
    Regex::new(&forms.join("|")).ok()
});

/// What runtimes write without a level.
static CRASH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^(?i-u:error|fatal|panic)[: ]|[A-Za-z](?:Exception|Error)(?::|$)|panicked at").ok()
});

/// The key of the line's kind, if it reports an error.
pub fn kind_of(line: &str) -> Option<u32> {
    let line = line.trim();
    let text = match serde_json::from_str(line) {
        Ok(entry @ Value::Object(_)) => error_in(&entry)?,
        _ => is_error(line).then(|| line.to_owned())?,
    };
    let varies = |word: &&str| word.contains(|c: char| c.is_ascii_digit() || "/@".contains(c));
    // What stands in single quotes is usually a value.
    let unquoted = text
        .split(" '")
        .enumerate()
        .map(|(index, part)| match index {
            0 => part,
            _ => part.split_once('\'').map_or(part, |(_, rest)| rest),
        });
    let words = unquoted
        .flat_map(str::split_whitespace)
        .filter(|word| !varies(word));
    Some(digest::number_of(&words.take(KIND_WORDS).collect()))
}

fn is_error_level(level: &str) -> bool {
    matches!(level, "E" | "F") || ERROR_LEVELS.iter().any(|it| it.eq_ignore_ascii_case(level))
}

fn is_error(line: &str) -> bool {
    let declared = LEVEL
        .iter()
        .find_map(|it| it.captures(line)?.iter().skip(1).flatten().next());
    match declared {
        Some(level) => is_error_level(level.as_str()),
        None => CRASH.iter().any(|it| it.is_match(line)),
    }
}

/// The words of a structured entry, if that is an error.
fn error_in(entry: &Value) -> Option<String> {
    let level = LEVEL_KEYS.iter().find_map(|key| entry.get(key))?;
    let is_error =
        level.as_str().is_some_and(is_error_level) || level.as_u64() >= Some(LEAST_ERROR_NUMBER);
    let texts = TEXT_KEYS
        .iter()
        .filter_map(|key| entry[key].as_str().or(entry[key]["message"].as_str()));
    is_error.then(|| Vec::from_iter(texts).join(" "))
}

#[cfg(test)]
mod tests {
    use super::kind_of;

    #[test]
    fn lines_that_differ_in_numbers_and_ids_are_of_one_kind() {
        let kinds = [
            [
                "2027-01-02T10:00:01Z ERROR order 4711 has no price",
                "2027-01-02T10:07:59Z ERROR order 9f3c-12 has no price",
            ],
            [
                r#"time="10:00" level=error msg="cannot reach db" try=1"#,
                r#"time="10:01" level=error msg="cannot reach db" try=2"#,
            ],
            [
                r#"{"level":"error","msg":"no cart","user":"ann"}"#,
                r#"{"user":"bob","level":"ERROR","msg":"no cart"}"#,
            ],
            [
                r#"{"level":50,"err":{"message":"timeout after 30s"}}"#,
                r#"{"level":60,"err":{"message":"timeout after 5s"}}"#,
            ],
            [
                "E0102 10:00:01.1 1 sync.go:7] lost lease",
                "E0103 11:00:02.9 1 sync.go:9] lost lease",
            ],
            [
                "2027/01/02 [error] 7#7: open() /a/b failed",
                "2027/01/03 [error] 8#8: open() /c failed",
            ],
            ["KeyError: 'ann'", "KeyError: 'bob'"],
            [
                "java.lang.NullPointerException",
                "java.lang.NullPointerException\r",
            ],
            [
                "panic: index out of range [3]",
                "panic: index out of range [12]",
            ],
        ];
        let mut keys = Vec::from_iter(kinds.map(|[one, other]| {
            assert_eq!(kind_of(one), kind_of(other), "{one}");
            kind_of(one).expect(one)
        }));
        keys.sort_unstable();
        keys.dedup();
        assert_eq!(keys.len(), kinds.len());
    }

    #[test]
    fn a_line_that_only_mentions_errors_is_none() {
        for line in [
            "INFO sync done, errors=0",
            "INFO retrying after ERROR in step 3",
            r#"level=warn msg="TimeoutError: retrying""#,
            r#"{"level":"info","error":"none"}"#,
            r#"{"level":30,"msg":"ERROR"}"#,
            r#"10.0.0.1 - "GET /error HTTP/1.1" 200"#,
            "\tat com.shop.ErrorHandler.run(ErrorHandler.java:7)",
            "I0102 10:00:01.1 1 sync.go:7] no ERROR",
            "",
        ] {
            assert_eq!(kind_of(line), None, "{line}");
        }
    }
}
