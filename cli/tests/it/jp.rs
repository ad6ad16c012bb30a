//! `kyverno jp`.

use crate::sandbox::Sandbox;

#[test]
fn query_prints_each_expression_with_its_result() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in.yaml", "a: {z: 1.0, b: <x}")
        .write("query", "length(a)\n");
    let run = sandbox.run("jp query -i in.yaml -q query a");
    assert_eq!(
        (run.code, &*run.stdout),
        (
            0,
            "# a\n{\n  \"b\": \"\\u003cx\",\n  \"z\": 1\n}\n# length(a)\n2\n"
        )
    );
    assert_eq!(
        sandbox
            .pipe("jp query -c -u a a[0]", r#"{"a": ["x", 2]}"#)
            .stdout,
        "# a\n[\"x\",2]\n# a[0]\nx\n"
    );
    assert_eq!(
        sandbox.pipe("jp query -i in.yaml", "to_upper(a.b)").stdout,
        "# to_upper(a.b)\n\"\\u003cX\"\n"
    );
}

#[test]
fn faults_say_what_is_wrong() {
    for (args, code, message) in [
        ("jp query gone", 1, r#"Unknown key "gone" in path"#),
        ("jp query a.", 1, "at character 3"),
        ("jp query -i absent.yaml a", 2, "absent.yaml"),
        ("jp query", 2, "give an expression"),
        ("jp function nothing", 2, "no function `nothing`"),
    ] {
        let run = Sandbox::new().pipe(args, "a: 1");
        assert!(
            run.code == code && run.stdout.is_empty() && run.stderr.contains(message),
            "{args}: {run}"
        );
    }
}

#[test]
fn parse_prints_the_tree() {
    let expected = r#"# a[0]
ASTIndexExpression {
  children: {
    ASTField {
      value: "a"
    }
    ASTIndex {
      value: 0
    }
}

"#;
    assert_eq!(Sandbox::new().run("jp parse a[0]").stdout, expected);
}

#[test]
fn function_describes_all_or_those_named() {
    assert_eq!(
        Sandbox::new()
            .run("jp function")
            .stdout
            .matches("Name: ")
            .count(),
        51
    );
    assert_eq!(
        Sandbox::new().run("jp function split").stdout,
        "Name: split\n  Signature: split(string, string) array[string]\n  Note:      Cuts a string at each separator.\n\n"
    );
}
