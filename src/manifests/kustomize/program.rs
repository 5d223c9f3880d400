//! Runs the user's `kustomize`, or the one that is built into `kubectl`.

use crate::manifests::reader::{Input, files::InputFile};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::{self, ErrorKind},
    path::Path,
    process::{Command, Output},
};

const PROGRAMS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];
const MAX_OUTPUT_MIB: usize = 256;

pub struct Kustomize {
    program: &'static str,
    subcommand: &'static str,
    /// The user's own flags, such as `--enable-helm`.
    flags: Vec<String>,
}

impl Kustomize {
    pub fn find(flags: &[String]) -> Result<Self> {
        for (program, subcommand) in PROGRAMS {
            match Command::new(program).args([subcommand, "--help"]).output() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error).context(format!("cannot run {program}")),
                Ok(_) => {
                    let flags = flags.into();
                    return Ok(Self {
                        program,
                        subcommand,
                        flags,
                    });
                }
            }
        }
        bail!("-k needs kustomize or kubectl on PATH")
    }

    /// Builds a directory, which messages call `name`. The path must be absolute, so that it is no URL and no flag.
    pub fn build(&self, directory: &Path, name: &str) -> Result<Input> {
        let title = format!("{} {} {name}", self.program, self.subcommand);
        let output = self.run(directory).with_context(|| format!("cannot run {title}"))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            // Its warnings about deprecated fields are comments.
            let lines: Vec<&str> = stderr.lines().filter(|line| !line.starts_with('#')).collect();
            bail!("{title} failed: {}", lines.join(" ").trim());
        }
        let fits = output.stdout.len() <= MAX_OUTPUT_MIB << 20;
        ensure!(fits, "{title} gives more than {MAX_OUTPUT_MIB} MiB");
        Input::parse(vec![InputFile::decode(format!("({title})"), &output.stdout)])
    }

    fn run(&self, directory: &Path) -> io::Result<Output> {
        let mut command = Command::new(self.program);
        command.arg(self.subcommand).args(&self.flags).arg(directory).output()
    }
}
