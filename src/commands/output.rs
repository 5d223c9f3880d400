//! Results go to stdout and remarks to stderr, with colour and progress only on a terminal.

use anyhow::{Context, Result};
use serde::Serialize;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// A reader that has gone away, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

pub fn note(line: &str) {
    let _ = writeln!(stderr(), "{line}");
}

/// `1 slice`, `2 slices`, `2 addresses`.
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

#[derive(Clone, Copy)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Text for people.
pub struct Page {
    text: String,
    coloured: bool,
}

impl Page {
    pub fn new() -> Self {
        let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { text: String::new(), coloured: stdout().is_terminal() && !unwanted }
    }

    /// Control characters are escaped, as the text may come from anyone who can write an object.
    pub fn line(&mut self, depth: usize, style: Style, text: &str) {
        let (on, off) = if self.coloured { (format!("\x1b[{}m", style as u8), "\x1b[0m") } else { Default::default() };
        let escape =
            |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() };
        self.text += &format!("{}{on}{}{off}\n", "  ".repeat(depth), text.chars().map(escape).collect::<String>());
    }

    pub fn heading(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(0, Style::Bold, text);
    }

    pub fn print(self) -> Result<()> {
        print(&self.text)
    }
}

/// Counts the objects of a list on stderr. A small cluster shows nothing.
pub struct Progress {
    resource: &'static str,
    seen: usize,
    /// A terminal has one line that is rewritten. A log gets a line now and then.
    terminal: bool,
}

impl Progress {
    const TERMINAL_STEP: usize = 500;
    const LOG_STEP: usize = 5000;

    pub fn new(resource: &'static str) -> Self {
        Self { resource, seen: 0, terminal: stderr().is_terminal() }
    }

    pub fn advance(&mut self) {
        self.seen += 1;
        let (step, end) = if self.terminal { (Self::TERMINAL_STEP, '\r') } else { (Self::LOG_STEP, '\n') };
        if self.seen.is_multiple_of(step) {
            let _ = write!(stderr(), "reading {}: {}{end}", self.resource, self.seen);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal && self.seen >= Self::TERMINAL_STEP {
            let _ = write!(stderr(), "\x1b[K");
        }
    }
}
