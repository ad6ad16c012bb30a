use insta::assert_snapshot;
use quick_xml::events::Event;

use super::{PODS, hostile, incomplete, report, sample};
use crate::support::policy;

#[test]
fn an_object_is_a_suite_and_a_rule_is_a_case() {
    assert_snapshot!(report(&sample(), "junit"), @r#"
    exit 1
    --- stdout
    <?xml version="1.0" encoding="UTF-8"?>
    <testsuites name="kyverno" tests="5" failures="1" errors="0" skipped="1" time="0">
      <testsuite name="coverage" tests="1" failures="0" errors="0" skipped="0" time="0">
        <testcase classname="coverage" name="the scan is complete" time="0"/>
      </testsuite>
      <testsuite name="data/Pod/db" tests="2" failures="0" errors="0" skipped="1" time="0">
        <testcase classname="data/Pod/db" name="images/tag" file="pods.yaml" time="0"/>
        <testcase classname="data/Pod/db" name="teams/team" file="pods.yaml" time="0">
          <skipped message="preconditions not met"/>
        </testcase>
      </testsuite>
      <testsuite name="shop/Pod/web" tests="2" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="shop/Pod/web" name="images/tag" file="pods.yaml" time="0">
          <failure type="fail" message="validation error: Give a tag. rule tag failed at path /spec/containers/1/image/">validation error: Give a tag. rule tag failed at path /spec/containers/1/image/
    at pods.yaml:18:5
    action: Audit</failure>
        </testcase>
        <testcase classname="shop/Pod/web" name="teams/team" file="pods.yaml" time="0">
          <system-out>warning: validation error: Name a team. rule team failed at path /metadata/labels/example.com/team/
    at pods.yaml:12:5
    action: Audit</system-out>
        </testcase>
      </testsuite>
    </testsuites>
    "#);
}

#[test]
fn a_gap_is_an_error() {
    assert_snapshot!(incomplete("junit").stdout, @r#"
    <?xml version="1.0" encoding="UTF-8"?>
    <testsuites name="kyverno" tests="3" failures="0" errors="1" skipped="1" time="0">
      <testsuite name="coverage" tests="1" failures="0" errors="1" skipped="0" time="0">
        <testcase classname="coverage" name="cannot read missing.yaml: there is no such file or folder; check the path" time="0">
          <error type="incomplete" message="cannot read missing.yaml: there is no such file or folder; check the path">cannot read missing.yaml: there is no such file or folder; check the path</error>
        </testcase>
      </testsuite>
      <testsuite name="data/Pod/db" tests="2" failures="0" errors="0" skipped="1" time="0">
        <testcase classname="data/Pod/db" name="images/tag" file="pods.yaml" time="0"/>
        <testcase classname="data/Pod/db" name="teams/team" file="pods.yaml" time="0">
          <skipped message="preconditions not met"/>
        </testcase>
      </testsuite>
    </testsuites>
    "#);
}

#[test]
fn text_adds_no_element() {
    let xml = report(&hostile(), "junit").stdout;
    let (mut reader, mut elements) = (quick_xml::Reader::from_str(&xml), 0);
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                assert!(tag.attributes().all(|attribute| attribute.is_ok()), "{xml}");
                elements += 1;
            }
            Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(elements, 6, "{xml}");
    assert!(
        xml.contains("&lt;/script&gt;&lt;b&gt;&amp;amp; ]]&gt;") && !xml.contains('\u{ffff}'),
        "{xml}"
    );
}

#[test]
fn cases_are_unique_across_files_and_policies() {
    let sandbox = sample();
    let db = PODS.split("---").next().unwrap();
    let namesake = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: ok}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: 'true'}]
";
    sandbox
        .write("staging.yaml", format!("{db}---\n{db}"))
        .write(
            "policies.yaml",
            format!("{namesake}---\n{}", policy("ok", &["Pod"])),
        );
    let xml = report(&sandbox, "junit -r staging.yaml").stdout;
    let cases: Vec<_> = xml
        .lines()
        .filter_map(|line| line.trim().strip_prefix("<testcase "))
        .filter_map(|case| case.split(" file=").next())
        .filter(|case| !case.contains("coverage"))
        .collect();
    assert_snapshot!(cases.join("\n"), @r#"
    classname="data/Pod/db in pods.yaml" name="ok"
    classname="data/Pod/db in pods.yaml" name="ok #2"
    classname="shop/Pod/web" name="ok"
    classname="shop/Pod/web" name="ok #2"
    classname="data/Pod/db in staging.yaml" name="ok"
    classname="data/Pod/db in staging.yaml" name="ok #2"
    classname="data/Pod/db in staging.yaml #2" name="ok"
    classname="data/Pod/db in staging.yaml #2" name="ok #2"
    "#);
}

#[test]
fn passes_and_skips_can_be_left_out() {
    let xml = report(&sample(), "junit --fail-only").stdout;
    assert!(
        xml.contains(r#"<testsuites name="kyverno" tests="3" failures="1" errors="0" skipped="0""#),
        "{xml}"
    );
    assert_eq!(xml.matches("<testcase").count(), 3, "{xml}");
    assert!(!xml.contains("data/Pod/db"), "{xml}");
    for other in ["--report csv", "--table"] {
        let run = sample().run(&format!(
            "apply policies.yaml -r pods.yaml --fail-only {other}"
        ));
        assert!(
            run.stdout.matches("web").count() == 2 && !run.stdout.contains("db"),
            "{run}"
        );
    }
}
