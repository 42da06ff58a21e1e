//! Splits a command line as a shell would, if it uses nothing of the shell but quotes and pipes.

use super::Obstacle;

/// The words of each command.
pub fn pipeline(line: &str) -> Result<Vec<Vec<String>>, Obstacle> {
    let line = line.trim().replace("\r\n", "\n");
    let (mut commands, mut start, mut quote) = (Vec::new(), 0, None);
    let mut characters = line.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        // A shell leaves a $ alone that begins no name, as at the end of a pattern.
        let ends_a_word = characters
            .peek()
            .is_none_or(|(_, next)| " \"".contains(*next) && (quote.is_some() || *next == ' '));
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$') if ends_a_word => {}
            (_, '$' | '`') | (None, ';' | '&' | '<' | '>' | '(' | ')') => {
                return Err(Obstacle::Needs(format!(
                    "the shell's {character} (put it in single quotes if it is meant as text)"
                )));
            }
            (None, '\n') if !line[start..at].trim().is_empty() => {
                return Err(Obstacle::Needs("a script of several lines".into()));
            }
            (None, '\'' | '"') => quote = Some(character),
            (None, '|') => {
                commands.push(&line[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    commands.push(&line[start..]);
    // `shlex` takes a continued line for an empty word.
    let words = |command: &str| shlex::split(&command.replace(" \\\n", " "));
    let unclosed = || Obstacle::Invalid("a quotation mark is not closed".into());
    commands
        .into_iter()
        .map(|command| words(command).ok_or_else(unclosed))
        .collect()
}
