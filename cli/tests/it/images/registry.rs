//! A real registry on loopback, and cosign to sign what it holds.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::Agent;

use crate::sandbox::{Run, Sandbox};
use crate::support::wait_until;
use crate::support::wire::{Listener, Request, Response};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

struct Tools {
    cosign: PathBuf,
    registry: PathBuf,
}

static TOOLS: LazyLock<Tools> = LazyLock::new(|| {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/lib/locate-signing-tools");
    let run = Run::of(&mut Command::new(script), "");
    assert_eq!(run.code, 0, "{run}");
    let mut paths = run.stdout.lines().map(PathBuf::from);
    Tools {
        cosign: paths.next().unwrap(),
        registry: paths.next().unwrap(),
    }
});

/// A running registry. It stops when it is dropped.
pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    /// Holds its settings, its log and cosign's keys.
    pub folder: Sandbox,
    storage: PathBuf,
    process: Child,
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

impl Registry {
    /// Starts an empty registry that anyone may use.
    pub fn start() -> Self {
        let folder = Sandbox::new();
        let storage = folder.path("storage");
        Registry::serve(folder, storage, json!({}))
    }

    /// Starts a second registry with the same images, which asks for a login. Returns it with the
    /// password of the user `docker`, whom it makes up when it finds no file of users.
    pub fn with_login(&self) -> (Registry, String) {
        let auth = json!({"auth": {"htpasswd": {"realm": "test", "path": "users"}}});
        let private = Registry::serve(Sandbox::new(), self.storage.clone(), auth);
        let password = private.logged_after("password=");
        (private, password)
    }

    fn serve(folder: Sandbox, storage: PathBuf, mut settings: Value) -> Self {
        settings["version"] = json!("0.1");
        settings["http"] = json!({"addr": "127.0.0.1:0"});
        settings["storage"] = json!({"filesystem": {"rootdirectory": storage}});
        folder.write("settings.yml", settings.to_string());
        let log = File::create(folder.path("log")).unwrap();
        let process = Command::new(&TOOLS.registry)
            .args(["serve", "settings.yml"])
            .current_dir(folder.path(""))
            .env_clear()
            .env("OTEL_TRACES_EXPORTER", "none")
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut registry = Registry {
            host: String::new(),
            folder,
            storage,
            process,
        };
        registry.host = registry.logged_after("listening on ");
        registry
    }

    /// Waits until the log has `marker`, and returns the word after it.
    fn logged_after(&self, marker: &str) -> String {
        let has_marker = || self.folder.read("log").contains(marker);
        wait_until(&format!("the registry logs `{marker}`"), has_marker);
        let log = self.folder.read("log");
        let (_, rest) = log.split_once(marker).unwrap();
        let mut words = rest.trim_start_matches('"').split(['"', ' ', '\n']);
        words.next().unwrap().to_owned()
    }

    /// Returns the reference of the image that [`push`](Self::push) gives this name.
    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}:v1", self.host)
    }

    /// Pushes a small image as `NAME:v1`, and returns its descriptor.
    pub fn push(&self, name: &str) -> Value {
        self.push_as(name, "v1", "1000")
    }

    /// Pushes a small image that runs as `user`. Images differ unless their name and user agree.
    pub fn push_as(&self, name: &str, tag: &str, user: &str) -> Value {
        let settings = json!({"User": user, "Labels": {"name": name}});
        let config = json!({"os": "linux", "architecture": "amd64", "config": settings});
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST,
            "config": self.put_blob(name, CONFIG, config.to_string().as_bytes()),
            "layers": [self.put_blob(name, LAYER, &[0; 1024])],
        });
        self.put_manifest(name, tag, &manifest)
    }

    /// Pushes `NAME:v1` as an index. Its image for arm64, which is first, runs as root.
    pub fn push_index(&self, name: &str) -> Value {
        let platforms = [("arm64", "0"), ("amd64", "1000")].map(|(architecture, user)| {
            let mut entry = self.push_as(name, architecture, user);
            entry["platform"] = json!({"os": "linux", "architecture": architecture});
            entry
        });
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": platforms});
        self.put_manifest(name, "v1", &index)
    }

    /// Stores a blob in a repository, and returns its descriptor.
    pub fn put_blob(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let descriptor = descriptor_of(media_type, content);
        let uploads = format!("http://{}/v2/{name}/blobs/uploads/", self.host);
        let started = agent().post(uploads).send_empty().unwrap();
        let location = started.headers()["location"].to_str().unwrap();
        let url = format!("{location}&digest={}", digest_of(&descriptor));
        assert_eq!(agent().put(url).send(content).unwrap().status(), 201);
        descriptor
    }

    /// Stores a manifest or an index under a tag, and returns its descriptor.
    pub fn put_manifest(&self, name: &str, tag: &str, manifest: &Value) -> Value {
        let media_type = manifest["mediaType"].as_str().unwrap();
        let text = manifest.to_string();
        let url = format!("http://{}/v2/{name}/manifests/{tag}", self.host);
        let answer = agent().put(url).content_type(media_type).send(&text);
        assert_eq!(answer.unwrap().status(), 201, "{text}");
        descriptor_of(media_type, text.as_bytes())
    }

    /// Stores `layers` under cosign's tag for an image, whose `suffix` is `sig` or `att`.
    pub fn attach(&self, name: &str, image: &Value, suffix: &str, layers: &[Value]) {
        let config = self.put_blob(name, CONFIG, b"{}");
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        self.put_manifest(name, &format!("{}.{suffix}", tag_of(image)), &manifest);
    }

    /// Stores `layer` as the only referrer of `subject`, and returns the referrer's descriptor.
    pub fn refer(&self, name: &str, subject: &Value, artifact_type: &str, layer: Value) -> Value {
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST, "artifactType": artifact_type,
            "config": self.put_blob(name, "application/vnd.oci.empty.v1+json", b"{}"),
            "layers": [layer], "subject": subject,
        });
        let descriptor = self.put_manifest(name, "referrer", &manifest);
        let mut entry = descriptor.clone();
        entry["artifactType"] = json!(artifact_type);
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]});
        self.put_manifest(name, &tag_of(subject), &index);
        descriptor
    }

    /// Returns the layers under cosign's tag for an image.
    pub fn attached(&self, name: &str, image: &Value, suffix: &str) -> Vec<Value> {
        let path = format!("/v2/{name}/manifests/{}.{suffix}", tag_of(image));
        let manifest = fetch(&self.host, &path).json();
        manifest["layers"].as_array().unwrap().clone()
    }

    pub fn blob(&self, name: &str, descriptor: &Value) -> Vec<u8> {
        let path = format!("/v2/{name}/blobs/{}", digest_of(descriptor));
        fetch(&self.host, &path).body
    }

    /// Runs cosign in the registry's folder. Its proxy refuses everything, so it reaches only
    /// loopback.
    pub fn cosign(&self, args: &str) {
        let proxy = Listener::start(|_, stream| Response::new(403, "").send(stream));
        let mut command = Command::new(&TOOLS.cosign);
        command
            .args(args.split_whitespace())
            .current_dir(self.folder.path(""))
            .env_clear()
            .env("HOME", self.folder.path(""))
            .env("DOCKER_CONFIG", self.folder.path("docker"))
            .env("PATH", self.folder.path("bin"))
            .env("HTTP_PROXY", proxy.url())
            .env("HTTPS_PROXY", proxy.url())
            .env("COSIGN_PASSWORD", "");
        let run = Run::of(&mut command, "");
        assert_eq!(run.code, 0, "cosign {args}: {run}");
    }

    /// Returns the public key of cosign's key of this name, which is made if there is none yet.
    pub fn key(&self, name: &str) -> String {
        let public = self.folder.path(&format!("{name}.pub"));
        if !public.exists() {
            self.cosign(&format!("generate-key-pair --output-key-prefix {name}"));
        }
        fs::read_to_string(public).unwrap()
    }

    /// Runs `cosign sign` or `cosign attest` with a key and no log, in the older form unless
    /// `command` asks for bundles. `names` are separated by spaces.
    pub fn sign_with(&self, command: &str, key: &str, names: &str) {
        self.key(key);
        let (verb, flags) = command.split_once(' ').unwrap_or((command, ""));
        let images: Vec<String> = names.split(' ').map(|name| self.image(name)).collect();
        self.cosign(&format!(
            "{verb} --yes --use-signing-config=false --tlog-upload=false \
             --new-bundle-format=false --key {key}.key {flags} {}",
            images.join(" ")
        ));
    }

    /// Pushes images and signs them with a key. `names` are separated by spaces.
    pub fn push_signed(&self, key: &str, names: &str) {
        for name in names.split(' ') {
            self.push(name);
        }
        self.sign_with("sign", key, names);
    }
}

/// Stands before a registry. It notes each request, and may answer in the registry's place.
pub struct Front {
    pub host: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _listener: Listener,
}

impl Front {
    /// `intercept` returns `None` for a request that the registry should answer.
    pub fn start(
        registry: &Registry,
        intercept: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&requests);
        let upstream = registry.host.clone();
        let listener = Listener::start(move |request, stream| {
            noted.lock().unwrap().push(request.clone());
            let response = intercept(&request).unwrap_or_else(|| fetch(&upstream, &request.path));
            response.send(stream)
        });
        Front {
            host: listener.url().replace("http://", ""),
            requests,
            _listener: listener,
        }
    }

    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}:v1", self.host)
    }

    /// Returns the requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// Sends a GET to a registry.
pub fn fetch(host: &str, path: &str) -> Response {
    let request = agent().get(format!("http://{host}{path}"));
    let request = request.header("accept", format!("{MANIFEST}, {INDEX}"));
    let mut answer = request.call().unwrap();
    Response {
        status: answer.status().as_u16(),
        headers: Vec::new(),
        body: answer.body_mut().read_to_vec().unwrap(),
    }
}

fn agent() -> Agent {
    let config = Agent::config_builder().proxy(None);
    config.http_status_as_error(false).build().into()
}

fn descriptor_of(media_type: &str, content: &[u8]) -> Value {
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(content)));
    json!({"mediaType": media_type, "digest": digest, "size": content.len()})
}

pub fn digest_of(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap()
}

fn tag_of(descriptor: &Value) -> String {
    digest_of(descriptor).replace(':', "-")
}
