//! The errors and notes of a run over files.

use anyhow::anyhow;
use std::collections::HashSet;

/// Keeps each message once, since a base is met again in each of its overlays.
#[derive(Default)]
pub struct Messages {
    errors: Vec<String>,
    notes: Vec<String>,
    seen_errors: HashSet<String>,
    seen_notes: HashSet<String>,
}

impl Messages {
    pub fn error(&mut self, error: String) {
        if !self.seen_errors.contains(&error) {
            self.seen_errors.insert(error.clone());
            self.errors.push(error);
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.seen_notes.contains(&note) {
            self.seen_notes.insert(note.clone());
            self.notes.push(note);
        }
    }

    pub fn add_errors(&mut self, errors: impl IntoIterator<Item = String>) {
        for error in errors {
            self.error(error);
        }
    }

    pub fn add_notes(&mut self, notes: impl IntoIterator<Item = String>) {
        for note in notes {
            self.note(note);
        }
    }

    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Makes one error of all messages. Whoever prints it puts "error: " before the first line.
    pub fn into_error(self) -> anyhow::Error {
        let mut text = self.errors.join("\nerror: ");
        for note in &self.notes {
            text += &format!("\nnote: {note}");
        }
        anyhow!(text)
    }
}
