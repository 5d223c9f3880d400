//! Gathers the result as YAML documents or a JSON List.

use super::yaml;
use crate::core::model::Manifest;
use anyhow::{Result, ensure};

/// A small input can ask for much: each slice repeats the annotations, and each group its addresses.
const MAX_OUTPUT_MIB: usize = 256;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub struct Printer {
    format: Format,
    slices: String,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self { format, slices: String::new() }
    }

    pub fn add(&mut self, slice: &Manifest<'_>) -> Result<()> {
        let (separator, text) = match self.format {
            Format::Yaml => ("---\n", yaml::document(&serde_json::to_value(slice)?)),
            Format::Json => (",", format!("\n{}", serde_json::to_string_pretty(slice)?).replace('\n', "\n    ")),
        };
        if !self.slices.is_empty() {
            self.slices += separator;
        }
        self.slices += &text;
        ensure!(self.slices.len() <= MAX_OUTPUT_MIB << 20, "the output would be larger than {MAX_OUTPUT_MIB} MiB");
        Ok(())
    }

    pub fn finish(self) -> String {
        const LIST_START: &str = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [";
        match self.format {
            Format::Yaml => self.slices,
            Format::Json if self.slices.is_empty() => format!("{LIST_START}]\n}}\n"),
            Format::Json => format!("{LIST_START}{}\n  ]\n}}\n", self.slices),
        }
    }
}
