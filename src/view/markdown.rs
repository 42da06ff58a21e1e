//! Markdown in which other people's text stays text: it makes no link, image, tag, heading or cell,
//! and mentions nobody.

/// One line of text. What it has between backticks stays code.
pub fn text(untrusted: &str) -> String {
    let pieces: Vec<_> = untrusted.split('`').collect();
    let mut line = String::new();
    if pieces.len() % 2 == 0 || untrusted.contains("``") {
        line = words(untrusted);
    } else {
        for (index, piece) in pieces.into_iter().enumerate() {
            // Spaces keep two pieces of code apart.
            let next = if index % 2 == 0 {
                words(piece)
            } else {
                code(piece)
            };
            line.extend((line.ends_with('`') && next.starts_with('`')).then_some(' '));
            line += &next;
        }
    }
    // At the start of a line, these would begin a list or a rule.
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let marks: &[char] = if digits == 0 {
        &['-', '+', '=']
    } else {
        &['.', ')']
    };
    let mut rest = line[digits..].chars();
    if rest.next().is_some_and(|c| marks.contains(&c))
        && rest.next().is_none_or(|c| !c.is_alphanumeric())
    {
        line.insert(digits, '\\');
    }
    line
}

/// Forges make links of addresses, names and numbers even if those are escaped, but not in code.
fn words(untrusted: &str) -> String {
    let word = |word: &str| {
        let lower = word.to_lowercase();
        if ["://", "www.", "@", "#"]
            .iter()
            .any(|it| lower.contains(it))
        {
            let name = word.trim_end_matches([',', '.', ';']);
            return code(name) + &word[name.len()..];
        }
        let escape = |c| r"\`*_[]<>~&$".contains(c).then_some('\\');
        let escaped = word.chars().flat_map(|c| escape(c).into_iter().chain([c]));
        escaped.collect()
    };
    untrusted.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn fence_for(untrusted: &str, shortest: usize) -> String {
    let runs = untrusted.split(|c| c != '`').map(str::len);
    "`".repeat(shortest.max(runs.max().unwrap_or(0) + 1))
}

pub fn code(untrusted: &str) -> String {
    match fence_for(untrusted, 1) {
        _ if untrusted.is_empty() => "`\"\"`".into(),
        fence if fence.len() == 1 => format!("`{untrusted}`"),
        fence => format!("{fence} {untrusted} {fence}"),
    }
}

pub fn fenced(lines: &[String]) -> String {
    let lines = lines.join("\n");
    let fence = fence_for(&lines, 3);
    format!("{fence}text\n{lines}\n{fence}")
}

/// Empty without rows. Each cell is Markdown already.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    // A table is cut into cells before code is recognized.
    let line = |cells: [String; N]| {
        let cells = cells.map(|cell| cell.replace('|', r"\|"));
        format!("| {} |", cells.join(" | "))
    };
    let rows = Vec::from_iter(rows.map(line));
    if rows.is_empty() {
        return String::new();
    }
    let (headings, rule) = (line(headings.map(String::from)), "|---".repeat(N));
    format!("{headings}\n{rule}|\n{}", rows.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        for (given, written) in [
            ("Run `serin retry`.", "Run `serin retry`."),
            ("![a](b) <img> *c*", r"!\[a\](b) \<img\> \*c\*"),
            ("ask @team in #7", "ask `@team` in `#7`"),
            ("by a@b.c, who", "by `a@b.c`, who"),
            ("see http://a/b", "see `http://a/b`"),
            ("`a`@b", "`a` `@b`"),
            ("one ` only", r"one \` only"),
            ("@a`b", "`` @a`b ``"),
            ("- item", r"\- item"),
            ("12. item", r"12\. item"),
            ("12.5% failed", "12.5% failed"),
            ("# title", "`#` title"),
        ] {
            assert_eq!(text(given), written);
        }
    }

    #[test]
    fn nothing_ends_a_cell_or_a_block_early() {
        let rows = [[code("a|b")]].into_iter();
        assert_eq!(table(["A"], rows), "| A |\n|---|\n| `a\\|b` |");
        assert_eq!(fenced(&["```".into()]), "````text\n```\n````");
    }
}
