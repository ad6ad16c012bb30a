use crate::sandbox::Sandbox;

#[test]
fn says_that_it_is_independent() {
    let run = Sandbox::new().run("version");
    assert_eq!(run.code, 0);
    assert!(
        run.stdout
            .starts_with(concat!("Version: ", env!("CARGO_PKG_VERSION"), "\n")),
        "{run}"
    );
    assert!(run.stdout.contains("independent implementation"), "{run}");
}

#[test]
fn the_logging_flags_of_the_kyverno_cli_are_accepted() {
    let sandbox = Sandbox::new();
    let noisy = sandbox.run("-v 4 version --v=2 --logtostderr --skip_headers=true --log_dir logs");
    assert_eq!(noisy, sandbox.run("version"));
}

#[test]
fn a_format_gives_the_fields_of_the_kyverno_cli() {
    let sandbox = Sandbox::new();
    let expected = serde_json::json!({
        "version": env!("CARGO_PKG_VERSION"),
        "time": "---",
        "gitCommitId": "---",
        "verdictsOf": "1.19",
    });
    assert_eq!(sandbox.run("version -o json").json(), expected);
    let yaml = sandbox.run("version --output yaml").stdout;
    let from_yaml: serde_json::Value = serde_yaml::from_str(&yaml).unwrap();
    assert_eq!(from_yaml, expected);
    assert_eq!(sandbox.run("version -o xml").code, 2);
}
