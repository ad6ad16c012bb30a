//! The files that a scheduled scan reads, and the ConfigMap that holds them.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kyverno_engine::{Document, yaml};

use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;

/// Where the Pod has the files.
pub const FOLDER: &str = "/etc/kyverno";
const POLICIES: &str = "policies.yaml";
const EXCEPTIONS: &str = "exceptions.yaml";
/// How much a ConfigMap can hold.
const CONFIG_MAP_BYTES: usize = 1 << 20;
/// Above this size, plain `kubectl apply` may fail: it copies the object into an annotation, which
/// holds 256 KiB.
const CLIENT_SIDE_BYTES: usize = 200 << 10;
/// How much of the end of a file's name is kept in its key, which may have 253 characters.
const NAME_CHARS: usize = 200;

#[derive(Default)]
pub struct Files {
    /// The content of each file, by its key in the ConfigMap.
    by_key: BTreeMap<String, Vec<u8>>,
    /// The paths of the user's files that were copied.
    copied: Vec<String>,
}

impl Files {
    /// Adds one file of policies and one of exceptions, each in the order of their names.
    pub fn add_policies(&mut self, documents: &[Document]) {
        let mut objects: Vec<_> = documents.iter().map(Document::value).collect();
        objects.sort_by_key(|object| {
            let name = object.str_at(&["metadata", "name"]);
            let namespace = object.str_at(&["metadata", "namespace"]);
            (name, namespace, object.str_at(&["kind"]))
        });
        for object in objects {
            let is_exception = object.str_at(&["kind"]) == "PolicyException";
            let key = if is_exception { EXCEPTIONS } else { POLICIES };
            let text = format!("---\n{}", yaml::to_string(object));
            self.by_key
                .entry(key.into())
                .or_default()
                .extend(text.bytes());
        }
    }

    /// Adds a copy of the user's file at `path`, and returns its path in the Pod. The key has a
    /// number, since files of different folders may share a name.
    pub fn add_copy(&mut self, path: &str, content: Vec<u8>) -> String {
        self.copied.push(path.into());
        let name = Path::new(path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let name = name.replace(
            |letter: char| !letter.is_ascii_alphanumeric() && letter != '.',
            "-",
        );
        let end = &name[name.len().saturating_sub(NAME_CHARS)..];
        let key = format!("{}-{end}", self.copied.len());
        let path_in_pod = format!("{FOLDER}/{key}");
        self.by_key.insert(key, content);
        path_in_pod
    }

    /// The path in the Pod of the file of policies, if there are any.
    pub fn policies_path(&self) -> Option<String> {
        self.path_of(POLICIES)
    }

    /// The path in the Pod of the file of exceptions, if there are any.
    pub fn exceptions_path(&self) -> Option<String> {
        self.path_of(EXCEPTIONS)
    }

    fn path_of(&self, key: &str) -> Option<String> {
        self.by_key
            .contains_key(key)
            .then(|| format!("{FOLDER}/{key}"))
    }

    /// Makes the ConfigMap, or returns `None` if there is no file. Fails if the files do not fit.
    pub fn into_config_map(
        self,
        metadata: ObjectMeta,
        coverage: &Coverage,
    ) -> Result<Option<ConfigMap>> {
        if self.by_key.is_empty() {
            return Ok(None);
        }
        self.check_size(coverage)?;
        if !self.copied.is_empty() {
            coverage.notice(format!(
                "the ConfigMap holds a copy of {}: print and apply the manifests again after a change",
                self.copied.join(", ")
            ));
        }
        let mut texts = BTreeMap::new();
        let mut others = BTreeMap::new();
        for (key, content) in self.by_key {
            match String::from_utf8(content) {
                Ok(text) => _ = texts.insert(key, text),
                Err(error) => _ = others.insert(key, ByteString(error.into_bytes())),
            }
        }
        Ok(Some(ConfigMap {
            metadata,
            data: Some(texts),
            binary_data: Some(others),
            immutable: None,
        }))
    }

    fn check_size(&self, coverage: &Coverage) -> Result<()> {
        let bytes: usize = self.by_key.values().map(Vec::len).sum();
        if bytes > CONFIG_MAP_BYTES {
            let copies = match self.copied.as_slice() {
                [] => String::new(),
                paths => format!(" and {}", paths.join(", ")),
            };
            return Err(Error::usage(format!(
                "the policies{copies} take {bytes} bytes, and a ConfigMap holds {CONFIG_MAP_BYTES}; \
                 install the policies in the cluster and give --cluster in their place, or pass on smaller files"
            )));
        }
        if bytes > CLIENT_SIDE_BYTES {
            coverage.notice("the ConfigMap is large: apply it with `kubectl apply --server-side`");
        }
        Ok(())
    }
}
