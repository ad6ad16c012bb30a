//! What a registry says of an image: its digest, manifest and configuration.

use serde_json::{Value, json};

use super::repository::items;
use super::{Manifest, RegistryFailure, Repository};

impl Repository<'_> {
    /// Fetches the manifest or index of the image for which this repository was opened.
    pub fn resolve(&self) -> Result<Manifest, RegistryFailure> {
        let manifest = self.manifest(self.name.identifier())?;
        manifest.ok_or_else(|| RegistryFailure::NoSuchImage(self.full_name()))
    }

    /// Describes the image, given what [`resolve`](Self::resolve) gave. Of an index, the manifest
    /// and the configuration are those for linux/amd64. `imageRegistry` and CEL have different
    /// names for some fields, and the answer has both.
    pub fn describe(&self, reference: &str, top: Manifest) -> Result<Value, RegistryFailure> {
        let is_index = top.json["manifests"].is_array();
        let manifest = if is_index {
            self.for_linux_amd64(&top.json)?
        } else {
            top.json.clone()
        };
        let config = self.parse(&self.blob(&manifest["config"])?)?;
        let mut data = json!({
            "image": reference,
            "resolvedImage": self.name.with_digest(&top.digest),
            "registry": self.name.registry,
            "repository": self.name.repository,
            "identifier": self.name.identifier(),
            "digest": top.digest,
            "manifestList": top.json,
            "manifest": manifest,
            "configData": config,
            "config": config,
        });
        if let Some(tag) = &self.name.tag {
            data["tag"] = json!(tag);
        }
        if is_index {
            data["imageIndex"] = top.json;
        }
        Ok(data)
    }

    fn for_linux_amd64(&self, index: &Value) -> Result<Value, RegistryFailure> {
        let is_wanted = |entry: &&Value| {
            let platform = &entry["platform"];
            platform.is_null() || (platform["os"] == "linux" && platform["architecture"] == "amd64")
        };
        let missing = || RegistryFailure::NoSuchPlatform(self.full_name());
        let entry = items(&index["manifests"]).iter().find(is_wanted);
        let manifest = self.child(entry.ok_or_else(missing)?)?;
        Ok(manifest.ok_or_else(missing)?.json)
    }

    fn full_name(&self) -> String {
        let name = self.name;
        match &name.digest {
            Some(digest) => name.with_digest(digest),
            None => format!(
                "{}/{}:{}",
                name.registry,
                name.repository,
                name.identifier()
            ),
        }
    }
}
