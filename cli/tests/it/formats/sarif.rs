use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{PODS, crowd, hostile, incomplete, report, sample};
use crate::sandbox::Run;
use crate::support::{ApiServer, pod, policy};

/// One field of each result.
fn each(run: &Run, pointer: &str) -> Vec<Value> {
    let log = run.json();
    let results = log["runs"][0]["results"].as_array().unwrap();
    results
        .iter()
        .map(|result| result.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

/// The text of `file` from where each result points, to the end of the line.
fn pointed_at(run: &Run, file: &str) -> Vec<String> {
    let lines: Vec<_> = file.lines().collect();
    let text = |region: &Value| {
        let [line, column] =
            ["startLine", "startColumn"].map(|name| region[name].as_u64().unwrap() as usize - 1);
        lines[line].chars().skip(column).collect()
    };
    each(run, "/locations/0/physicalLocation/region")
        .iter()
        .map(text)
        .collect()
}

#[test]
fn problems_are_results_with_their_rules() {
    let mut log = report(&sample(), "sarif").json();
    assert_eq!(
        log["runs"][0]["tool"]["driver"]["version"].take(),
        env!("CARGO_PKG_VERSION")
    );
    log.sort_all_objects();
    assert_snapshot!(format!("{log:#}"));
}

#[test]
fn a_result_points_at_its_field_however_the_file_is_laid_out() {
    let item = PODS
        .split("---\n")
        .last()
        .unwrap()
        .trim_end()
        .replace('\n', "\n    ");
    let flow =
        "{apiVersion: v1, kind: Pod, metadata: {name: é}, spec: {containers: [{image: app}]}}";
    let aliased = "  - {apiVersion: v1, kind: Pod, metadata: &m {name: a}, spec: {containers: [{image: 'a:1'}]}}\n";
    let aliased = format!("{aliased}  - {}\n", flow.replace("{name: é}", "*m"));
    let (image, label, in_flow) = ("image: app", r#"example.com/team: """#, "image: app}]}}");
    let list = |items: String| format!("# é\n---\napiVersion: v1\nitems:\n{items}kind: List\n");
    for (file, expected) in [
        (PODS.to_owned(), vec![image, label]),
        (PODS.replace('\n', "\r\n"), vec![image, label]),
        (
            list(format!("  - {item}\n  - {flow}\n  - {item}\n")),
            vec![image, label, in_flow, image, label],
        ),
        (list(aliased), vec![in_flow]),
        (format!("- {flow}\n- {flow}\n"), vec![in_flow, in_flow]),
    ] {
        assert_eq!(
            pointed_at(&report(sample().write("pods.yaml", &file), "sarif"), &file),
            expected,
            "{file}"
        );
    }
}

#[test]
fn places_are_right_in_a_list_that_is_shared_among_threads() {
    let sandbox = crowd(1, 1000);
    let (run, file) = (report(&sandbox, "sarif"), sandbox.read("pods.yaml"));
    let labels = file
        .lines()
        .zip(1..)
        .filter(|(line, _)| line.contains("\"labels\""))
        .map(|(_, number)| json!(number));
    assert_eq!(
        each(&run, "/locations/0/physicalLocation/region/startLine"),
        labels.collect::<Vec<_>>()
    );
}

#[test]
fn a_file_has_one_uri_and_its_findings_outlast_an_edit() {
    let sandbox = sample();
    sandbox.write("a:b/é#.yaml", PODS);
    let scan = |path: &str| sandbox.run(&format!("apply policies.yaml --report sarif -r {path}"));
    let before = each(&scan("a:b"), "/partialFingerprints");
    assert_ne!(before[0], before[1]);
    assert_ne!(before, each(&scan("pods.yaml"), "/partialFingerprints"));
    sandbox.write(
        "a:b/é#.yaml",
        format!("# A comment.\n{}", PODS.replace("proxy:1", "proxy")),
    );
    for path in [
        "./a:b",
        sandbox
            .path("a:b")
            .canonicalize()
            .unwrap()
            .to_str()
            .unwrap(),
    ] {
        let run = scan(path);
        assert_eq!(each(&run, "/partialFingerprints"), before);
        assert_eq!(
            each(&run, "/locations/0/physicalLocation/artifactLocation/uri")[0],
            "a%3Ab/%C3%A9%23.yaml"
        );
    }
}

#[test]
fn an_object_of_a_cluster_has_a_logical_location() {
    let server = ApiServer::shared();
    server.create_namespace("sarif", json!({}));
    server.create(&pod("sarif", "web", json!({})));
    let sandbox = server.sandbox();
    sandbox.write("policy.json", policy("labels", &["Pod"]).to_string());
    let logical = json!({"kind": "resource", "name": "web", "fullyQualifiedName": "sarif/Pod/web"});
    let run = sandbox.run("apply policy.json --cluster -n sarif --report sarif");
    assert_eq!(
        each(&run, "/locations"),
        [json!([{"logicalLocations": [logical]}])]
    );
}

#[test]
fn a_gap_makes_the_invocation_unsuccessful() {
    let run = &incomplete("sarif").json()["runs"][0];
    assert_eq!(
        (
            &run["results"],
            &run["invocations"][0]["executionSuccessful"]
        ),
        (&json!([]), &json!(false))
    );
    let notification = &run["invocations"][0]["toolExecutionNotifications"][0];
    assert_eq!(notification["level"], "error");
    assert!(
        notification["message"]["text"]
            .as_str()
            .unwrap()
            .contains("missing.yaml"),
        "{notification}"
    );
}

#[test]
fn text_makes_no_link_or_placeholder() {
    let message = each(&report(&hostile(), "sarif"), "/message/text")[0]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        message.contains(r"\[a\](http://x.test)") && !message.contains("[a]"),
        "{message}"
    );
    assert!(
        message.contains(" {{0}} ") && !message.contains(" {0} "),
        "{message}"
    );
}
