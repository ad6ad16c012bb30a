use insta::assert_snapshot;
use quick_xml::events::Event;

use super::{hostile, incomplete, report, sample};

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
    at pods.yaml:18:5</failure>
        </testcase>
        <testcase classname="shop/Pod/web" name="teams/team" file="pods.yaml" time="0">
          <system-out>warning: validation error: Name a team. rule team failed at path /metadata/labels/example.com/team/
    at pods.yaml:12:5</system-out>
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
