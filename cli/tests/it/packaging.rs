//! What an installation needs: the name of a kubectl plugin, and manual pages.

use std::os::unix::process::CommandExt;

use crate::sandbox::{Run, Sandbox};

fn as_plugin(sandbox: &Sandbox, args: &str) -> Run {
    Run::of(sandbox.command(args).arg0("/opt/bin/kubectl-kyverno"), "")
}

/// Returns the subcommands that a page of help lists.
fn subcommands(help: &str) -> Vec<&str> {
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    listing
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect()
}

/// Returns every command, from the root down, with its help as a plugin gives it.
fn every_help(sandbox: &Sandbox, command: &str) -> Vec<(String, String)> {
    let help = as_plugin(sandbox, &format!("{command} --help")).stdout;
    let mut all = vec![(command.to_owned(), help.clone())];
    for name in subcommands(&help) {
        all.extend(every_help(sandbox, &format!("{command} {name}")));
    }
    all
}

#[test]
fn a_plugin_s_help_names_every_command_as_kubectl_runs_it() {
    let sandbox = Sandbox::new();
    let pages = every_help(&sandbox, "");
    assert!(
        pages
            .iter()
            .any(|(command, _)| command == " create cronjob")
    );
    for (command, help) in &pages {
        assert!(
            help.contains(&format!("Usage: kubectl kyverno{command}")),
            "{help}"
        );
        let words = help.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(!words.contains("kubectl kubectl"), "{help}");
        let rest = words.replace("kubectl kyverno", "");
        for name in subcommands(&pages[0].1) {
            assert!(!rest.contains(&format!("kyverno {name}")), "{help}");
        }
    }
    assert!(
        !sandbox
            .run("apply --help")
            .stdout
            .contains("kubectl kyverno")
    );
}

#[test]
fn a_plugin_s_hints_name_commands_as_kubectl_runs_them() {
    let sandbox = Sandbox::new();
    let policy = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: p}
spec:
  rules:
  - name: r
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {deny: {conditions: {any: [{key: \"{{ zzqqxx(request.object) }}\", operator: Equals, value: a}]}}}";
    sandbox
        .write("notes.txt", "no snapshot")
        .write("policy.yaml", policy);
    for (args, hint) in [
        ("apply --snapshot notes.txt", "`kubectl kyverno snapshot`"),
        ("jp function zzqqxx", "`kubectl kyverno jp function`"),
        ("lint policy.yaml", "`kubectl kyverno jp function`"),
        (
            "lint --ignore zzqqxx",
            "`kubectl kyverno lint --list-codes`",
        ),
        ("aply", "Usage: kubectl kyverno "),
    ] {
        let shown = as_plugin(&sandbox, args).to_string();
        assert!(shown.contains(hint), "{shown}");
        assert!(!sandbox.run(args).to_string().contains("kubectl kyverno"));
    }
}

#[test]
fn each_command_has_a_manual_page() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("man-pages man1").code, 0);
    for (command, _) in every_help(&sandbox, "") {
        let name = format!("kyverno{}", command.replace(' ', "-"));
        let page = sandbox.read(&format!("man1/{name}.1"));
        assert!(page.contains(&format!(".TH {name} 1")), "{page}");
    }
    assert!(
        sandbox
            .read("man1/kyverno-apply.1")
            .contains(r"\-\-cluster")
    );
    assert_eq!(sandbox.run("man-pages man1/kyverno.1").code, 2);
}
