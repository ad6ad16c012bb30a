//! The fields that a search edits.

use kyverno_engine::schema::{Schema, Shape};
use kyverno_engine::{FieldRead, ReadStep, ResourceType, RuleInfo};

/// Returns the fields of `resource_type` that any of `rules` reads, each once, with the literals
/// of all the rules. Fields that the schema rules out are left out.
pub fn fields_read(
    rules: &[&RuleInfo],
    resource_type: &ResourceType,
    schema: Option<Schema<'_>>,
) -> Vec<FieldRead> {
    let mut fields: Vec<FieldRead> = Vec::new();
    for rule in rules.iter().filter(|rule| rule.matches(resource_type)) {
        for read in rule.reads_of(resource_type).fields() {
            let Some(path) = editable_path(&read.path, schema) else {
                continue;
            };
            match fields.iter_mut().find(|known| known.path == path) {
                Some(known) => known.literals.extend(read.literals.iter().cloned()),
                None => {
                    let mut field = read.clone();
                    field.path = path;
                    fields.push(field);
                }
            }
        }
    }
    fields
}

/// Rewrites a path so that "any item" only ever leads into a list. A policy also loops over the
/// keys of a map, and over a single value. The literals of such a loop belong to the map or the value.
fn editable_path(path: &[ReadStep], schema: Option<Schema<'_>>) -> Option<Vec<ReadStep>> {
    let Some(schema) = schema else {
        return Some(path.to_vec());
    };
    let mut editable = Vec::new();
    for step in path {
        let shape = schema.at(&editable)?.shape();
        if *step != ReadStep::AnyItem || matches!(shape, Shape::List | Shape::Any) {
            editable.push(step.clone());
        }
    }
    schema.at(&editable).map(|_| editable)
}
