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
