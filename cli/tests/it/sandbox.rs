//! Runs the binary in a temporary folder, away from the user's kubeconfig and settings.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{env, fmt, fs, thread};

pub struct Sandbox(tempfile::TempDir);

/// What the user saw. It displays as one text, for snapshots.
#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command for `args`, which are split at white space. Add other arguments to the result.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kyverno"));
        command
            .args(args.split_whitespace())
            .current_dir(self.0.path())
            .env_clear();
        command
            .env("HOME", self.0.path())
            .env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        Run::of(&mut self.command(args), "")
    }

    pub fn pipe(&self, args: &str, stdin: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(args), stdin)
    }
}

impl Run {
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, bytes) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
        // The program may exit without reading its input.
        thread::spawn(move || input.write_all(&bytes).ok());
        child.wait_with_output().unwrap().into()
    }

    /// Standard output, which must be exactly one JSON document.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Run {
            code: output
                .status
                .code()
                .unwrap_or_else(|| panic!("ended by a signal: {output:?}")),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "exit {}", self.code)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                write!(formatter, "--- {name}\n{text}")?;
            }
        }
        Ok(())
    }
}
