//! Credentials that change: token files and exec plugins.
//!
//! kube can use both, but runs a plugin three times for each client, quotes its output in errors,
//! refuses a token file that ends in a newline, and never renews after a 401. So we hand it fixed
//! credentials, and make another client when the server stops accepting them.

use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

/// How often to look whether a plugin has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error("cannot read the token file {0}: {1}")]
    TokenFile(String, #[source] io::Error),
    #[error("cannot run the credential plugin {0}: {1}")]
    PluginStart(String, #[source] io::Error),
    #[error("the credential plugin {0} failed ({1})")]
    PluginFailed(String, ExitStatus),
    #[error("the credential plugin {0} did not end within the --request-timeout of {1:?}")]
    PluginStalled(String, Duration),
    #[error("the credential plugin {0} printed no ExecCredential with a token or a certificate")]
    PluginOutput(String),
}

/// Whether [`current`] can give something new.
pub fn can_change(user: &AuthInfo) -> bool {
    user.token_file.is_some() || user.exec.is_some()
}

/// The user with the credentials of this moment written in.
pub fn current(user: &AuthInfo, timeout: Duration) -> Result<AuthInfo, CredentialError> {
    let mut user = user.clone();
    if let Some(path) = user.token_file.take() {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(CredentialError::TokenFile(path, error)),
        }
    }
    if let Some(plugin) = user.exec.take().filter(|_| user.token.is_none()) {
        let issued = run_plugin(&plugin, timeout)?;
        user.token = issued.token.map(Into::into);
        if let (Some(certificate), Some(key)) =
            (issued.client_certificate_data, issued.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
    Ok(user)
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

fn run_plugin(plugin: &ExecConfig, timeout: Duration) -> Result<Issued, CredentialError> {
    let program = plugin.command.clone().unwrap_or_default();
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut spec = json!({ "interactive": interactive });
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(plugin.cluster);
    }
    let request =
        json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec });
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| Some((entry.get("name")?, entry.get("value")?)));
    let mut child = Command::new(&program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| CredentialError::PluginStart(program.clone(), error))?;
    // Someone at a terminal may be logging in, and can interrupt a plugin that hangs.
    let timeout = if interactive || io::stderr().is_terminal() {
        Duration::MAX
    } else {
        timeout
    };
    let Some((status, output)) = finish_within(&mut child, timeout) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(CredentialError::PluginStalled(program, timeout));
    };
    if !status.success() {
        return Err(CredentialError::PluginFailed(program, status));
    }
    // JSON is YAML, and plugins may print either.
    let issued = serde_yaml::from_str(&output)
        .ok()
        .map(|credential: ExecCredential| credential.status);
    issued
        .filter(|issued| issued.token.is_some() || issued.client_certificate_data.is_some())
        .ok_or(CredentialError::PluginOutput(program))
}

/// The child's status and standard output, unless they take longer than `timeout`.
fn finish_within(child: &mut Child, timeout: Duration) -> Option<(ExitStatus, String)> {
    let (started, stdout) = (Instant::now(), child.stdout.take()?);
    let reader = thread::spawn(move || io::read_to_string(stdout).unwrap_or_default());
    while started.elapsed() < timeout {
        match child.try_wait().ok()? {
            Some(status) if reader.is_finished() => return Some((status, reader.join().ok()?)),
            _ => thread::sleep(POLL_INTERVAL),
        }
    }
    None
}
