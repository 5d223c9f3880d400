//! The command line: flags, the config file, and one module a subcommand.

mod changes;
mod diff;
mod explain;
mod output;
mod render;
mod snapshot;

use crate::{
    config::{
        self,
        options::{CONTROLLER_HEADINGS, Options},
    },
    telemetry::logs,
};
use anyhow::Result;
use clap::{Arg, Command, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

/// Also clap's code for a bad flag, and every subcommand's for any error.
const BAD_INPUT: u8 = 2;

/// Mirrors the Endpoints of Services without a selector into EndpointSlices.
/// With no subcommand, it runs the controller.
#[derive(Parser)]
#[command(version, args_override_self = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Say whether a Service is mirrored, and why its traffic may not arrive
    Explain(explain::Arguments),
    /// Show what the controller would write now; exit 0 for nothing, 1 for differences, 2 for an error
    Diff(diff::Arguments),
    /// Print the slices for the Endpoints in manifests, without a cluster
    Render(render::Arguments),
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the program with the process's arguments.
pub fn run() -> ExitCode {
    exit_on_panic();
    let fail = |error: anyhow::Error, code: u8| -> ExitCode {
        output::note(&format!("error: {error:#}"));
        ExitCode::from(code)
    };
    let Cli { action, options } = match parse() {
        Ok(cli) => cli,
        Err(error) => return fail(error, BAD_INPUT),
    };
    let runtime = match crate::run::runtime() {
        Ok(runtime) => runtime,
        Err(error) => return fail(error.into(), BAD_INPUT),
    };
    let result = runtime.block_on(dispatch(action, &options));
    // A name lookup or credential plugin that hangs must not keep the process alive.
    runtime.shutdown_background();
    result.unwrap_or_else(|error| fail(error, BAD_INPUT))
}

async fn dispatch(action: Option<Action>, options: &Options) -> Result<ExitCode> {
    match action {
        None => run_controller(options).await,
        Some(Action::Explain(arguments)) => explain::run(arguments, options).await,
        Some(Action::Diff(arguments)) => diff::run(arguments, options).await,
        Some(Action::Render(arguments)) => render::run(&arguments, options),
        Some(Action::Completions { shell }) => {
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut command(), env!("CARGO_PKG_NAME"), &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    }
}

async fn run_controller(options: &Options) -> Result<ExitCode> {
    let settings = options.settings().await?;
    logs::init(options.logging.logging_format, options.logging.v);
    Ok(crate::run::run(settings).await.map_or_else(
        |error| {
            tracing::error!(cause = format!("{error:#}"), "exiting");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn parse() -> Result<Cli> {
    let given = command().get_matches();
    let cli = Cli::from_arg_matches(&given)?;
    let Some(path) = &cli.options.config else { return Ok(cli) };
    let file = config::file::read(path, &command())?;
    let mut cli = Cli::from_arg_matches(&file.apply_as_defaults(command(), &given).get_matches())?;
    cli.options.namespace_policies = file.namespace_policies;
    Ok(cli)
}

/// Subcommands take every option, so that the controller's arguments can be pasted, but their
/// help leaves out those that mean nothing to them.
fn command() -> Command {
    let command = Cli::command().mut_args(|argument| argument.global(true));
    let is_controllers =
        |argument: &&Arg| argument.get_help_heading().is_some_and(|name| CONTROLLER_HEADINGS.contains(&name));
    let hidden: Vec<Arg> =
        command.get_arguments().filter(is_controllers).map(|argument| argument.clone().hide(true)).collect();
    command.mut_subcommands(|subcommand| subcommand.args(&hidden))
}

/// By default a panic ends only its task, which would leave a live process that does nothing.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        command().debug_assert();
    }

    #[test]
    fn every_flag_is_documented() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md")).unwrap();
        for flag in command().get_arguments().filter_map(Arg::get_long) {
            assert!(manual.contains(&format!("`--{flag}`")), "docs/flags.md lacks --{flag}");
        }
    }

    /// Runs itself again as the process that has to die.
    #[test]
    fn a_panic_in_a_task_ends_the_process() {
        if std::env::var_os("PANIC_IN_A_TASK").is_some() {
            exit_on_panic();
            let _ =
                crate::run::runtime().unwrap().block_on(async { tokio::spawn(async { panic!("in a task") }).await });
            std::process::exit(0);
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("a_panic_in_a_task_ends_the_process").env("PANIC_IN_A_TASK", "1").output().unwrap();
        assert_eq!(output.status.code(), Some(101));
    }
}
