//! Which fields of the judged object a selection reads. See [`crate::reads`].

use crate::Value;
use crate::go::wildcard;
use crate::reads::{Origins, ReadStep, Recorder};

/// Returns each `resources` block of a classic `match` or `exclude`.
pub(crate) fn resource_filters(selection: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let any = selection.at(&["any"]).items();
    let all = selection.at(&["all"]).items();
    let filters = any.iter().chain(all).copied().chain([selection]);
    filters.map(|filter| filter.at(&["resources"]))
}

/// Records what a classic `match` or `exclude` reads.
pub(crate) fn record_selection(selection: Value<'_>, recorder: &mut Recorder) {
    for filter in resource_filters(selection) {
        for (key, wanted) in filter.entries() {
            match *key {
                "name" | "names" => {
                    record_metadata_field("name", *wanted, recorder);
                    recorder.read_field(&["metadata", "generateName"]);
                }
                "namespaces" => record_metadata_field("namespace", *wanted, recorder),
                "namespaceSelector" => recorder.read_field(&["metadata", "namespace"]),
                "selector" => record_label_selector(*wanted, recorder),
                "annotations" => {
                    for (name, value) in wanted.entries() {
                        record_entry("annotations", name, *value, recorder);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Records that a field of `metadata` is compared with the `wanted` values.
pub(crate) fn record_metadata_field(key: &str, wanted: Value<'_>, recorder: &mut Recorder) {
    recorder.compute([Origins::field(&["metadata", key]), Origins::literal(wanted)]);
}

/// Records the labels that a selector tests.
pub(crate) fn record_label_selector(selector: Value<'_>, recorder: &mut Recorder) {
    for (name, value) in selector.at(&["matchLabels"]).entries() {
        record_entry("labels", name, *value, recorder);
    }
    for requirement in selector.at(&["matchExpressions"]).items() {
        let name = requirement.str_at(&["key"]);
        record_entry("labels", name, requirement.at(&["values"]), recorder);
    }
}

/// Records that one label or annotation, whose name may be a wildcard, is compared with `wanted`.
fn record_entry(map: &str, name: &str, wanted: Value<'_>, recorder: &mut Recorder) {
    let step = if wildcard::contains(name) {
        ReadStep::AnyKey
    } else {
        ReadStep::Key(name.into())
    };
    let entry = recorder.step(&Origins::field(&["metadata", map]), &step);
    recorder.compute([entry, Origins::literal(wanted)]);
}
