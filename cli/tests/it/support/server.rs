//! A real etcd and kube-apiserver on loopback.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use kyverno_engine::ResourceType;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::wire::{Request, Response};
use crate::sandbox::Sandbox;

/// A running API server. Clones share it, and it stops with the last of them, or with the test process.
#[derive(Clone)]
pub struct ApiServer {
    pub url: String,
    pub admin_token: String,
    /// The file with the certificate authority.
    pub certificate: PathBuf,
    /// Holds `admin.crt` and `admin.key`, a client certificate.
    pub folder: PathBuf,
    agent: Agent,
    supervisor: Arc<Mutex<Supervisor>>,
}

/// `scripts/lib/serve`, which cleans up when its standard input closes.
struct Supervisor {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Supervisor {
    /// Waits for the script's next line.
    fn read_line(&mut self) -> String {
        let line = (&mut self.output).lines().next();
        line.expect("no API server: the cause is on standard error")
            .unwrap()
    }

    /// Gives the script a command, and waits until it is done.
    fn order(&mut self, command: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{command}").unwrap();
        self.read_line();
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // This closes standard input first.
        self.process.wait().ok();
    }
}

impl ApiServer {
    /// The server that most tests use. Keep to namespaces and API groups of your own in it.
    pub fn shared() -> &'static ApiServer {
        static SHARED: LazyLock<ApiServer> = LazyLock::new(ApiServer::start);
        &SHARED
    }

    /// A server of its own, for a test that changes or counts the whole cluster. It takes seconds.
    pub fn start() -> Self {
        ApiServer::serve(&[])
    }

    /// A second shared server, with the real controllers of Deployments, ReplicaSets, StatefulSets,
    /// Jobs and CronJobs, and the garbage collector. No kubelet runs: a test that wants a Pod to
    /// finish writes its status. Keep to namespaces of your own in it.
    pub fn with_controllers() -> &'static ApiServer {
        static SHARED: LazyLock<ApiServer> = LazyLock::new(|| ApiServer::serve(&["--controllers"]));
        &SHARED
    }

    fn serve(flags: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/lib/serve");
        let mut child = Command::new(script)
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut supervisor = Supervisor {
            output: BufReader::new(child.stdout.take().unwrap()),
            process: child,
        };
        let folder = PathBuf::from(supervisor.read_line());
        let config: Value =
            serde_yaml::from_slice(&fs::read(folder.join("kubeconfig")).unwrap()).unwrap();
        let field = |pointer: &str| {
            config
                .pointer(pointer)
                .unwrap()
                .as_str()
                .unwrap()
                .to_owned()
        };
        let certificate = folder.join(field("/clusters/0/cluster/certificate-authority"));
        ApiServer {
            url: field("/clusters/0/cluster/server"),
            admin_token: field("/users/0/user/token"),
            agent: agent(&fs::read(&certificate).unwrap()),
            certificate,
            folder,
            supervisor: Arc::new(Mutex::new(supervisor)),
        }
    }

    /// Ends the API server as a crash would. Only for a server of the test's own.
    pub fn kill(&self) {
        self.supervisor.lock().unwrap().order("kill");
    }

    /// Starts a killed server on the same port with the same objects, and waits until it is ready.
    pub fn start_again(&self) {
        self.supervisor.lock().unwrap().order("start");
    }

    /// Returns the `cluster` of a kubeconfig.
    pub fn cluster(&self) -> Value {
        json!({"server": self.url, "certificate-authority": self.certificate})
    }

    /// Returns a sandbox whose kubeconfig is the administrator's.
    pub fn sandbox(&self) -> Sandbox {
        self.sandbox_as(&self.admin_token)
    }

    pub fn sandbox_as(&self, token: &str) -> Sandbox {
        super::sandbox_with(self.cluster(), json!({"token": token}))
    }

    /// Sends a request as it is, but as the administrator unless it has credentials.
    pub fn forward(&self, request: &Request) -> Response {
        let mut sent = http::Request::builder()
            .method(&*request.method)
            .uri(format!("{}{}", self.url, request.target()));
        let admin = format!("Bearer {}", self.admin_token);
        for (name, default) in [
            ("authorization", &*admin),
            ("accept", "application/json"),
            ("content-type", "application/json"),
        ] {
            sent = sent.header(name, request.header(name).unwrap_or(default));
        }
        let mut answer = self
            .agent
            .run(sent.body(request.body.as_slice()).unwrap())
            .unwrap();
        let body = answer
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()
            .unwrap();
        Response {
            status: answer.status().as_u16(),
            headers: Vec::new(),
            body,
        }
    }

    /// Sends a request as the administrator, which must succeed.
    pub fn send(&self, method: &str, target: &str, body: &Value) -> Value {
        let mut request = Request::new(method, target);
        if !body.is_null() {
            request.body = body.to_string().into();
        }
        let response = self.forward(&request);
        assert!(
            response.status < 300,
            "{method} {target}: {}",
            String::from_utf8_lossy(&response.body)
        );
        response.json()
    }

    pub fn get(&self, target: &str) -> Value {
        self.send("GET", target, &Value::Null)
    }

    pub fn delete(&self, target: &str) {
        self.send("DELETE", target, &Value::Null);
    }

    pub fn create(&self, object: &Value) -> Value {
        let text = |pointer: &str| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let api_version = text("/apiVersion");
        let root = if api_version == "v1" { "api" } else { "apis" };
        let scope = match text("/metadata/namespace") {
            "" => String::new(),
            namespace => format!("/namespaces/{namespace}"),
        };
        let plural = ResourceType::guess(api_version, text("/kind")).plural;
        self.send(
            "POST",
            &format!("/{root}/{api_version}{scope}/{plural}"),
            object,
        )
    }

    /// Creates every document of a YAML stream.
    pub fn create_yaml(&self, stream: &str) {
        for document in serde_yaml::Deserializer::from_str(stream) {
            self.create(&Value::deserialize(document).unwrap());
        }
    }

    pub fn create_namespace(&self, name: &str, labels: Value) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
    }

    /// Defines a custom resource with no schema, stored in the first of `versions`, and waits until it is served.
    pub fn define(&self, group: &str, kind: &str, versions: &[&str], namespaced: bool) {
        let plural = ResourceType::guess(&format!("{group}/v1"), kind).plural;
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
        self.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "names": {"kind": kind, "plural": plural},
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "versions": versions.iter().map(version).collect::<Vec<_>>(),
            },
        }));
        for version in versions {
            let serves = |described: &Value| {
                described["resources"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|r| r["resource"] == *plural)
            };
            self.await_discovery(group, version, serves);
            let list = Request::new("GET", &format!("/apis/{group}/{version}/{plural}"));
            wait_until("a custom resource can be listed", || {
                self.forward(&list).status == 200
            });
        }
    }

    /// Waits until aggregated discovery has a version of a group that passes `test`.
    pub fn await_discovery(&self, group: &str, version: &str, test: impl Fn(&Value) -> bool) {
        let mut request = Request::new("GET", "/apis");
        request.headers.push((
            "accept".into(),
            "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList".into(),
        ));
        wait_until(&format!("discovery shows {group}/{version}"), || {
            let index = self.forward(&request).json();
            let groups = index["items"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|item| item["metadata"]["name"] == group);
            groups
                .flat_map(|item| item["versions"].as_array().unwrap())
                .any(|v| v["version"] == version && test(v))
        });
    }

    /// Makes a user who has only these RBAC `rules`, and returns the token. As in a binding's
    /// metadata, an empty `namespace` makes them hold everywhere.
    pub fn user(&self, name: &str, namespace: &str, rules: Value) -> String {
        let rbac = "rbac.authorization.k8s.io";
        let role = match namespace {
            "" => "ClusterRole",
            _ => "Role",
        };
        let metadata = json!({"name": name, "namespace": namespace});
        self.create(&json!({"apiVersion": format!("{rbac}/v1"), "kind": role, "metadata": metadata, "rules": rules}));
        self.create(&json!({
            "apiVersion": format!("{rbac}/v1"), "kind": format!("{role}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}],
        }));
        self.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "kube-system", "name": name}}));
        let first = |field: &str| &rules[0][field][0];
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": format!("system:serviceaccount:kube-system:{name}"),
            "resourceAttributes": {"namespace": namespace, "group": first("apiGroups"), "resource": first("resources"), "verb": first("verbs")},
        }});
        wait_until("a role takes effect", || {
            self.create(&review)["status"]["allowed"] == true
        });
        self.token("kube-system", name)
    }

    /// Returns a token of an existing ServiceAccount.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        self.send("POST", &path, &json!({"spec": {}}))["status"]["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

/// Waits for `condition`, and fails the test if that takes very long.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

fn agent(authority: &[u8]) -> Agent {
    let roots = parse_pem(authority).filter_map(|item| match item.unwrap() {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots))
        .unversioned_rustls_crypto_provider(super::tls::crypto_provider());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .http_status_as_error(false);
    config
        .max_idle_connections(32)
        .max_idle_connections_per_host(32)
        .build()
        .into()
}
