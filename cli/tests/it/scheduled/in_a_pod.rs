//! A CronJob's own command, run as the kubelet would: its volumes and token under a read-only root.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use super::{WITH_LOOKUPS, define_reports, documents, of_kind, outline, reports};
use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, pod, wait_until};

/// Run in mount and user namespaces of its own, which takes no privilege.
const ENTER: &str = r#"
root=$1 program=$2; shift 2
mount --bind "$root" "$root"
for shared in usr lib lib64; do
    if [ -e "/$shared" ]; then mkdir -p "$root/$shared"; mount --rbind "/$shared" "$root/$shared"; fi
done
mount --bind "$program" "$root/image/kyverno"
mount -t tmpfs tmpfs "$root/tmp"
mount -o remount,bind,ro "$root"
exec unshare --root "$root" /usr/bin/env PATH=/image "$@"
"#;

struct Installation {
    server: ApiServer,
    manifests: Vec<Value>,
}

impl Installation {
    fn new(server: &ApiServer, flags: &str) -> Self {
        let sandbox = server.sandbox();
        sandbox.write("team.yaml", WITH_LOOKUPS);
        sandbox.run("apply team.yaml --cluster --write-baseline known.yaml");
        let run = sandbox.run(&format!("create cronjob --image scanner:1 {flags}"));
        let installation = Installation {
            server: server.clone(),
            manifests: documents(&run),
        };
        installation
            .manifests
            .iter()
            .for_each(|manifest| _ = server.create(manifest));
        installation
            .roles()
            .for_each(|role| installation.await_rule(role, &role["rules"][0], true));
        installation
    }

    fn roles(&self) -> impl Iterator<Item = &Value> {
        self.manifests
            .iter()
            .filter(|manifest| manifest.get("rules").is_some())
    }

    fn account(&self) -> &str {
        of_kind(&self.manifests, "ServiceAccount")["metadata"]["name"]
            .as_str()
            .unwrap()
    }

    fn await_rule(&self, role: &Value, rule: &Value, allowed: bool) {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": format!("system:serviceaccount:default:{}", self.account()),
            "resourceAttributes": {
                "namespace": role["metadata"]["namespace"], "group": rule["apiGroups"][0], "verb": rule["verbs"][0],
                "resource": rule["resources"][0], "name": rule["resourceNames"][0],
            },
        }});
        wait_until("a role takes effect", || {
            self.server.create(&review)["status"]["allowed"] == allowed
        });
    }

    /// The Pod with this index among the Job's.
    fn run(&self, index: u32) -> Run {
        let job = &of_kind(&self.manifests, "CronJob")["spec"]["jobTemplate"]["spec"];
        let container = &job["template"]["spec"]["containers"][0];
        let (root, secrets) = (
            Sandbox::new(),
            "var/run/secrets/kubernetes.io/serviceaccount",
        );
        root.write(
            &format!("{secrets}/token"),
            self.server.token("default", self.account()),
        )
        .write(
            &format!("{secrets}/ca.crt"),
            fs::read(&self.server.certificate).unwrap(),
        )
        .write(&format!("{secrets}/namespace"), "default")
        .write("image/kyverno", "")
        .write("tmp/.keep", "");
        let files = self
            .manifests
            .iter()
            .filter_map(|manifest| manifest["data"].as_object())
            .flatten();
        for (name, text) in files {
            let folder = container["volumeMounts"][1]["mountPath"].as_str().unwrap();
            root.write(&format!(".{folder}/{name}"), text.as_str().unwrap());
        }
        let words = ["command", "args"]
            .into_iter()
            .flat_map(|field| container[field].as_array().unwrap());
        let variable = format!(
            "$({})",
            container["env"][0]["name"].as_str().unwrap_or_default()
        );
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", ENTER, "enter"])
            .arg(root.path(""));
        command.arg(env!("CARGO_BIN_EXE_kyverno"));
        command.args(words.map(|word| {
            word.as_str()
                .unwrap()
                .replace(&variable, &index.to_string())
        }));
        command
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", "/home/nonroot");
        let (host, port) = self
            .server
            .url
            .trim_start_matches("https://")
            .split_once(':')
            .unwrap();
        Run::of(
            command
                .env("KUBERNETES_SERVICE_HOST", host)
                .env("KUBERNETES_SERVICE_PORT", port),
            "",
        )
    }

    fn assert_every_rule_is_needed(&self) {
        for role in self.roles() {
            let scope = role["metadata"]["namespace"]
                .as_str()
                .map_or("cluster".into(), |name| format!("namespaces/{name}/"));
            let path = format!(
                "/apis/rbac.authorization.k8s.io/v1/{scope}roles/{}",
                self.account()
            );
            for (index, rule) in role["rules"].as_array().unwrap().iter().enumerate() {
                // Not being allowed to read the installed Kyverno is never a gap.
                if rule["resourceNames"][0] == "kyverno-admission-controller" {
                    continue;
                }
                let mut reduced = role.clone();
                reduced["rules"].as_array_mut().unwrap().remove(index);
                self.server.send("PUT", &path, &reduced);
                self.await_rule(role, rule, false);
                let run = self.run(0);
                assert!(
                    run.code == 2 && run.stderr.contains("forbidden"),
                    "without {rule}: {run}"
                );
                self.server.send("PUT", &path, role);
                self.await_rule(role, rule, true);
            }
        }
    }
}

#[test]
fn a_cronjob_scans_and_publishes_with_no_more_than_it_needs() {
    let server = ApiServer::start();
    define_reports(&server, "wgpolicyk8s.io");
    let teams = json!({"name": "teams", "namespace": "default"});
    server.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": teams, "data": {"name": "red"}}));
    for namespace in ["bank", "shop"] {
        server.create_namespace(namespace, json!({"scanned": "yes"}));
        server.create(&pod(namespace, "web", json!({"team": "red"})));
    }

    for flags in [
        "team.yaml --publish",
        "team.yaml --publish --name roles -n shop",
        "--cluster --name installed",
    ] {
        let installation = Installation::new(&server, flags);
        let run = installation.run(0);
        assert!(
            run.code == 0 && run.stdout.contains("fail: 0") && !run.stdout.contains("pass: 0"),
            "{flags}: {run}"
        );
        installation.assert_every_rule_is_needed();
    }
    assert_eq!(outline(&reports(&server, "shop")), "polr-ns-shop: 1/0");

    a_role_of_the_first_release_still_suffices(&server);

    server.create(&pod("bank", "stray", json!({})));
    let sharded = Installation::new(
        &server,
        "team.yaml --publish --cluster --name sharded --shards 3",
    );
    let mut codes = [0, 1, 2].map(|index| sharded.run(index).code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 0, 1]);
    assert_eq!(
        outline(&reports(&server, "bank")),
        "polr-ns-bank: 1/1 stray"
    );

    for flags in [
        "--name green --exit-zero",
        "--name known -- --baseline known.yaml",
    ] {
        let run = Installation::new(&server, &format!("team.yaml --publish {flags}")).run(0);
        assert_eq!(run.code, 0, "{flags}: {run}");
    }
}

fn a_role_of_the_first_release_still_suffices(server: &ApiServer) {
    let account = json!({"namespace": "default", "name": "released"});
    server.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
    server.create_yaml(include_str!("role-0.1.0.yaml"));
    let sandbox = server.sandbox_as(&server.token("default", "released"));
    sandbox.write("team.yaml", WITH_LOOKUPS);
    wait_until("the role gives a complete scan", || {
        let run = sandbox.run("apply team.yaml --cluster");
        run.code == 0 && run.stdout.contains("pass: 2, fail: 0")
    });
}
