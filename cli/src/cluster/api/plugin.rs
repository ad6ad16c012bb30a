//! Runs a kubeconfig's exec plugin, which prints a token or a client certificate.

use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::tls::Identity;

/// How often to look whether a plugin has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// What a plugin issued: a token, a certificate or both.
pub struct Issued {
    pub token: Option<String>,
    pub identity: Option<Identity>,
}

/// Why a plugin issued nothing. What it printed is never quoted.
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    #[error("cannot run the credential plugin {program}: {source}")]
    Start {
        program: String,
        source: io::Error,
        /// The kubeconfig's `installHint`, if the program was not found.
        install_hint: Option<String>,
    },
    #[error("the credential plugin {0} failed ({1})")]
    Failed(String, ExitStatus),
    #[error("the credential plugin {0} did not end within the --request-timeout of {1:?}")]
    Stalled(String, Duration),
    #[error("the credential plugin {0} printed no ExecCredential with a token or a certificate")]
    Output(String),
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Runs the plugin on a thread of its own, since it may take its time or ask the user something.
pub async fn run(
    plugin: ExecConfig,
    cluster: &Cluster,
    timeout: Duration,
) -> Result<Issued, PluginError> {
    let program = plugin.command.clone().unwrap_or_default();
    let cluster = cluster.clone();
    tokio::task::spawn_blocking(move || run_blocking(&plugin, &cluster, timeout))
        .await
        .unwrap_or(Err(PluginError::Output(program)))
}

fn run_blocking(
    plugin: &ExecConfig,
    cluster: &Cluster,
    timeout: Duration,
) -> Result<Issued, PluginError> {
    let program = plugin.command.clone().unwrap_or_default();
    let may_ask = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let is_interactive = may_ask && io::stdin().is_terminal();
    let mut child = command(&program, plugin, cluster, is_interactive)
        .spawn()
        .map_err(|source| {
            let is_missing = source.kind() == io::ErrorKind::NotFound;
            PluginError::Start {
                program: program.clone(),
                source,
                install_hint: plugin.install_hint.clone().filter(|_| is_missing),
            }
        })?;
    // Someone at a terminal may be logging in, and can interrupt a plugin that hangs.
    let timeout = if is_interactive || io::stderr().is_terminal() {
        Duration::MAX
    } else {
        timeout
    };
    let Some((status, output)) = finish_within(&mut child, timeout) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(PluginError::Stalled(program, timeout));
    };
    if !status.success() {
        return Err(PluginError::Failed(program, status));
    }
    read_output(&output).ok_or(PluginError::Output(program))
}

fn command(program: &str, plugin: &ExecConfig, cluster: &Cluster, is_interactive: bool) -> Command {
    let mut spec = json!({ "interactive": is_interactive });
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(ExecAuthCluster::try_from(cluster).ok());
    }
    let request =
        json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });
    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    for variable in plugin.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    if !is_interactive {
        command.stdin(Stdio::null());
    }
    command.stdout(Stdio::piped());
    command
}

/// Returns the child's status and standard output, unless they take longer than `timeout`.
fn finish_within(child: &mut Child, timeout: Duration) -> Option<(ExitStatus, String)> {
    let started = Instant::now();
    let stdout = child.stdout.take()?;
    let reader = thread::spawn(move || io::read_to_string(stdout).unwrap_or_default());
    while started.elapsed() < timeout {
        match child.try_wait().ok()? {
            Some(status) if reader.is_finished() => return Some((status, reader.join().ok()?)),
            _ => thread::sleep(POLL_INTERVAL),
        }
    }
    None
}

/// Reads an ExecCredential in JSON or YAML. An empty field counts as absent, as it does in Go.
fn read_output(output: &str) -> Option<Issued> {
    let ExecCredential { status } = serde_yaml::from_str(output).ok()?;
    let present = |field: Option<String>| field.filter(|text| !text.is_empty());
    let token = present(status.token);
    let identity = present(status.client_certificate_data)
        .zip(present(status.client_key_data))
        .map(|(certificate, key)| Identity {
            certificate: certificate.into(),
            key: key.into(),
        });
    (token.is_some() || identity.is_some()).then_some(Issued { token, identity })
}
