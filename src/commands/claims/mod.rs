//! The subcommands that move Services between the built-in and a named instance.

use crate::config::options::Options;
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Action {}

impl Action {
    pub async fn run(self, _options: &Options) -> Result<ExitCode> {
        match self {}
    }
}
