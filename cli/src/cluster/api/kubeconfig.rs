//! Reads and merges kubeconfig files as kubectl does, and saves a user's new tokens.
//!
//! kubectl is written in Go, where a null, an empty string and a missing field are all the same.
//! It also writes such fields itself. So they are removed first, and only the entries that a scan
//! uses are then given their types: a strange entry for another cluster does no harm.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use kube::config::{AuthInfo, Cluster};
use kyverno_engine::Document;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_yaml::{Mapping, Value};

use crate::base::phrases::did_you_mean;
use crate::model::coverage::Gap;

/// The only fields that are not text, lists or maps.
const BOOLEAN_FIELDS: [&str; 3] = [
    "insecure-skip-tls-verify",
    "disable-compression",
    "provideClusterInfo",
];

/// The merged files. Of entries with the same name, the first file's counts.
#[derive(Default)]
pub struct Kubeconfig {
    pub current_context: Option<String>,
    contexts: BTreeMap<String, Entry>,
    clusters: BTreeMap<String, Entry>,
    users: BTreeMap<String, Entry>,
}

/// A context, cluster or user whose fields have not been checked yet.
struct Entry {
    fields: Mapping,
    /// The file that it is from. Relative paths start at that file's folder.
    file: PathBuf,
}

/// The names of the cluster and the user that a context pairs.
#[derive(Default, Deserialize)]
pub struct Context {
    pub cluster: Option<String>,
    pub user: Option<String>,
}

/// Where a user is defined, so that new tokens can be saved there.
#[derive(Clone)]
pub struct UserSource {
    pub file: PathBuf,
    pub name: String,
}

/// Why a kubeconfig file cannot be used. It never quotes the file, which holds credentials.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0} is not valid")]
    Syntax(usize),
    #[error("it is not valid")]
    Shape,
}

impl From<serde_yaml::Error> for KubeconfigError {
    fn from(error: serde_yaml::Error) -> Self {
        match error.location() {
            Some(location) => KubeconfigError::Syntax(location.line()),
            None => KubeconfigError::Shape,
        }
    }
}

impl Kubeconfig {
    /// Reads the file of `--kubeconfig`, or else those of `KUBECONFIG`, or else `~/.kube/config`.
    /// Returns `None` if there is none of them.
    pub fn find(flag: Option<&Path>) -> Result<Option<Self>, Gap> {
        let paths = paths(flag)?;
        let mut merged = Kubeconfig::default();
        for path in &paths {
            merged.add_file(path).map_err(|error| {
                let cause = format!("cannot read the kubeconfig {}: {error}", path.display());
                Gap::new(cause, "correct it, or pass --kubeconfig")
            })?;
        }
        Ok((!paths.is_empty()).then_some(merged))
    }

    fn add_file(&mut self, path: &Path) -> Result<(), KubeconfigError> {
        let file = std::path::absolute(path)?;
        for mut document in read_documents(path)? {
            remove_empty_fields(&mut document);
            if self.current_context.is_none() {
                self.current_context = document["current-context"].as_str().map(str::to_owned);
            }
            add_entries(&mut self.contexts, &document, "context", &file)?;
            add_entries(&mut self.clusters, &document, "cluster", &file)?;
            add_entries(&mut self.users, &document, "user", &file)?;
        }
        Ok(())
    }

    /// Returns the name of each context, in alphabetical order.
    pub fn context_names(&self) -> Vec<String> {
        self.contexts.keys().cloned().collect()
    }

    /// Returns the context with this name.
    pub fn context(&self, name: &str) -> Result<Context, Gap> {
        find_entry(&self.contexts, "context", name)?.typed("context", name)
    }

    /// Returns the cluster with this name, with the full path of its certificate authority.
    pub fn cluster(&self, name: &str) -> Result<Cluster, Gap> {
        let entry = find_entry(&self.clusters, "cluster", name)?;
        let mut cluster: Cluster = entry.typed("cluster", name)?;
        entry.resolve(cluster.certificate_authority.as_mut());
        Ok(cluster)
    }

    /// Whether a user of this name is defined.
    pub fn has_user(&self, name: &str) -> bool {
        self.users.contains_key(name)
    }

    /// Returns the user with this name, with the full path of each file that it names.
    pub fn user(&self, name: &str) -> Result<(AuthInfo, UserSource), Gap> {
        let entry = find_entry(&self.users, "user", name)?;
        let mut user: AuthInfo = entry.typed("user", name)?;
        entry.resolve(user.token_file.as_mut());
        entry.resolve(user.client_certificate.as_mut());
        entry.resolve(user.client_key.as_mut());
        // A command without a folder is looked for on the PATH.
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        entry.resolve(command.filter(|command| command.contains(std::path::MAIN_SEPARATOR)));
        let source = UserSource {
            file: entry.file.clone(),
            name: name.into(),
        };
        Ok((user, source))
    }
}

impl Entry {
    /// Gives the entry its type. serde's own message may quote a token, so only the field is named.
    fn typed<T: DeserializeOwned>(&self, noun: &str, name: &str) -> Result<T, Gap> {
        let parse = |fields: Mapping| serde_yaml::from_value::<T>(fields.into()).ok();
        parse(self.fields.clone()).ok_or_else(|| {
            let wrong_field = self.fields.iter().find(|(key, value)| {
                parse(Mapping::from_iter([((*key).clone(), (*value).clone())])).is_none()
            });
            let field = wrong_field.and_then(|(key, _)| key.as_str());
            let cause = format!(
                "the {noun} {name} in the kubeconfig {} has an invalid {}",
                self.file.display(),
                field.unwrap_or("field")
            );
            Gap::new(cause, "correct it")
        })
    }

    /// Makes a path that is relative to this entry's file absolute.
    fn resolve(&self, path: Option<&mut String>) {
        if let (Some(path), Some(folder)) = (path, self.file.parent()) {
            *path = folder.join(&path).to_string_lossy().into_owned();
        }
    }
}

impl UserSource {
    /// Returns the settings of the user's auth provider, as the file has them at this moment.
    pub fn provider_settings(&self) -> Result<BTreeMap<String, String>, KubeconfigError> {
        let mut documents = read_documents(&self.file)?;
        let settings = self.find_settings(&mut documents)?;
        remove_empty_fields(settings);
        Ok(serde_yaml::from_value(settings.clone())?)
    }

    /// Rewrites the file with new settings of the user's auth provider. Like kubectl, it writes in
    /// place, which keeps the file's owner, mode and links, and it does not keep comments.
    pub fn save_provider_settings(&self, changes: &[(&str, &str)]) -> Result<(), KubeconfigError> {
        let mut documents = read_documents(&self.file)?;
        let settings = self.find_settings(&mut documents)?;
        for (name, value) in changes {
            settings[*name] = Value::from(*value);
        }
        let mut texts = Vec::new();
        for document in documents {
            // The engine's writer quotes words such as `no`, which kubectl would read as booleans.
            let json = serde_json::to_string(&document).map_err(|_| KubeconfigError::Shape)?;
            let document = Document::from_json(&json).map_err(|_| KubeconfigError::Shape)?;
            texts.push(kyverno_engine::yaml::to_string(document.value()));
        }
        Ok(fs::write(&self.file, texts.join("---\n"))?)
    }

    fn find_settings<'d>(
        &self,
        documents: &'d mut [Value],
    ) -> Result<&'d mut Value, KubeconfigError> {
        documents
            .iter_mut()
            .filter_map(|document| document.get_mut("users")?.as_sequence_mut())
            .flatten()
            .find(|named| named["name"].as_str() == Some(&self.name))
            .and_then(|named| named.get_mut("user")?.get_mut("auth-provider"))
            .and_then(|provider| provider.get_mut("config"))
            .filter(|settings| settings.is_mapping())
            .ok_or(KubeconfigError::Shape)
    }
}

/// Returns the files to read. Those in `KUBECONFIG` that do not exist are left out.
fn paths(flag: Option<&Path>) -> Result<Vec<PathBuf>, Gap> {
    if let Some(path) = flag.filter(|path| !path.as_os_str().is_empty()) {
        return Ok(vec![path.to_owned()]);
    }
    let Some(listed) = env::var_os("KUBECONFIG").filter(|listed| !listed.is_empty()) else {
        let default = env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(default.into_iter().filter(|path| path.exists()).collect());
    };
    let existing: Vec<_> = env::split_paths(&listed)
        .filter(|path| path.exists())
        .collect();
    if existing.is_empty() {
        let cause = format!("no file in KUBECONFIG exists ({})", listed.display());
        return Err(Gap::new(cause, "correct it, or pass --kubeconfig"));
    }
    Ok(existing)
}

/// Returns the documents of a file, without the empty ones.
fn read_documents(path: &Path) -> Result<Vec<Value>, KubeconfigError> {
    let bytes = fs::read(path)?;
    // This follows a byte order mark, as in what PowerShell's `>` writes.
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(&text) {
        let mut document = Value::deserialize(document)?;
        document.apply_merge()?;
        settle_scalars(&mut document);
        match document {
            Value::Null => {}
            Value::Mapping(_) => documents.push(document),
            _ => return Err(KubeconfigError::Shape),
        }
    }
    Ok(documents)
}

/// Gives each scalar its field's type: `yes` is true for a switch, and an account's number is text.
fn settle_scalars(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.to_string().into(),
        Value::Sequence(items) => {
            for item in items {
                settle_scalars(item);
            }
        }
        Value::Mapping(fields) => {
            for (name, field) in fields {
                match name.as_str() {
                    Some("extensions" | "preferences") => {}
                    Some(name) if BOOLEAN_FIELDS.contains(&name) => settle_boolean(field),
                    _ => settle_scalars(field),
                }
            }
        }
        Value::Bool(boolean) => *value = boolean.to_string().into(),
        Value::Null | Value::String(_) | Value::Tagged(_) => {}
    }
}

/// Reads the booleans of YAML 1.1, which serde_yaml takes for text.
fn settle_boolean(value: &mut Value) {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("y" | "yes" | "on") => *value = true.into(),
        Some("n" | "no" | "off") => *value = false.into(),
        _ => {}
    }
}

/// Removes every field that is null or an empty string. What an extension holds is not ours to change.
fn remove_empty_fields(value: &mut Value) {
    match value {
        Value::Sequence(items) => {
            for item in items {
                remove_empty_fields(item);
            }
        }
        Value::Mapping(fields) => {
            fields.retain(|_, field| !field.is_null() && field.as_str() != Some(""));
            for (name, field) in fields {
                match field {
                    Value::Sequence(extensions) if name == "extensions" => {
                        extensions.retain(|named| !named["extension"].is_null());
                    }
                    _ => remove_empty_fields(field),
                }
            }
        }
        _ => {}
    }
}

/// Adds the entries of one of a document's lists, such as `users` for the noun `user`.
fn add_entries(
    entries: &mut BTreeMap<String, Entry>,
    document: &Value,
    noun: &str,
    file: &Path,
) -> Result<(), KubeconfigError> {
    let listed = match &document[format!("{noun}s")] {
        Value::Null => return Ok(()),
        listed => listed.as_sequence().ok_or(KubeconfigError::Shape)?,
    };
    for named in listed {
        let Some(name) = named["name"].as_str() else {
            continue;
        };
        let fields = match &named[noun] {
            Value::Null => Mapping::new(),
            fields => fields.as_mapping().ok_or(KubeconfigError::Shape)?.clone(),
        };
        let file = file.to_owned();
        entries.entry(name.into()).or_insert(Entry { fields, file });
    }
    Ok(())
}

fn find_entry<'e>(
    entries: &'e BTreeMap<String, Entry>,
    noun: &str,
    name: &str,
) -> Result<&'e Entry, Gap> {
    entries.get(name).ok_or_else(|| {
        let remedy = did_you_mean(name, entries.keys().map(String::as_str))
            .unwrap_or_else(|| format!("see `kubectl config get-{noun}s`"));
        Gap::new(format!("the kubeconfig has no {noun} {name}"), remedy)
    })
}
