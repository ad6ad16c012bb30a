//! Policies, resources and tests named by URL, from a server on loopback.

use std::path::Path;
use std::process::Command;

use crate::files::{PODS, POLICY, RESULTS, apply, sandbox};
use crate::sandbox::{Run, Sandbox};
use crate::support::results;
use crate::support::wire::{Listener, Request, Response};

fn git(folder: &Path, args: &str, stdin: &[u8]) -> Vec<u8> {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, stdin).unwrap();
    let mut command = Command::new("git");
    command
        .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
        .args(args.split_whitespace());
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    let output = command
        .current_dir(folder)
        .stdin(input.reopen().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// Serves a repository whose branch `main` has a README, and whose branch `next` has a policy and its test.
/// Under `/private/` it wants the user `robot` with the password `s3cret`.
fn git_server() -> Listener {
    let repository = Sandbox::new();
    let commit = |branch: &str| {
        for args in [
            "init -q",
            &format!("checkout -q -b {branch}"),
            "add .",
            "commit -q -m files",
        ] {
            git(&repository.path(""), args, b"");
        }
    };
    repository.write("README", "empty");
    commit("main");
    repository
        .write("pods/policy.yaml", POLICY)
        .write("pods/.test/pods.yaml", PODS)
        .write("other/broken.yaml", "[");
    let results = "[{policy: team, rule: label, resources: [good], result: pass}]";
    repository.write(
        "pods/.test/kyverno-test.yaml",
        format!("{{policies: [../policy.yaml], resources: [pods.yaml], results: {results}}}"),
    );
    commit("next");
    Listener::start(move |request, stream| answer_git(&repository.path(""), &request).send(stream))
}

fn answer_git(folder: &Path, request: &Request) -> Response {
    if request.path.starts_with("/private/")
        && request.header("authorization") != Some("Basic cm9ib3Q6czNjcmV0")
    {
        return Response::new(401, "");
    }
    let (kind, body) = if request.method == "GET" {
        let references = git(
            folder,
            "upload-pack --stateless-rpc --advertise-refs .",
            b"",
        );
        (
            "advertisement",
            [b"001e# service=git-upload-pack\n0000".to_vec(), references].concat(),
        )
    } else {
        (
            "result",
            git(folder, "upload-pack --stateless-rpc .", &request.body),
        )
    };
    Response {
        status: 200,
        headers: vec![(
            "Content-Type",
            format!("application/x-git-upload-pack-{kind}"),
        )],
        body,
    }
}

fn apply_to_pods(args: &str) -> Run {
    apply(&sandbox(), &format!("{args} -r pods.yaml"))
}

#[test]
fn a_git_url_names_a_branch_and_a_folder() {
    let server = git_server();
    for path in [
        "o/r/next/pods",
        "o/r/pods -b next",
        "o/r/tree/next/pods",
        "group/sub/r.git/next/pods/policy.yaml",
    ] {
        let run = apply_to_pods(&format!("{}/{path}", server.url()));
        assert_eq!(
            (run.code, results(&run)),
            (1, RESULTS.map(String::from).to_vec()),
            "{path}\n{run}"
        );
    }
    let whole = apply_to_pods(&format!("{}/o/r", server.url()));
    assert!(
        whole
            .stderr
            .contains(&format!("{}/o/r/other/broken.yaml:1:", server.url())),
        "{whole}"
    );
    let absent = apply_to_pods(&format!("{}/o/r -b absent", server.url()));
    assert!(
        absent.code == 2 && absent.stderr.contains("--git-branch"),
        "{absent}"
    );
}

#[test]
fn git_credentials_are_sent_and_never_shown() {
    let server = git_server();
    let url = format!("{}/private/r/next/pods", server.url());
    assert_eq!(
        results(&apply_to_pods(&format!(
            "{url} --username robot --password s3cret"
        ))),
        RESULTS
    );
    for args in [
        format!("{url} --username robot --password wr0ng"),
        url.replace("//", "//robot:wr0ng@"),
    ] {
        let run = apply_to_pods(&args);
        assert!(
            run.code == 2
                && run.stderr.contains("credentials")
                && !run.to_string().contains("wr0ng"),
            "{run}"
        );
    }
}

#[test]
fn tests_run_from_a_repository() {
    let server = git_server();
    let run = Sandbox::new().run(&format!("test {}/o/r/pods --git-branch next", server.url()));
    assert!(
        run.code == 0
            && run
                .stdout
                .contains("Test Summary: 1 tests passed and 0 tests failed"),
        "{run}"
    );
}

#[test]
fn a_manifests_url_is_downloaded() {
    let server = Listener::start(|request, stream| match request.path.as_str() {
        "/a/b/policy.yaml" => Response::new(200, POLICY).send(stream),
        "/pods" => Response::new(200, PODS).send(stream),
        _ => Response::new(404, "").send(stream),
    });
    let url = server.url();
    let run = apply(
        &Sandbox::new(),
        &format!("{url}/a/b/policy.yaml {url}/gone.yaml?token=t0ken -r {url}/pods"),
    );
    assert_eq!(results(&run), RESULTS);
    assert_eq!(
        run.stderr,
        format!(
            "incomplete: cannot read {url}/gone.yaml: the server answered 404; check the URL\n"
        )
    );
}
