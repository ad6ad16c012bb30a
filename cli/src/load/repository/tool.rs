//! Running `helm`, `kustomize` or `kubectl`.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use crate::base::text::Text;
use crate::model::coverage::Gap;
use crate::secrets::text_may_hold_secret;

/// How many characters of a tool's complaint are shown.
const COMPLAINT_CHARACTERS: usize = 600;

/// Why a folder was not built.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("{0} is not on PATH")]
    NotInstalled(String),
    #[error("cannot run {program}: {source}")]
    Start { program: String, source: io::Error },
    #[error("{program} says: {complaint}")]
    Refused { program: String, complaint: String },
    #[error("its output cannot be read: {0}")]
    Output(io::Error),
}

impl RenderError {
    /// The gap for the folder called `name`.
    pub fn gap(&self, name: &str) -> Gap {
        Gap::new(format!("cannot render {name}: {self}"), "")
    }
}

/// A folder as an argument that no tool can take for a flag, a URL or a chart of a repository.
pub fn folder_argument(folder: &Path) -> PathBuf {
    Path::new(".").join(folder)
}

/// Runs a tool to its end, and returns its output for the folder called `name`.
pub fn run(command: &mut Command, name: &str) -> Result<Arc<Text>, RenderError> {
    let program = command.get_program().to_string_lossy().into_owned();
    // What is rendered must not depend on the user's current cluster, nor wait for a password.
    command
        .env("KUBECONFIG", "/dev/null")
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::null());
    let output = match command.output() {
        Ok(output) => output,
        Err(source) if source.kind() == io::ErrorKind::NotFound => {
            return Err(RenderError::NotInstalled(program));
        }
        Err(source) => return Err(RenderError::Start { program, source }),
    };
    if !output.status.success() {
        let complaint = complaint(&output);
        return Err(RenderError::Refused { program, complaint });
    }
    let size = output.stdout.len() as u64;
    let text = Text::read(
        &format!("{name} (rendered)"),
        output.stdout.as_slice(),
        Some(size),
    );
    text.map(Arc::new).map_err(RenderError::Output)
}

/// A failed tool's error on one line, without the warnings before it and the hint after it.
fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    let mut lines: Vec<&str> = said.lines().map(str::trim).collect();
    let is_error = |line: &&str| line.starts_with("Error: ") || line.starts_with("error: ");
    if let Some(first) = lines.iter().position(is_error) {
        lines.drain(..first);
        lines[0] = &lines[0]["Error: ".len()..];
    }
    lines.retain(|line| !line.is_empty() && !line.starts_with("Use --debug"));
    if lines.is_empty() {
        return output.status.to_string();
    }
    let complaint = lines.join(" ");
    // Kustomize quotes the whole of a patch that it cannot apply.
    if text_may_hold_secret(&complaint) {
        let start = complaint.split(':').next().unwrap_or_default();
        return format!("{start}; the rest may quote a Secret, so run the tool yourself to see it");
    }
    complaint.chars().take(COMPLAINT_CHARACTERS).collect()
}
