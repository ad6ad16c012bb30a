//! From Kustomize's output back to the resource or the patch that sets a field.

use std::sync::Arc;

use kyverno_engine::{Document, FieldPath, Step, Value};

use super::FileOffset;
use crate::base::position::ObjectPlace;
use crate::base::text::Text;
use crate::model::field::child;

/// The local files that one overlay is built from.
#[derive(Debug)]
pub struct KustomizeFiles {
    /// The overlay's own kustomization. It answers for whatever no file spells out.
    pub kustomization: Arc<Text>,
    /// The objects of its resource files, and those of its bases.
    pub resources: Vec<Arc<SourceObject>>,
    /// Its strategic merge patches, and then those of its bases.
    pub patches: Vec<Arc<SourceObject>>,
}

/// An object, or a patch of one, as it is written in a file.
#[derive(Debug)]
pub struct SourceObject {
    pub text: Arc<Text>,
    pub place: ObjectPlace,
    pub object: Document,
}

/// How much of a field's path one source object has.
struct Followed<'a> {
    source: &'a SourceObject,
    /// The steps that it has, with its own indexes.
    path: FieldPath,
    /// What it has at the end of the whole path, or null.
    value: Value<'a>,
}

impl KustomizeFiles {
    /// Finds the file that gives a field its value or, for an absent field, the file that has most
    /// of the way to it. Without a field, the question is whether a file has the whole `spec`.
    pub(super) fn find(&self, built: Value<'_>, field: &FieldPath) -> FileOffset<'_> {
        let spec = [Step::Key("spec".into())];
        let steps = if field.0.is_empty() {
            &spec
        } else {
            &field.0[..]
        };
        let wanted = steps.iter().fold(built, child);
        let mut candidates = self.sources_of(built).map(|it| it.follow(built, steps));
        let found = if wanted.is_null() {
            candidates.max_by_key(|followed| followed.path.0.len())
        } else {
            candidates.find(|followed| followed.value == wanted)
        };
        let Some(Followed { source, path, .. }) = found else {
            return FileOffset {
                text: &self.kustomization,
                offset: 0,
            };
        };
        let path = if field.0.is_empty() { field } else { &path };
        FileOffset {
            text: &source.text,
            offset: source.text.locate(source.place, path, None),
        }
    }

    /// The patches of a built object, and then its resource. Overlays add prefixes and suffixes to
    /// names, so the resource is the one with the longest name that is part of the built one.
    fn sources_of(&self, built: Value<'_>) -> impl Iterator<Item = &SourceObject> {
        let resources = self.resources.iter().filter(|it| it.may_become(built));
        let resource = resources.max_by_key(|it| {
            let namespace = ["metadata", "namespace"];
            let shares_namespace = it.object.value().at(&namespace) == built.at(&namespace);
            (it.name().len(), shares_namespace)
        });
        let name = resource.map_or("", |resource| resource.name());
        let patches = self.patches.iter();
        let patches = patches.filter(move |it| it.may_become(built) && it.name().contains(name));
        patches.chain(resource).map(Arc::as_ref)
    }
}

impl SourceObject {
    fn name(&self) -> &str {
        self.object.value().str_at(&["metadata", "name"])
    }

    fn may_become(&self, built: Value<'_>) -> bool {
        self.object.value().at(&["kind"]) == built.at(&["kind"])
            && built.str_at(&["metadata", "name"]).contains(self.name())
    }

    /// Follows the path of a field of the built object. Items with a name are found by that name,
    /// since patches reorder lists.
    fn follow(&self, mut built: Value<'_>, steps: &[Step]) -> Followed<'_> {
        let mut path = FieldPath::default();
        let mut value = self.object.value();
        for step in steps {
            built = child(built, step);
            let own_step = match (step, built.get("name")) {
                (Step::Index(_), Some(name)) => {
                    let mut items = value.items().iter();
                    items
                        .position(|item| item.at(&["name"]) == name)
                        .map(Step::Index)
                }
                _ => Some(step.clone()),
            };
            value = own_step
                .as_ref()
                .map_or(Value::Null, |step| child(value, step));
            if value.is_null() {
                break;
            }
            path.0.extend(own_step);
        }
        Followed {
            source: self,
            path,
            value,
        }
    }
}
