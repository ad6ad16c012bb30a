//! The demo, and how the scripts come by their servers.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use sha2::{Digest, Sha512};

use crate::sandbox::{Run, Sandbox};
use crate::support::wire::{Listener, Response};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts");

#[test]
fn the_demo_finds_its_violations_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.write("own-kubeconfig", "not to be read");
    let mut demo = Command::new(format!("{SCRIPTS}/demo"));
    demo.env("KYVERNO", env!("CARGO_BIN_EXE_kyverno"))
        .env("KUBECONFIG", sandbox.path("own-kubeconfig"));
    let run = Run::of(demo.env("TMPDIR", sandbox.path("tmp")), "");
    assert!(
        run.code == 0 && run.stdout.contains("default/Pod/nginx failed"),
        "{run}"
    );
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

/// Runs `ensure_servers` with no servers and no conda on PATH, against a release whose index gives `hash`.
fn fetch_envtest(sandbox: &Sandbox, hash: fn(&[u8]) -> String) -> Run {
    for server in ["etcd", "kube-apiserver"].map(|name| format!("controller-tools/envtest/{name}"))
    {
        fs::set_permissions(
            sandbox.write(&server, "").path(&server),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let archive = Command::new("tar")
        .args(["-czf", "-", "controller-tools"])
        .current_dir(sandbox.path(""))
        .output();
    let archive = archive.unwrap().stdout;
    let release = Listener::start(move |request, stream| {
        let url = format!("http://{}", request.header("host").unwrap());
        let mut index = "releases:\n".to_owned();
        for version in ["1.34.2", "1.34.10", "1.35.0"] {
            index += &format!("  v{version}:\n");
            for platform in ["darwin-amd64", "darwin-arm64", "linux-amd64", "linux-arm64"] {
                let hash = hash(&archive);
                index += &format!(
                    "    envtest-v{version}-{platform}.tar.gz:\n      hash: {hash}\n      selfLink: {url}/{version}\n"
                );
            }
        }
        match request.path.as_str() {
            "/index" => Response::new(200, index),
            "/1.34.10" => Response {
                body: archive.clone(),
                ..Response::new(200, "")
            },
            _ => Response::new(404, ""),
        }
        .send(stream)
    });
    fs::create_dir(sandbox.path("bin")).unwrap();
    for tool in
        "awk bash curl gzip mkdir mktemp mv openssl rm sed sort tail tar tr uname".split(' ')
    {
        let path = std::env::var_os("PATH").unwrap();
        let found = std::env::split_paths(&path)
            .map(|folder| folder.join(tool))
            .find(|file| file.exists());
        symlink(found.unwrap(), sandbox.path("bin").join(tool)).unwrap();
    }
    let mut shell = Command::new(sandbox.path("bin/bash"));
    shell.args([
        "-euo",
        "pipefail",
        "-c",
        r#"source "$0"; ensure_servers; echo "$etcd""#,
        &format!("{SCRIPTS}/lib/servers.sh"),
    ]);
    shell
        .env_clear()
        .env("HOME", sandbox.path(""))
        .env("PATH", sandbox.path("bin"));
    Run::of(
        shell.env("ENVTEST_INDEX", format!("{}/index", release.url())),
        "",
    )
}

#[test]
fn the_newest_envtest_patch_is_fetched_when_there_is_no_conda() {
    let run = fetch_envtest(&Sandbox::new(), |archive| {
        hex::encode(Sha512::digest(archive))
    });
    assert!(
        run.code == 0 && run.stdout.ends_with("/envtest/etcd\n"),
        "{run}"
    );
}

#[test]
fn an_archive_with_another_hash_is_not_unpacked() {
    let sandbox = Sandbox::new();
    let run = fetch_envtest(&sandbox, |_| hex::encode(Sha512::digest("other")));
    assert!(
        run.code == 1 && run.stderr.contains("does not have the hash"),
        "{run}"
    );
    assert_eq!(
        fs::read_dir(sandbox.path(".cache/kyverno-rs/servers-1.34"))
            .unwrap()
            .count(),
        0
    );
}
