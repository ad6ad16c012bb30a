//! Making a manifest into the object that policies see.

use kyverno_engine::{Arena, Document, ResourceType, Value, yaml};

use super::emptiness::is_meant_as_object;
use super::repository::Role;
use super::{Entry, Files, Manifest};
use crate::base::fault::Fault;
use crate::base::text::Text;

/// Fields that a template may leave without a value, and that then hold no entries.
const MAP_FIELDS: [&str; 6] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "data",
    "stringData",
];

/// Checks the header of a manifest, and returns its object.
fn resource<'a>(arena: &'a Arena, manifest: &Manifest<'a>) -> Result<Value<'a>, Fault> {
    let object = manifest.value;
    for path in [
        &["apiVersion"][..],
        &["kind"],
        &["metadata", "name"],
        &["metadata", "namespace"],
    ] {
        if !matches!(object.at(path), Value::Str(_) | Value::Null) {
            return Err(manifest.fault(
                &path.join("/"),
                format!("{} is not a string; put it in quotes", path.join(".")),
            ));
        }
    }
    if let Some(absent) = ["apiVersion", "kind"]
        .into_iter()
        .find(|field| object.str_at(&[field]).is_empty())
    {
        return Err(manifest.fault(
            absent,
            format!("not a Kubernetes object: it has no {absent}"),
        ));
    }
    if !object
        .str_at(&["kind"])
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return Err(manifest.fault("kind", "a kind has only ASCII letters, digits and hyphens"));
    }
    if !matches!(object.at(&["metadata"]), Value::Map(_) | Value::Null) {
        return Err(manifest.fault("metadata", "metadata is not a map; check its indentation"));
    }
    Ok(with_empty_maps(arena, object).unwrap_or(object))
}

/// Whether an object asks Flux to install a chart.
fn is_helm_release(object: Value<'_>) -> bool {
    object.str_at(&["kind"]) == "HelmRelease"
        && object.str_at(&["apiVersion"]).contains("fluxcd.io/")
}

/// Whether the kind is written like `pod` or `POD`, as only that of a custom resource can be.
fn has_miscased_kind(object: Value<'_>) -> bool {
    let kind = object.str_at(&["kind"]);
    let is_miscased = kind.starts_with(|letter: char| letter.is_ascii_lowercase())
        || kind.len() > 1 && kind.bytes().all(|byte| byte.is_ascii_uppercase());
    is_miscased && !object.str_at(&["apiVersion"]).contains('.')
}

/// Returns `value` with its null [`MAP_FIELDS`] made empty, or `None` if it has none.
fn with_empty_maps<'a>(arena: &'a Arena, value: Value<'a>) -> Option<Value<'a>> {
    let mut items = None;
    let mut entries = None;
    for (at, item) in value.items().iter().enumerate() {
        if let Some(changed) = with_empty_maps(arena, *item) {
            items.get_or_insert_with(|| value.items().to_vec())[at] = changed;
        }
    }
    for (at, (key, child)) in value.entries().iter().enumerate() {
        let emptied = (child.is_null() && MAP_FIELDS.contains(key)).then(|| arena.map(&[]));
        if let Some(changed) = emptied.or_else(|| with_empty_maps(arena, *child)) {
            entries.get_or_insert_with(|| value.entries().to_vec())[at].1 = changed;
        }
    }
    items
        .map(|items| arena.list(&items))
        .or_else(|| entries.map(|entries| arena.map(&entries)))
}

impl Files {
    /// Returns the object of a manifest in `entry`. A faulty one is a gap. What is no Kubernetes
    /// object at all is only a notice in a folder, which may hold other YAML too.
    pub fn resource<'a>(
        &self,
        arena: &'a Arena,
        entry: &Entry,
        manifest: &Manifest<'a>,
    ) -> Option<Value<'a>> {
        if !entry.named && !is_meant_as_object(manifest.value) {
            // Charts and overlays are expected to have other YAML, such as values and patches.
            if matches!(entry.role, Role::Plain) {
                self.coverage.notice(format!(
                    "passed over what is no Kubernetes object in {}",
                    manifest.text.name
                ));
            }
            return None;
        }
        if is_helm_release(manifest.value) {
            self.coverage
                .notice("HelmReleases are not rendered: what their charts install is not checked");
        }
        if has_miscased_kind(manifest.value) {
            let message = "Kubernetes has no such kind; check its case";
            self.coverage.warning(manifest.fault("kind", message));
        }
        let object = resource(arena, manifest)
            .map_err(|fault| self.report_in(entry, manifest.text, fault))
            .ok()?;
        Some(self.with_namespace(arena, object))
    }

    /// Puts an object that names no namespace in the default one, unless its kind is cluster-scoped.
    fn with_namespace<'a>(&self, arena: &'a Arena, object: Value<'a>) -> Value<'a> {
        if !object.str_at(&["metadata", "namespace"]).is_empty() {
            return object;
        }
        if self.compat().cluster_scoped_objects_have_no_namespace()
            && !self.types().of(object).namespaced
        {
            return object;
        }
        let namespace = arena.str(self.options.namespace());
        arena.with(object, &["metadata", "namespace"], Value::Str(namespace))
    }

    /// Reads every object that the arguments name into memory.
    pub fn resources(&self, arguments: &[String]) -> Vec<Document> {
        self.resources_in(&self.manifests(arguments))
    }

    /// Reads every object of these files into memory.
    pub fn resources_in(&self, entries: &[Entry]) -> Vec<Document> {
        let mut objects = Vec::new();
        for entry in entries {
            if let Some(text) = self.text(entry) {
                self.read_resources(entry, &text, &mut objects);
            }
        }
        objects
    }

    fn read_resources(&self, entry: &Entry, text: &Text, objects: &mut Vec<Document>) {
        for document in yaml::documents(&text.content) {
            let arena = Arena::new();
            match Manifest::read_objects(&arena, text, document) {
                Ok(document) => document.flatten(&arena, &mut |item| {
                    objects.extend(self.resource(&arena, entry, &item).map(Document::new));
                }),
                Err(fault) => self.report_in(entry, text, fault),
            }
        }
    }
}

/// What files say about types of object, in place of a cluster's discovery.
#[derive(Clone, Debug, Default)]
pub struct Types(Vec<KnownType>);

/// The type that objects with this `apiVersion` and `kind` count as.
#[derive(Clone, Debug)]
struct KnownType {
    api_version: String,
    kind: String,
    resource_type: ResourceType,
}

impl Types {
    /// Makes objects of this `apiVersion` and `kind` count as `resource_type`.
    pub fn insert(&mut self, api_version: &str, kind: &str, resource_type: ResourceType) {
        self.0.push(KnownType {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            resource_type,
        });
    }

    /// Learns the plural and scope of a CustomResourceDefinition's kind.
    pub fn define(&mut self, definition: Value<'_>) {
        let spec = definition.at(&["spec"]);
        let kind = spec.str_at(&["names", "kind"]);
        let plural = spec.str_at(&["names", "plural"]);
        for version in spec.at(&["versions"]).items() {
            let api_version = format!("{}/{}", spec.str_at(&["group"]), version.str_at(&["name"]));
            let defined = ResourceType::new(
                &api_version,
                kind,
                plural,
                spec.str_at(&["scope"]) != "Cluster",
            );
            self.insert(&api_version, kind, defined);
        }
    }

    /// Returns the type of an object: the last one that was given for its kind, or else a guess.
    pub fn of(&self, object: Value<'_>) -> ResourceType {
        let api_version = object.str_at(&["apiVersion"]);
        let kind = object.str_at(&["kind"]);
        let known = self
            .0
            .iter()
            .rfind(|known| known.api_version == api_version && known.kind == kind);
        known.map_or_else(
            || ResourceType::guess(api_version, kind),
            |known| known.resource_type.clone(),
        )
    }
}
