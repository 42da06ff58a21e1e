//! Makes other people's text safe to quote in status, Events, logs and terminals.

/// One line of at most `max_bytes`, with control characters and runs of white space as one space.
pub fn excerpt(untrusted: &str, max_bytes: usize) -> String {
    const ELLIPSIS: &str = "...";
    let mut line = untrusted
        .split(|c: char| c.is_control() || c.is_whitespace() || is_bidi(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    if line.len() > max_bytes {
        line.truncate(line.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len())));
        line.push_str(ELLIPSIS);
    }
    line
}

fn is_bidi(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same, but it keeps up to 16 columns of indentation, as a line of a stack trace has.
pub(crate) fn line(untrusted: &str, max_bytes: usize) -> String {
    let indent = untrusted.chars().map_while(|c| match c {
        ' ' => Some(1),
        '\t' => Some(4),
        _ => None,
    });
    " ".repeat(indent.sum::<usize>().min(16)) + &excerpt(untrusted, max_bytes)
}

/// Like [`excerpt`], but it keeps the end.
pub(crate) fn ending(untrusted: &str, max_bytes: usize) -> String {
    let line = excerpt(untrusted, usize::MAX);
    match line.len().checked_sub(max_bytes) {
        Some(excess @ 1..) => format!("...{}", &line[line.ceil_char_boundary(excess + 3)..]),
        _ => line,
    }
}

/// An error with each of its causes, but for those that it quotes already.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes
        .map(ToString::to_string)
        .fold(error.to_string(), |text, cause| {
            if text.contains(&cause) {
                text
            } else {
                format!("{text}: {cause}")
            }
        })
}

/// The start of a user's value, in quotation marks.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", excerpt(text, 80))
}

/// Whether it can be an object's name, and so go into a request's path or selector as it is.
pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}

/// Such as `1500m`, `2Ki` or `1e3`.
pub(crate) fn quantity(text: &str) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |suffixes: &[&str]| i32::try_from(suffixes.iter().position(|s| *s == suffix)?).ok();
    match power(&DECIMAL) {
        Some(3) => number.parse().ok(),
        // As text, so that 990m is exactly the 0.99 of a threshold.
        Some(power) => format!("{number}e{}", 3 * (power - 3)).parse().ok(),
        None => Some(number.parse::<f64>().ok()? * 1024_f64.powi(power(&BINARY)? + 1)),
    }
}

/// With a comma between thousands.
pub(crate) fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// To three significant digits.
pub(crate) fn rounded(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}

/// `share` is from 0 to 1.
pub(crate) fn percent(share: f64) -> String {
    format!("{}%", rounded(100.0 * share))
}

#[cfg(test)]
mod tests {
    use super::excerpt;

    #[test]
    fn strips_what_would_drive_a_terminal() {
        assert_eq!(excerpt(" a\r\n\x1b[2Jb\u{202e}c ", 80), "a [2Jb c");
    }

    #[test]
    fn cuts_between_characters() {
        assert_eq!(excerpt("ééééé", 8), "éé...");
        assert_eq!(super::ending("aéééé\n", 8), "...éé");
    }
}
