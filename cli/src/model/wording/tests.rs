use kyverno_engine::Value;

use super::*;

#[test]
fn a_violation_reads_well_whichever_parts_it_has() {
    for (path, container, found, line) in [
        (
            "/image/",
            "app",
            Some(Value::Int(1)),
            "/image/ (container app): found 1, expected a tag",
        ),
        ("/image/", "", None, "/image/: expected a tag"),
        ("", "app", None, "container app: a tag"),
        ("", "", None, "a tag"),
    ] {
        let mut given = Violation::default();
        (given.path, given.container, given.found, given.expected) =
            (path, container, found, "a tag");
        assert_eq!(violation(&given), line);
    }
}
