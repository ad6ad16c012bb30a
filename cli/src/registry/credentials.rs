//! Finds the login for one registry: in the pull Secrets that a policy names, and then in Docker's
//! configuration and its helpers.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, io, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use kyverno_engine::{Lookup, LookupError, Query};
use serde_json::{Value, json};

/// The name under which `docker login` keeps Docker Hub's login.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

/// The outcome of the search for one registry's login.
pub struct Credentials {
    pub login: Option<DockerCredential>,
    /// What to tell the user if the registry then refuses access.
    pub remedy: String,
}

impl Credentials {
    /// Looks for a login. What goes wrong matters only if the image turns out not to be public.
    pub fn find(registry: &str, secrets: &[String], cluster: &dyn Lookup) -> Self {
        let mut problems = Vec::new();
        for name in secrets {
            let secret = SecretName::of(name);
            match from_pull_secret(registry, &secret, cluster) {
                Ok(Some(login)) => return Self::found(login, &format!("the pull Secret {secret}")),
                Ok(None) => problems.push(format!("the pull Secret {secret} has no login for it")),
                Err(LookupError::Offline) => {
                    problems.push(format!(
                        "the pull Secret {secret} is read only with --cluster"
                    ));
                }
                Err(error) => {
                    problems.push(format!("the pull Secret {secret} cannot be read: {error}"));
                }
            }
        }
        for key in keys_of(registry) {
            match from_docker(key) {
                Ok(Some(login)) => return Self::found(login, "Docker's configuration"),
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
        problems.dedup();
        problems.push(format!("log in with `docker login {registry}`"));
        Credentials {
            login: None,
            remedy: problems.join("; "),
        }
    }

    fn found(login: DockerCredential, source: &str) -> Self {
        Credentials {
            login: Some(login),
            remedy: format!("check the login in {source}, and that it may read the image"),
        }
    }
}

/// The names under which a registry's login may be kept.
fn keys_of(registry: &str) -> Vec<&str> {
    match registry {
        "index.docker.io" => vec![DOCKER_HUB_KEY, registry],
        _ => vec![registry],
    }
}

/// Returns the login that Docker's configuration or one of its helpers has under `key`, or says
/// what is wrong with them.
fn from_docker(key: &str) -> Result<Option<DockerCredential>, String> {
    let Some(config) = read_docker_config()? else {
        return Ok(None);
    };
    let key = key.to_owned();
    let (sender, receiver) = mpsc::channel();
    // A helper may wait for ever, as for a passphrase that nobody is there to type.
    let _ = thread::Builder::new().spawn(move || {
        sender.send(docker_credential::get_credential_from_reader(
            config.as_bytes(),
            &key,
        ))
    });
    match receiver.recv_timeout(HELPER_TIMEOUT) {
        Ok(Ok(login)) => Ok(Some(login)),
        Ok(Err(error)) => describe(&error).map_or(Ok(None), Err),
        Err(_) => Err("Docker's credential helper did not answer".into()),
    }
}

/// Returns the text of Docker's `config.json`, if there is one.
fn read_docker_config() -> Result<Option<String>, String> {
    let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let in_home = || Some(env::home_dir()?.join(".docker"));
    let Some(folder) = named.map(PathBuf::from).or_else(in_home) else {
        return Ok(None);
    };
    let path = folder.join("config.json");
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{} cannot be read: {error}", path.display())),
    };
    // This follows a byte order mark.
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    if text.trim().is_empty() {
        return Ok(None);
    }
    match serde_json::from_str(&text) {
        Ok(config) => Ok(Some(without_blanks(config).to_string())),
        Err(error) => Err(format!(
            "{} is not JSON, at line {}",
            path.display(),
            error.line()
        )),
    }
}

/// Removes the fields that are empty strings, which Docker reads as absent.
fn without_blanks(value: Value) -> Value {
    let Value::Object(fields) = value else {
        return value;
    };
    let filled = fields.into_iter().filter(|(_, field)| field != "");
    filled
        .map(|(key, field)| (key, without_blanks(field)))
        .collect()
}

/// Says what is wrong with Docker's configuration, unless it merely has no login. A helper's output
/// is never repeated.
fn describe(error: &CredentialRetrievalError) -> Option<String> {
    use CredentialRetrievalError::*;
    match error {
        NoCredentialConfigured => None,
        HelperFailure { stdout, .. } if stdout.contains("credentials not found") => None,
        HelperFailure { helper, .. } => Some(format!("the credential helper {helper} failed")),
        HelperCommunicationError => Some("Docker's credential helper cannot be run".into()),
        MalformedHelperResponse => Some("Docker's credential helper gave no login".into()),
        _ => Some("its login in Docker's configuration is not valid".into()),
    }
}

fn from_pull_secret(
    registry: &str,
    secret: &SecretName,
    cluster: &dyn Lookup,
) -> Result<Option<DockerCredential>, LookupError> {
    let parse = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
    let logins = match secret.read(".dockerconfigjson", cluster)? {
        Some(config) => parse(config)["auths"].clone(),
        None => parse(secret.read(".dockercfg", cluster)?.unwrap_or_default()),
    };
    // Only the logins are passed on: a Secret must not choose a helper for this machine to run.
    let config = json!({"auths": without_blanks(logins)}).to_string();
    Ok(keys_of(registry)
        .into_iter()
        .find_map(|key| docker_credential::get_credential_from_reader(config.as_bytes(), key).ok()))
}

/// A Secret that a policy names.
pub struct SecretName {
    pub namespace: String,
    pub name: String,
}

impl SecretName {
    /// Reads `NAMESPACE/NAME`. A bare name is in Kyverno's namespace, which is `kyverno` unless
    /// `KYVERNO_NAMESPACE` says otherwise.
    pub fn of(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        let namespace = match namespace {
            "" => env::var("KYVERNO_NAMESPACE").unwrap_or_else(|_| "kyverno".into()),
            given => given.to_owned(),
        };
        SecretName {
            namespace,
            name: name.to_owned(),
        }
    }

    /// Returns the value under one key of the Secret, if it has that key.
    pub fn read(&self, key: &str, cluster: &dyn Lookup) -> Result<Option<Vec<u8>>, LookupError> {
        let secret = cluster.fetch(&Query::Get {
            api_version: "v1",
            resource: "secrets",
            namespace: &self.namespace,
            name: &self.name,
        })?;
        let encoded = secret.value().at(&["data", key]).as_str();
        Ok(encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()))
    }
}

impl std::fmt::Display for SecretName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}
