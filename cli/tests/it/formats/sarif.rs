use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{PODS, POLICIES, crowd, hostile, incomplete, report, sample};
use crate::sandbox::Run;
use crate::support::{ApiServer, pod, policy, wire};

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
    let ours = "/partialFingerprints/kyvernoFinding~1v1";
    let before = each(&scan("a:b"), ours);
    assert_ne!(before[0], before[1]);
    assert_ne!(before, each(&scan("pods.yaml"), ours));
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
        assert_eq!(each(&run, ours), before);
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

const LINE_HASH: &str = "/partialFingerprints/primaryLocationLineHash";

#[test]
fn a_line_hash_follows_its_line_and_tells_objects_apart() {
    let sandbox = sample();
    let before = each(&report(&sandbox, "sarif"), LINE_HASH);
    assert!(before.iter().all(Value::is_string));
    sandbox.write(
        "pods.yaml",
        format!("# A comment.\n{PODS}").replace('\n', "\r\n"),
    );
    assert_eq!(each(&report(&sandbox, "sarif"), LINE_HASH), before);

    let sandbox = crowd(1, 50);
    let indented = sandbox.read("pods.yaml");
    for file in [indented.clone(), indented.replace('\n', "")] {
        let mut hashes = each(
            &report(sandbox.write("pods.yaml", file), "sarif"),
            LINE_HASH,
        );
        hashes.sort_by_key(Value::to_string);
        hashes.dedup();
        assert_eq!(hashes.len(), 50);
    }
}

#[test]
fn standard_input_and_urls_are_no_locations() {
    let listener = wire::Listener::start(|_, stream| wire::Response::new(200, PODS).send(stream));
    for source in ["-".to_owned(), format!("{}/pods.yaml", listener.url())] {
        let run = sample().pipe(
            &format!("apply policies.yaml --report sarif -r {source}"),
            PODS,
        );
        assert_eq!(
            each(&run, "/locations/0/physicalLocation"),
            [Value::Null, Value::Null]
        );
        assert_eq!(
            each(&run, "/locations/0/logicalLocations/0/name"),
            ["web", "web"]
        );
        assert!(
            run.stderr
                .contains("2 SARIF result(s) from standard input or a URL have no file"),
            "{run}"
        );
    }
}

#[test]
fn a_notice_tells_of_each_limit_of_github_that_is_exceeded() {
    assert_eq!(report(&crowd(10, 500), "sarif").stderr, "");
    let run = report(&crowd(3, 1667), "sarif");
    let notice = "the SARIF report has 5001 results, and GitHub shows only the worst 5000";
    assert!(
        run.stderr.contains(notice) && run.stdout.contains(notice),
        "{}",
        run.stderr
    );
    assert_eq!(each(&run, "/level").len(), 5001);
    let run = report(&crowd(23, 1087), "sarif=large.sarif");
    assert!(
        run.stderr
            .contains("25001 results, and GitHub refuses more than 25000"),
        "{}",
        run.stderr
    );

    let categories: Vec<_> = (0..20).map(|number| format!("c{number}")).collect();
    let policies = POLICIES
        .replace("Supply chain", &categories.join(","))
        .replace("A tag says what runs.", &"long{} ".repeat(200));
    let mut crowded = pod("shop", "crowded", json!({}));
    crowded["spec"]["containers"] = vec![json!({"name": "app", "image": "app"}); 1001].into();
    let sandbox = sample();
    sandbox
        .write("policies.yaml", policies)
        .write("pods.yaml", format!("{crowded:#}"));
    let run = report(&sandbox, "sarif --all-violations");
    for excess in ["21 tags on one rule", "1001 locations in one result"] {
        assert!(run.stderr.contains(excess), "{}", run.stderr);
    }
    let description =
        &run.json()["runs"][0]["tool"]["driver"]["rules"][0]["fullDescription"]["text"];
    assert!((990..=1000).contains(&description.as_str().unwrap().len()));
}
