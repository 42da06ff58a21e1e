//! Standard output, and what it can show.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::{Args, ValueEnum};
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};

use super::Exit;
use crate::view::Style;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print data instead of text
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Output {
    pub fn is_text(self) -> bool {
        self.format.is_none()
    }

    pub fn render(
        self,
        data: &impl Serialize,
        text: impl FnOnce(Style) -> String,
    ) -> anyhow::Result<String> {
        Ok(match self.format {
            None => text(style()),
            Some(Format::Json) => serde_json::to_string_pretty(data)? + "\n",
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(data)?),
        })
    }

    pub fn show(
        self,
        data: &impl Serialize,
        text: impl FnOnce(Style) -> String,
    ) -> anyhow::Result<Exit> {
        print(&self.render(data, text)?)
    }
}

/// Whether standard output takes escape sequences.
pub fn is_screen() -> bool {
    io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn style() -> Style {
    let width = terminal_size_of(io::stdout()).map(|(Width(width), _)| usize::from(width));
    Style {
        colour: is_screen() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        width: width.map_or(Style::PLAIN.width, |width| width.clamp(40, 120)),
    }
}

/// Whether anybody still reads. A reader that has seen enough, as `head` does, is no error.
pub fn write(text: &str) -> io::Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

pub fn print(text: &str) -> anyhow::Result<Exit> {
    write(text)?;
    Ok(Exit::Success)
}

/// Writes to standard error. Unlike `eprint!`, it survives a closed pipe.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Draws over the last screen. It changes no mode of the terminal, so Ctrl-C has nothing to restore.
pub fn redraw(screen: &str, is_first: bool) -> io::Result<bool> {
    const CLEAR: &str = "\x1b[2J";
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[2K";
    const CLEAR_BELOW: &str = "\x1b[J";
    let height = terminal_size_of(io::stdout()).map(|(_, Height(height))| usize::from(height));
    let lines = fit(screen, height.unwrap_or(24).saturating_sub(1));
    let lines = lines.iter().map(|line| format!("{CLEAR_LINE}{line}\n"));
    let clear = if is_first { CLEAR } else { "" };
    let lines: String = lines.collect();
    write(&format!("{clear}{HOME}{lines}{CLEAR_BELOW}"))
}

/// Drops blank lines and then the middle, since the end says what to type.
fn fit(screen: &str, height: usize) -> Vec<&str> {
    let mut lines: Vec<_> = screen.lines().collect();
    if lines.len() > height {
        lines.retain(|line| !line.is_empty());
    }
    if lines.len() > height {
        let tail = height / 3;
        let cut = (height - tail).saturating_sub(1)..lines.len() - tail;
        lines.splice(cut, ["..."]);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn a_tall_screen_keeps_its_start_and_its_end() {
        let screen = "1\n\n2\n3\n4\n5\n6\n7\n\n8\n";
        assert_eq!(fit(screen, 10).len(), 10);
        assert_eq!(fit(screen, 8).concat(), "12345678");
        assert_eq!(fit(screen, 6).concat(), "123...78");
        assert_eq!(fit(screen, 0), ["..."]);
    }
}
