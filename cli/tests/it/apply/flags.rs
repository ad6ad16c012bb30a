use insta::assert_snapshot;

use super::labelled;

#[test]
fn the_exit_status_follows_the_results_and_the_flags() {
    let sandbox = labelled();
    sandbox.write(
        "other.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}",
    );
    for (flags, expected) in [
        ("-r good.yaml", 0),
        ("-r half.yaml", 1),
        ("-r half.yaml --policy-report", 1),
        ("-r half.yaml --audit-warn", 0),
        ("-r half.yaml --audit-warn=true", 0),
        ("-r half.yaml --audit-warn --audit-warn=false", 1),
        ("-r half.yaml --audit-warn --warn-exit-code 7", 7),
        ("-r bad.yaml --audit-warn --warn-exit-code 7", 1),
        ("-r good.yaml --warn-exit-code 7 --warn-no-pass", 0),
        ("-r other.yaml --warn-exit-code 7", 0),
        ("-r other.yaml --warn-exit-code 7 --warn-no-pass", 7),
        ("-r bad.yaml,absent.yaml", 2),
        (
            "-r half.yaml,absent.yaml --audit-warn --warn-exit-code 7",
            2,
        ),
        ("-r bad.yaml,absent.yaml --allow-incomplete", 1),
        ("-r good.yaml,absent.yaml --allow-incomplete", 0),
        ("-r absent.yaml --allow-incomplete", 2),
        ("-r other.yaml,absent.yaml --allow-incomplete", 2),
    ] {
        assert_eq!(
            sandbox.run(&format!("apply labels.yaml {flags}")).code,
            expected,
            "{flags}"
        );
    }
}

#[test]
fn flags_that_change_nothing_here_are_accepted() {
    let sandbox = labelled();
    let flags = "--continue-on-fail --continue-on-error --registry --remove-color --cluster=false --batch-size 1 \
                 --concurrent 1 --output-format json --detailed-results --generated-exception-ttl 1h30m0s";
    let run = sandbox.run(&format!("apply labels.yaml --resources bad.yaml {flags}"));
    assert_eq!(run, sandbox.run("apply labels.yaml -r bad.yaml"));
}

#[test]
fn flags_may_come_before_the_subcommand() {
    let sandbox = labelled();
    let usual = sandbox.run("apply labels.yaml -r bad.yaml --audit-warn");
    for flags in [
        "--kubeconfig absent --audit-warn",
        "-v 2 --audit-warn=true",
        "--audit-warn --context apply",
    ] {
        assert_eq!(
            sandbox.run(&format!("{flags} apply labels.yaml -r bad.yaml")),
            usual,
            "{flags}"
        );
    }
    assert_eq!(
        sandbox.run("--log-format json version"),
        sandbox.run("version")
    );
}

#[test]
fn a_usage_error_says_what_to_change() {
    let sandbox = labelled();
    let first_lines = [
        "apply labels.yaml",
        "apply -r good.yaml",
        "apply labels.yaml -r good.yaml --report pdf=x",
        "apply labels.yaml -r good.yaml --report json=",
        "apply labels.yaml -r good.yaml --report json --table",
        "apply labels.yaml -r good.yaml --report json=x --report yaml=x",
        "apply labels.yaml -r good.yaml --report json=absent/x",
        "apply labels.yaml -r good.yaml --generated-exception-ttl soon",
        "apply labels.yaml -r good.yaml,web --cluster --kubeconfig absent",
        "apply labels.yaml --stdin --cluster --kubeconfig absent",
    ]
    .map(|args| {
        let run = sandbox.run(args);
        assert_eq!((run.code, &*run.stdout), (2, ""), "{args}");
        run.stderr
            .lines()
            .next()
            .unwrap()
            .split(" yaml, json")
            .next()
            .unwrap()
            .to_owned()
    });
    assert_snapshot!(first_lines.join("\n"), @"
    error: nothing to check: give --cluster, --resource or --json
    error: no policy: name a file, a folder or builtin:baseline, or give --cluster to use the cluster's
    error: invalid value 'pdf=x' for '--report <FORMAT[=PATH]>': the formats are
    error: invalid value 'json=' for '--report <FORMAT[=PATH]>': give a path after '=', or leave the '=' out for standard output
    error: two outputs want standard output: give --report a path, as in --report json=report.json
    error: two outputs would be written to x
    error: cannot write absent/x: No such file or directory (os error 2)
    error: invalid value 'soon' for '--generated-exception-ttl <DURATION>': expected a duration such as 90m or 720h, or 0
    error: --resource has both manifests and the name web: if that is a file or a folder, write ./web
    error: --stdin does not print a cluster's objects: --show-diff shows what would change
    ");
}

#[test]
fn continue_on_error_false_stops_at_the_first_gap() {
    let run = labelled().run("apply labels.yaml -r absent.yaml,bad.yaml --continue-on-error=false");
    assert_snapshot!(run, @"
    exit 2
    --- stdout

    Applying 2 policy rule(s) to 0 resource(s)...

    pass: 0, fail: 0, warn: 0, error: 0, skip: 0 
    --- stderr
    incomplete: cannot read absent.yaml: there is no such file or folder; check the path
    incomplete: stopped early; without --continue-on-error=false the rest is checked
    ");
}

#[test]
fn json_logs_are_one_object_a_line() {
    let run = labelled().run(
        "apply labels.yaml -r good.yaml,absent.yaml -n prod --log-format json --show-performance",
    );
    let entries: Vec<serde_json::Value> = run
        .stderr
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(entries.iter().all(|entry| {
        entry["time"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
    }));
    let said = |level: &str, text: &str| {
        entries.iter().any(|entry| {
            entry["level"] == level && entry["message"].as_str().unwrap().contains(text)
        })
    };
    assert!(
        said("notice", "every manifest is checked") && said("incomplete", "absent.yaml"),
        "{run}"
    );
    assert!(
        said("info", "1 object(s) and 2 result(s)") && said("info", "judging"),
        "{run}"
    );
}

#[test]
fn short_switches_take_a_value_and_an_empty_option_is_none() {
    let sandbox = labelled();
    let scan = "apply labels.yaml -r bad.yaml";
    let plain = sandbox.run(scan);
    assert_eq!(
        sandbox.run(&format!("{scan} -t=true -c=false")),
        sandbox.run(&format!("{scan} --table"))
    );
    assert_eq!(sandbox.run(&format!("{scan} --table -t=false")), plain);
    let empty = "--values-file= --context-file= --exceptions= --output= --output-format= --target-resources= -b= \
                 --parameter-resource= --set=";
    assert_eq!(
        crate::sandbox::Run::of(sandbox.command(&format!("{scan} {empty} -u")).arg(""), ""),
        plain
    );
    assert_eq!(
        sandbox
            .run("test . --kubeconfig absent --require-tests=false")
            .code,
        0
    );
}

#[test]
fn exit_zero_forgives_results_and_no_gap() {
    let sandbox = labelled();
    let status = |resources: &str| {
        sandbox
            .run(&format!("apply labels.yaml --exit-zero -r {resources}"))
            .code
    };
    assert_eq!(status("bad.yaml"), 0);
    assert_eq!(status("bad.yaml,missing.yaml"), 2);
    assert_eq!(status("bad.yaml,missing.yaml --allow-incomplete"), 0);
    assert_eq!(status("bad.yaml --warn-exit-code 3"), 2);
}
