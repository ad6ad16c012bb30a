//! What policies would do to a cluster, in a form that can be compared.

use std::collections::BTreeMap;

use kyverno_engine::{Effect, RuleInfo, Value, Verdict};

use crate::model::finding::Resource;
use crate::secrets::is_secret;

/// The fields of a generated object that no policy decides: the labels in which Kyverno names the
/// policy and the rule, and what the API server fills in anew when a clone is created.
const MANAGED_FIELDS: [&str; 7] = [
    ".metadata.creationTimestamp",
    ".metadata.generation",
    ".metadata.managedFields",
    ".metadata.resourceVersion",
    ".metadata.uid",
    ".metadata.labels.generate.kyverno.io/",
    ".metadata.labels.app.kubernetes.io/managed-by",
];

/// What some policies would change, generate and delete because of one object.
#[derive(Clone, Default)]
pub struct Effects<'a> {
    /// The mutations of the object and of other targets. Consecutive ones of one object are joined.
    mutations: Vec<Mutation<'a>>,
    generated: Vec<Value<'a>>,
    pub deletes: bool,
    /// The first rule that had any of these effects.
    pub first_rule: Option<&'a RuleInfo>,
}

/// One object before and after some rules changed it.
#[derive(Clone, Copy)]
struct Mutation<'a> {
    before: Value<'a>,
    after: Value<'a>,
}

/// One field of one object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldName {
    /// As `namespace/Kind/name`.
    pub object: String,
    pub is_in_secret: bool,
    /// Such as `.spec.containers[0].image`.
    pub path: String,
}

/// The new value of each field that is written. `None` stands for a field that is removed.
pub type WrittenFields<'a> = BTreeMap<FieldName, Option<Value<'a>>>;

impl<'a> Effects<'a> {
    pub(super) fn add(&mut self, verdict: &'a Verdict<'a>) {
        for effect in verdict.effects {
            self.first_rule.get_or_insert(verdict.rule);
            match *effect {
                Effect::Patch { before, after } | Effect::PatchTarget { before, after } => {
                    match self
                        .mutations
                        .iter_mut()
                        .find(|earlier| earlier.after == before)
                    {
                        Some(earlier) => earlier.after = after,
                        None => self.mutations.push(Mutation { before, after }),
                    }
                }
                Effect::Generate(object) => self.generated.push(object),
                Effect::Delete => self.deletes = true,
                _ => {}
            }
        }
    }

    /// Whether anything would be changed, generated or deleted.
    pub(super) fn does_something(&self) -> bool {
        self.deletes || !self.generated.is_empty() || !self.mutated_fields().is_empty()
    }

    /// Returns the fields that the mutations change. Whole objects cannot be compared, since they
    /// also hold the work of the policies that ran earlier.
    pub(super) fn mutated_fields(&self) -> WrittenFields<'a> {
        let mut fields = WrittenFields::new();
        for Mutation { before, after } in &self.mutations {
            collect_changes(
                FieldName::root(*before),
                Some(*before),
                Some(*after),
                &mut fields,
            );
        }
        fields
    }

    /// Returns the fields of the generated objects, without those that Kyverno or the server sets.
    pub(super) fn generated_fields(&self) -> WrittenFields<'a> {
        let mut fields = WrittenFields::new();
        for object in &self.generated {
            collect_changes(FieldName::root(*object), None, Some(*object), &mut fields);
        }
        fields.retain(|field, _| {
            field.path != ".metadata.labels"
                && !MANAGED_FIELDS
                    .iter()
                    .any(|managed| field.path.starts_with(managed))
        });
        fields
    }
}

impl FieldName {
    fn root(object: Value<'_>) -> Self {
        FieldName {
            object: Resource::of(object).path(),
            is_in_secret: is_secret(object),
            path: String::new(),
        }
    }

    fn child(&self, step: &str) -> Self {
        FieldName {
            path: format!("{}{step}", self.path),
            ..self.clone()
        }
    }
}

/// Adds the innermost fields, at or below `field`, that differ between `before` and `after`.
fn collect_changes<'a>(
    field: FieldName,
    before: Option<Value<'a>>,
    after: Option<Value<'a>>,
    fields: &mut WrittenFields<'a>,
) {
    if before == after {
        return;
    }
    let mut new_children = children(after);
    if new_children.is_empty() {
        fields.insert(field, after);
        return;
    }
    for (step, old) in children(before) {
        collect_changes(
            field.child(&step),
            Some(old),
            new_children.remove(&step),
            fields,
        );
    }
    for (step, new) in new_children {
        collect_changes(field.child(&step), None, Some(new), fields);
    }
}

/// Returns a map's values by `.key`, or a list's items by `[index]`.
fn children(value: Option<Value<'_>>) -> BTreeMap<String, Value<'_>> {
    let value = value.unwrap_or_default();
    let entries = value
        .entries()
        .iter()
        .map(|(key, child)| (format!(".{key}"), *child));
    let items = value
        .items()
        .iter()
        .enumerate()
        .map(|(index, item)| (format!("[{index}]"), *item));
    entries.chain(items).collect()
}
