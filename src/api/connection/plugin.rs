//! Runs a credential plugin.
//!
//! No message quotes its output or its arguments, which hold secrets.

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use std::{
    io::{IsTerminal, stdin},
    process::{Command, Stdio},
};

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Time>,
}

pub fn run(plugin: &ExecConfig) -> Result<Issued> {
    let program = plugin
        .command
        .as_deref()
        .context("the credential plugin has no command")?;
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && stdin().is_terminal();
    let mut request =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = serde_json::to_value(cluster)?;
    }
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        // That is where a plugin says why it failed, whether or not it may ask for input.
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| match &plugin.install_hint {
            Some(hint) => anyhow!("cannot run the credential plugin {program:?}: {error}. {hint}"),
            None => anyhow!("cannot run the credential plugin {program:?}: {error}"),
        })?;
    ensure!(
        output.status.success(),
        "the credential plugin failed ({})",
        output.status
    );
    let credential: ExecCredential = serde_saphyr::from_slice(&output.stdout)
        .map_err(|_| anyhow!("the credential plugin did not print an ExecCredential"))?;
    Ok(credential.status)
}
