//! `--exclude` and `.kyvernoignore`.

use super::{bad_pod, failures};
use crate::files::saved_forms;
use crate::sandbox::Sandbox;

const FILES: [&str; 6] = [
    "apps/keep.test.yaml",
    "apps/top.yaml",
    "apps/vendor/a.yaml",
    "apps/web.test.yaml",
    "top.yaml",
    "vendor/b.yaml",
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in FILES {
        sandbox.write(file, bad_pod("a"));
    }
    sandbox
}

/// The files that a scan reads.
fn scanned(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let run = sandbox.run(&format!("apply builtin:baseline {flags} --report sarif"));
    assert_eq!(run.code, 1, "{run}");
    let failures = failures(&run).into_iter();
    failures
        .map(|it| it.split(':').next().unwrap().into())
        .collect()
}

#[test]
fn an_ignore_file_follows_the_rules_of_git() {
    let sandbox = sandbox();
    sandbox.write("apps/.kyvernoignore", "!keep.test.yaml\n");
    let patterns = "vendor/\n# a comment\n\n/top.yaml  \n*.test.yaml\n";
    // The last form is one of YAML's.
    for form in saved_forms(patterns).into_iter().rev().skip(1) {
        sandbox.write(".kyvernoignore", form);
        assert_eq!(scanned(&sandbox, "-r ."), FILES[..2]);
    }
    assert_eq!(scanned(&sandbox, "-r apps"), FILES[..2]);
    assert_eq!(scanned(&sandbox, "-r top.yaml,vendor"), FILES[4..]);
    let run = sandbox.run("apply builtin:baseline -r .");
    assert_eq!(
        run.stderr,
        "notice: --exclude or .kyvernoignore leaves out 4 file(s) or folder(s)\n"
    );
}

#[test]
fn the_flag_takes_the_same_patterns_and_outranks_the_file() {
    let sandbox = sandbox();
    assert_eq!(
        scanned(&sandbox, "-r . --exclude apps --exclude vendor/**"),
        ["top.yaml"]
    );
    for vendor in ["./apps/vendor", "vendor/*.yaml", "**/vendor/**"] {
        let flags = format!("-r apps --exclude *.test.yaml --exclude {vendor}");
        assert_eq!(scanned(&sandbox, &flags), ["apps/top.yaml"]);
    }
    sandbox.write(".kyvernoignore", "*.yaml\n");
    assert_eq!(
        scanned(&sandbox, "-r . --exclude !b.yaml"),
        ["vendor/b.yaml"]
    );
    assert_eq!(sandbox.run("apply builtin:baseline -r .").code, 2);
}

#[test]
fn policies_are_never_left_out() {
    let sandbox = crate::files::sandbox();
    sandbox
        .write("policies/team.yaml", crate::files::POLICY)
        .write(".kyvernoignore", "policies/\nteam.yaml\n");
    assert_eq!(sandbox.run("apply policies -r .").code, 1);
}

#[test]
fn a_faulty_pattern_is_a_gap_with_its_line() {
    let sandbox = sandbox();
    sandbox.write(".kyvernoignore", "vendor\n[z-a].yaml\n");
    let run = sandbox.run("apply builtin:baseline -r .");
    assert!(
        run.code == 2 && run.stderr.contains("incomplete: .kyvernoignore:2:1: "),
        "{run}"
    );
}
