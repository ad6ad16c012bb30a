//! Kyverno's `resourceFilters`: the objects that its admission controller lets pass unchecked.

use kyverno_engine::{ResourceType, Target, wildcard_matches};
use serde::{Deserialize, Serialize};

/// One entry of `resourceFilters`, such as `[*/*,kube-system,*]`. Each part may hold wildcards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceFilter {
    /// A kind, written as in a rule's `match`.
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ResourceFilter {
    /// Whether Kyverno lets this object pass unchecked. `namespace` is as in its metadata.
    pub fn matches(&self, resource_type: &ResourceType, namespace: &str, name: &str) -> bool {
        let is_object =
            wildcard_matches(&self.namespace, namespace) && wildcard_matches(&self.name, name);
        // A filter for what is in a namespace covers the Namespace too.
        let is_namespace = resource_type.group.is_empty()
            && resource_type.kind == "Namespace"
            && wildcard_matches(&self.namespace, name);
        (is_object || is_namespace)
            && Target::of_kind(&self.kind).is_some_and(|kind| kind.matches(resource_type))
    }

    /// Reads the entries of `resourceFilters`. Text outside brackets is ignored.
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        let entries = text.split('[').skip(1);
        let entries = entries.filter_map(|rest| Some(rest.split_once(']')?.0));
        entries.map(ResourceFilter::parse).collect()
    }

    fn parse(entry: &str) -> Self {
        let mut parts = entry.split(',').map(str::to_owned);
        ResourceFilter {
            kind: parts.next().unwrap_or_default(),
            namespace: parts.next().unwrap_or_default(),
            name: parts.next().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_covers_its_objects_and_their_namespace() {
        let text = "[Event,*,*]\n[*/*,kube-system,*] [Pod/binding,*,*][ClusterRole,*,kyverno:*]";
        let filters = ResourceFilter::parse_all(text);
        for (kind, namespace, name, expected) in [
            ("Event", "shop", "a", true),
            ("Pod", "kube-system", "a", true),
            ("Namespace", "", "kube-system", true),
            ("Pod", "shop", "a", false),
            ("ClusterRole", "", "kyverno:core", true),
            ("ClusterRole", "", "admin", false),
        ] {
            let resource_type = ResourceType::guess("v1", kind);
            let mut filters = filters.iter();
            let is_filtered = filters.any(|filter| filter.matches(&resource_type, namespace, name));
            assert_eq!(is_filtered, expected, "{kind} {namespace}/{name}");
        }
    }
}
