use insta::assert_snapshot;

use super::{hostile, incomplete, report, sample};

fn between<'a>(page: &'a str, start: &str, end: &str) -> &'a str {
    page.split_once(start).unwrap().1.split_once(end).unwrap().0
}

#[test]
fn the_page_holds_every_result_and_refers_to_nothing_else() {
    let page = report(&sample(), "html").stdout;
    assert_snapshot!(between(&page, "x-ndjson\">\n", "</script>"), @r#"
    [["","data","Pod","db","","pods.yaml"],null,[0],[[3,"skip","preconditions not met",0,[],""]]]
    [["","shop","Pod","web","","pods.yaml"],null,[],[[0,"fail","validation error: Give a tag. rule tag failed at path /spec/containers/1/image/",18,[],"Audit"],[3,"warn","validation error: Name a team. rule team failed at path /metadata/labels/example.com/team/",12,[],"Audit"]]]
    "#);
    assert!(page.contains("default-src 'none'"));
    for reference in ["src=", "href=", "url(", "://", "\nimport "] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn a_gap_shows_without_the_script() {
    assert_snapshot!(between(&incomplete("html").stdout, "<div id=\"fallback\">", "\n  <p>").trim(), @r#"<h1>The scan is incomplete</h1><p>pass: 1, fail: 0, warn: 0, error: 0, skip: 1</p><ul><li>cannot read missing.yaml: there is no such file or folder; check the path</li></ul>"#);
}

#[test]
fn text_adds_no_markup() {
    let tags = |page: &str| page.matches(['<', '>']).count();
    let page = report(&hostile(), "html").stdout;
    assert!(page.contains(r"\u003c/script\u003e"));
    assert_eq!(tags(&page), tags(&report(&sample(), "html").stdout));
}
