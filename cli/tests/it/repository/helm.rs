//! Charts, rendered by the real helm.

use std::process::Command;

use insta::assert_snapshot;

use super::{apply, apply_to_input, bad_pod, failures, repository};
use crate::sandbox::{Run, Sandbox};

const TEMPLATE: &str = r#"{{- /* A comment
  of two lines: it is no YAML. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Chart.Name }}
---
apiVersion: v1
kind: Pod
metadata:
  name: "{{ .Chart.Name }}-{{ .Release.Namespace }}"
spec:
  securityContext: {{ toYaml .Values.absent }}
  {{- if .Values.debug }}
  hostPID: {{ .Values.debug }}
  {{- end }}
  containers:
    - name: app
      image: {{ .Chart.Name }}:{{ .Chart.Version }}
      securityContext:
      ports:
"#;

fn chart_file(name: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n")
}

/// The chart `shop` in `charts/web`, which is sound unless `debug` is set, with a faulty subchart.
fn chart() -> Sandbox {
    repository(&[
        ("charts/web/Chart.yaml", &chart_file("shop")),
        ("charts/web/values.yaml", "debug: false\n"),
        (
            "charts/web/files/settings.yaml",
            "{{ .Values.debug }}: {{ a }}\n",
        ),
        ("charts/web/templates/app.yaml", TEMPLATE),
        ("charts/web/charts/cache/Chart.yaml", &chart_file("cache")),
        (
            "charts/web/charts/cache/templates/pod.yaml",
            &bad_pod("cache"),
        ),
        (".values/debug.yaml", "debug: true\n"),
    ])
}

const SUBCHART: &str =
    "charts/web/charts/cache/templates/pod.yaml:5 baseline-host-namespaces default/Pod/cache";
const DEBUG: &str =
    "charts/web/templates/app.yaml:15 baseline-host-namespaces default/Pod/shop-default";

#[test]
fn a_chart_is_rendered_once_with_its_subcharts_and_values() {
    let sandbox = chart();
    sandbox.write(
        "charts/common/Chart.yaml",
        chart_file("common") + "type: library\n",
    );
    let run = apply(&sandbox, "-r . --render --report sarif");
    assert_eq!(
        (failures(&run), run.stderr.as_str()),
        (vec![SUBCHART.into()], "")
    );
    for values in [".values/debug.yaml", "charts/web/=.values/debug.yaml"] {
        let run = apply(
            &sandbox,
            &format!("-r . --render --helm-values {values} --report sarif"),
        );
        assert_eq!(failures(&run), [SUBCHART, DEBUG]);
        assert_eq!((run.code, run.stderr.as_str()), (1, ""));
    }
    let run = apply(
        &sandbox,
        "-r . --render --helm-values .values/debug.yaml --default-namespace live",
    );
    assert!(run.stdout.contains("live/Pod/shop-live"), "{run}");
    let run = apply(
        &sandbox,
        "-r . --render --helm-values charts/wbe=.values/debug.yaml",
    );
    assert!(
        run.code == 2 && run.stderr.contains("no chart is rendered"),
        "{run}"
    );
}

#[test]
fn a_chart_that_an_overlay_renders_is_not_rendered_again() {
    let sandbox = chart();
    sandbox.write(
        "kustomization.yaml",
        "helmCharts: [{name: web, releaseName: a, namespace: default, valuesFile: .values/debug.yaml}]\n",
    );
    let run = apply(&sandbox, "-r . --render --report sarif");
    assert_eq!((run.code, failures(&run).len()), (1, 2), "{run}");
}

#[test]
fn output_from_a_pipe_carries_its_templates() {
    let sandbox = chart();
    let mut helm = Command::new(sandbox.path(".bin/helm"));
    helm.args(["template", "charts/web", "--set", "debug=true"]);
    let helm = helm
        .current_dir(sandbox.path(""))
        .env_clear()
        .env("HOME", sandbox.path(""));
    let rendered = Run::of(helm, "").stdout;
    sandbox.write(".out.yaml", &rendered);
    let scan = |flags| {
        failures(&apply_to_input(
            &sandbox,
            &format!("{flags} --report sarif"),
            &rendered,
        ))
    };
    assert_eq!(scan("-r -"), [SUBCHART, DEBUG]);
    assert_eq!(scan("-r .out.yaml"), [SUBCHART, DEBUG]);

    std::fs::remove_dir_all(sandbox.path("charts")).unwrap();
    assert!(scan("-r -")[1].starts_with("shop/templates/app.yaml:1 "));
    assert!(scan("-r .out.yaml")[1].starts_with(".out.yaml:"));
}

#[test]
fn without_the_flag_a_chart_takes_two_lines() {
    let sandbox = chart();
    sandbox.write(
        "release.yaml",
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}\n",
    );
    assert_snapshot!(apply(&sandbox, "-r .").stderr, @r"
    notice: Kustomize overlays and Helm charts are read as plain files, not as they are deployed: charts/web; give --render to build them
    notice: HelmReleases are not rendered: what their charts install is not checked
    incomplete: the Helm chart charts/web has files that cannot be read without rendering it; give --render, or leave it out with --exclude
    ");
}

#[test]
fn a_failed_render_is_one_gap() {
    let sandbox = chart();
    sandbox.write(
        "charts/web/templates/more.yaml",
        r#"{{ required "name a host" .Values.host }}"#,
    );
    let run = apply(&sandbox, "-r . --render");
    assert_eq!((run.code, run.stderr.lines().count()), (2, 1), "{run}");
    assert!(
        run.stderr
            .starts_with("incomplete: cannot render charts/web: helm says: ")
            && run.stderr.contains("name a host"),
        "{run}"
    );
    std::fs::remove_file(sandbox.path(".bin/helm")).unwrap();
    assert_snapshot!(apply(&sandbox, "-r . --render").stderr, @"incomplete: cannot render Helm charts: helm is not on PATH; install it, or leave them out with --exclude");
}
