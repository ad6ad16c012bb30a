//! Whole repositories: what is left out, what is rendered, and input with nothing in it.

mod emptiness;
mod exclusions;
mod helm;
mod kustomize;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::sandbox::{Run, Sandbox};

/// The paths of the real helm and kustomize.
static RENDERERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/lib/locate-renderers");
    let found = Command::new(script)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(found.status.success(), "the cause is on standard error");
    let paths = String::from_utf8(found.stdout).unwrap();
    paths.lines().map(PathBuf::from).collect()
});

/// A sandbox with these files, and with helm and kustomize in `.bin`.
fn repository(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, content) in files {
        sandbox.write(name, content);
    }
    std::fs::create_dir(sandbox.path(".bin")).unwrap();
    for tool in RENDERERS.iter() {
        symlink(tool, sandbox.path(".bin").join(tool.file_name().unwrap())).unwrap();
    }
    sandbox
}

/// Runs the built-in baseline, with nothing but the sandbox's `.bin` on `PATH`.
fn apply(sandbox: &Sandbox, flags: &str) -> Run {
    apply_to_input(sandbox, flags, "")
}

fn apply_to_input(sandbox: &Sandbox, flags: &str, input: &str) -> Run {
    let mut command = sandbox.command(&format!("apply builtin:baseline {flags}"));
    Run::of(command.env("PATH", sandbox.path(".bin")), input)
}

/// Each failure of a run with `--report sarif`, as `file:line policy object`.
fn failures(run: &Run) -> Vec<String> {
    let report = run.json();
    let results = report["runs"][0]["results"].as_array().unwrap();
    let described = results.iter().map(|result| {
        let location = &result["locations"][0];
        let file = &location["physicalLocation"]["artifactLocation"]["uri"];
        let line = &location["physicalLocation"]["region"]["startLine"];
        let policy = result["ruleId"]
            .as_str()
            .unwrap()
            .split('/')
            .next()
            .unwrap();
        let object = &location["logicalLocations"][0]["fullyQualifiedName"];
        format!("{file}:{line} {policy} {object}").replace('"', "")
    });
    described.collect()
}

/// A Pod that breaks `baseline-host-namespaces` on its fifth line.
fn bad_pod(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  hostPID: true\n  containers: [{{name: app, image: app}}]\n"
    )
}
