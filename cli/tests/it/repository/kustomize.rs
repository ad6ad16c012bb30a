//! Overlays, built by the real kustomize.

use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use super::{apply, bad_pod, failures, repository};
use crate::sandbox::Sandbox;

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: app
        image: app:1
        ports:
        - containerPort: 80
          hostPort: 80
";

const PATCH: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      hostPID: true
      containers:
      - {name: proxy, image: proxy:1}
";

const INLINE_PATCH: &str = "\
resources: [../../base]
patches:
- target: {kind: Deployment}
  patch: '- {op: add, path: /spec/template/spec/hostIPC, value: true}'
";

/// A base whose Deployment has a host port, an overlay that adds `hostPID`, and one that adds nothing.
pub fn overlays() -> Sandbox {
    repository(&[
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        ("base/web.yaml", DEPLOYMENT),
        ("overlays/dev/kustomization.yml", "bases: [../../base/]\n"),
        (
            "overlays/prod/kustomization.yaml",
            "namePrefix: prod-\nnamespace: prod\nresources: [../../base]\npatches: [{path: pid.yaml}]\n",
        ),
        ("overlays/prod/pid.yaml", PATCH),
    ])
}

#[test]
fn each_overlay_is_built_and_a_finding_points_at_the_file_that_sets_its_field() {
    let sandbox = overlays();
    sandbox
        .write("overlays/test/Kustomization", INLINE_PATCH)
        .write("base/forgotten.yaml", bad_pod("forgotten"));
    let run = apply(&sandbox, "-r . --render --report sarif");
    assert_eq!((run.code, run.stderr.as_str()), (1, ""));
    assert_snapshot!(failures(&run).join("\n"), @r"
    base/forgotten.yaml:5 baseline-host-namespaces default/Pod/forgotten
    base/web.yaml:15 baseline-host-ports default/Deployment/web
    overlays/prod/pid.yaml:8 baseline-host-namespaces prod/Deployment/prod-web
    base/web.yaml:15 baseline-host-ports prod/Deployment/prod-web
    overlays/test/Kustomization:1 baseline-host-namespaces default/Deployment/web
    base/web.yaml:15 baseline-host-ports default/Deployment/web
    ");
    let folded = apply(&sandbox, "-r . --render --by-owner --report sarif");
    assert_eq!(failures(&folded), failures(&run));
    let one = apply(
        &sandbox,
        "-r overlays/prod/kustomization.yaml --render --report sarif",
    );
    assert_eq!(failures(&one), failures(&run)[2..4]);
    for format in ["csv", "junit", "markdown"] {
        let report = apply(&sandbox, &format!("-r . --render --report {format}")).stdout;
        let report = report.replace(',', ":");
        assert!(
            report.contains("overlays/prod/pid.yaml:8") && report.contains("base/web.yaml:15"),
            "{report}"
        );
    }
}

#[test]
fn without_the_flag_one_notice_says_that_overlays_are_not_built() {
    let sandbox = overlays();
    assert_snapshot!(apply(&sandbox, "-r .").stderr, @"notice: Kustomize overlays and Helm charts are read as plain files, not as they are deployed: overlays/dev, overlays/prod; give --render to build them");
}

#[test]
fn a_failed_build_is_one_gap_and_the_others_are_still_built() {
    let sandbox = overlays();
    sandbox
        .write("broken/kustomization.yaml", "resources: [absent.yaml]\n")
        .write("circle/a/kustomization.yaml", "resources: [../b]\n")
        .write("circle/b/kustomization.yaml", "resources: [../a]\n")
        .write("unused/kustomization.yaml", "kind: Component\n");
    let run = apply(&sandbox, "-r . --render --report sarif");
    let lines: Vec<_> = run.stderr.lines().collect();
    let starts = [
        "notice: Kustomize components that no overlay includes are not checked: unused",
        "incomplete: cannot render broken: kustomize says: ",
        "incomplete: cannot render circle/a: kustomize says: ",
    ];
    assert_eq!(
        (run.code, lines.len(), failures(&run).len()),
        (2, 3, 3),
        "{run}"
    );
    for (line, start) in lines.iter().zip(starts) {
        assert!(line.starts_with(start), "{run}");
    }
}

#[test]
fn kubectl_serves_where_kustomize_is_missing() {
    let sandbox = overlays();
    let with_kustomize = apply(&sandbox, "-r . --render");
    std::fs::rename(
        sandbox.path(".bin/kustomize"),
        sandbox.path(".bin/built-in"),
    )
    .unwrap();
    assert_snapshot!(apply(&sandbox, "-r . --render").stderr, @"incomplete: cannot render Kustomize overlays: neither kustomize nor kubectl is on PATH; install one, or leave them out with --exclude");
    // A stand-in: `kubectl kustomize` is `kustomize build`.
    sandbox.write(
        ".bin/kubectl",
        "#!/bin/sh\n[ \"$1\" = kustomize ] && shift && exec built-in build \"$@\"\n",
    );
    std::fs::set_permissions(
        sandbox.path(".bin/kubectl"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    assert_eq!(apply(&sandbox, "-r . --render"), with_kustomize);
}

#[test]
fn a_baseline_keeps_each_overlay_apart_and_what_was_left_out() {
    let sandbox = overlays();
    sandbox.write("overlays/test/kustomization.yaml", INLINE_PATCH);
    let scan = |flags: &str| apply(&sandbox, &format!("-r . {flags} .known.yaml"));
    scan("--render --write-baseline");
    assert_eq!(scan("--render --baseline").code, 0);
    let recorded = sandbox.read(".known.yaml");
    scan("--render --exclude test --write-baseline");
    assert_eq!(sandbox.read(".known.yaml"), recorded);
    scan("--write-baseline");
    assert!(
        recorded
            .lines()
            .all(|line| sandbox.read(".known.yaml").contains(line))
    );

    sandbox.write(".known.yaml", recorded);
    sandbox.write("overlays/dev/kustomization.yml", INLINE_PATCH);
    std::fs::remove_dir_all(sandbox.path("overlays/prod")).unwrap();
    let run = scan("--render --baseline");
    assert!(
        run.code == 1 && run.stdout.contains("1 new, 3 known, 2 fixed"),
        "{run}"
    );
}

#[test]
fn a_failed_build_does_not_quote_a_secret() {
    let faulty = "patches: [{patch: '{kind: Secret, stringData: {password: hunter2}'}]";
    let sandbox = repository(&[("kustomization.yaml", faulty)]);
    let run = apply(&sandbox, "-r . --render");
    assert!(
        run.code == 2
            && run.stderr.contains("may quote a Secret")
            && !run.stderr.contains("hunter2"),
        "{run}"
    );
}

#[test]
fn a_base_that_is_named_beside_its_overlay_gets_a_notice() {
    for base in ["base", "base/web.yaml"] {
        let run = apply(&overlays(), &format!("-r {base} -r overlays/dev --render"));
        let notice = format!("which may change it: {base};");
        assert!(run.stderr.contains(&notice), "{run}");
    }
    assert_eq!(apply(&overlays(), "-r base --render").stderr, "");
}

#[test]
fn a_baseline_holds_however_the_folder_is_spelt() {
    let sandbox = overlays();
    let absolute = sandbox.path("").display().to_string();
    for (written, read) in [(".", absolute.as_str()), (&absolute, "./overlays/")] {
        apply(
            &sandbox,
            &format!("-r {written} --render --write-baseline .known"),
        );
        let run = apply(&sandbox, &format!("-r {read} --render --baseline .known"));
        assert!(
            run.code == 0 && run.stdout.contains("0 new, 3 known"),
            "{run}"
        );
        std::fs::remove_file(sandbox.path(".known")).unwrap();
    }
}
