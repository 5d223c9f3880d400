//! Reads the command line, and the config file that it names.

use super::{
    file, ignored,
    options::{CONTROLLER_HEADINGS, Options},
};
use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use std::{
    ffi::OsString,
    io::{Write, stderr},
};

/// A failed export leaves such a file, and would otherwise drop an address policy unseen.
pub(super) const EMPTY_CONFIG: &str = "the config file sets no option, so only flags and defaults apply";

/// `program` has the subcommands. They take every option, so that the controller's arguments can
/// be pasted, but their help leaves out those that mean nothing to them.
pub fn with_options(program: Command) -> Command {
    let command = Options::augment_args(program)
        .args_override_self(true)
        .mut_args(|argument| argument.global(true));
    let is_controllers = |argument: &&Arg| {
        argument
            .get_help_heading()
            .is_some_and(|name| CONTROLLER_HEADINGS.contains(&name))
    };
    let hidden: Vec<Arg> = command
        .get_arguments()
        .filter(is_controllers)
        .map(|argument| argument.clone().hide(true))
        .collect();
    command.mut_subcommands(|subcommand| {
        if subcommand.get_name() == "run" {
            subcommand
        } else {
            subcommand.args(&hidden)
        }
    })
}

/// `command` comes from [`with_options`]. The matches say which subcommand was given.
pub fn parse(command: Command) -> Result<(Options, ArgMatches)> {
    let ignored = ignored::flags_in(&std::env::args_os().collect::<Vec<OsString>>());
    let given = command.clone().args(&ignored).get_matches();
    let mut options = Options::from_arg_matches(&given)?;
    if let Some(path) = options.config.clone() {
        let file = file::read(&path, &command)?;
        options = Options::from_arg_matches(&file.apply_as_defaults(command, &given).args(&ignored).get_matches())?;
        options.config_is_empty = file.is_empty();
        options.rules.namespace_policies = file.namespace_policies;
        // The controller puts it into its log.
        if options.config_is_empty && given.subcommand_name().is_some_and(|name| name != "run") {
            let _ = writeln!(stderr(), "warning: {}: {EMPTY_CONFIG}", path.display());
        }
    }
    let rule_flags = super::rules::RuleOptions::augment_args(Command::new("rules"));
    let is_given = |flag: &Arg| given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    options.given_rules = rule_flags
        .get_arguments()
        .filter(|flag| is_given(flag))
        .filter_map(Arg::get_long)
        .map(Into::into)
        .collect();
    options.ignored_flags = ignored
        .iter()
        .filter(|flag| is_given(flag))
        .map(|flag| format!("--{}", flag.get_id()))
        .collect();
    Ok((options, given))
}
