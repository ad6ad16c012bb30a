//! The policies, bindings and exceptions that are installed in a cluster.

use std::collections::BTreeSet;

use kyverno_engine::{Arena, Document, ResourceType, Value, split_api_version};

use super::catalog::{Catalog, GroupVersion};
use super::list::List;
use super::page::PageError;
use super::pattern::{Pattern, given, is_glob, match_and_remember};
use super::read_ahead::ReadAhead;
use super::scan::{discovery_gap, page_gap};
use super::{Cluster, ClusterScope, namespaces};
use crate::model::coverage::{Coverage, Gap, Scope};

const KYVERNO_GROUPS: [&str; 2] = ["kyverno.io", "policies.kyverno.io"];
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
const EXCEPTION: &str = "PolicyException";

/// Which of a cluster's own documents a scan uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Policies, bindings and exceptions.
    Everything,
    Exceptions,
}

impl Wanted {
    /// Whether objects of this type are wanted. Cleanup and deleting policies never are: they say
    /// nothing of whether an object is good.
    fn includes(self, resource_type: &ResourceType) -> bool {
        let kind = &resource_type.kind;
        let is_policy = match resource_type.group.as_str() {
            "kyverno.io" => kind == "ClusterPolicy" || kind == "Policy",
            "policies.kyverno.io" => kind.ends_with("Policy") && !kind.ends_with("DeletingPolicy"),
            ADMISSION_GROUP => kind.contains("AdmissionPolicy"),
            _ => return false,
        };
        kind == EXCEPTION || (is_policy && self == Wanted::Everything)
    }
}

/// The documents that were read from a cluster.
#[derive(Debug, Default)]
pub struct Installed {
    /// Their order is the same in every run.
    pub documents: Vec<Document>,
    /// Why there may be others. These have been recorded in the coverage.
    pub gaps: Vec<Gap>,
}

impl Installed {
    /// Tells `coverage` which exceptions are among the documents, so that it can say what they excused.
    pub fn record_exceptions(&self, coverage: &Coverage) {
        for document in self.documents.iter().map(Document::value) {
            if is_exception(document) {
                let metadata = document.at(&["metadata"]);
                coverage
                    .uses_exception(metadata.str_at(&["namespace"]), metadata.str_at(&["name"]));
            }
        }
    }

    /// Whether there is a policy of Kyverno's, as opposed to one of Kubernetes' own.
    pub fn has_kyverno_policies(&self) -> bool {
        self.documents
            .iter()
            .map(Document::value)
            .any(|document| KYVERNO_GROUPS.contains(&group_of(document)) && !is_exception(document))
    }
}

impl Cluster {
    /// Reads the `wanted` documents in `scope`. What cannot be read is a gap.
    pub fn installed(
        &self,
        scope: &ClusterScope,
        wanted: Wanted,
        coverage: &Coverage,
    ) -> Installed {
        let mut installed = match self.catalog(|_, group| holds_policies(group)) {
            Ok(catalog) => self.read_installed(&catalog, scope, wanted, coverage),
            Err(failure) => Installed {
                documents: Vec::new(),
                gaps: vec![discovery_gap(&failure)],
            },
        };
        for gap in &mut installed.gaps {
            // A missing policy or exception bears on objects of any kind, in any namespace.
            *gap.scope = Scope::default();
            coverage.gap(gap.clone());
        }
        installed
    }

    fn read_installed(
        &self,
        catalog: &Catalog,
        scope: &ClusterScope,
        wanted: Wanted,
        coverage: &Coverage,
    ) -> Installed {
        let mut installed = Installed::default();
        for group in &catalog.unavailable {
            if holds_policies(group) {
                installed.gaps.push(group.gap());
            }
        }
        let of_policies = Pattern::each(&scope.filter.namespace);
        let of_exceptions = Pattern::each(&scope.exception_namespace);
        let mut arena = Arena::new();
        for (list, page) in ReadAhead::start(self, catalog.installed_lists(scope, wanted), None) {
            let namespaces = match list.resource_type.kind.as_str() {
                EXCEPTION => &of_exceptions,
                _ => &of_policies,
            };
            let outcome = page.map_err(PageError::from).and_then(|page| {
                page.for_each(&mut arena, |_, object| {
                    if lives_in(object, namespaces) && !is_copy_of_kyverno_policy(object) {
                        installed.documents.push(Document::new(object));
                    }
                })
            });
            if let Err(error) = outcome {
                installed.gaps.push(page_gap(&list, &error));
            }
        }
        namespaces::check_names_exist(self, &of_exceptions, coverage);
        installed
    }
}

impl Catalog {
    /// Whether Kyverno's policy types are defined, so that Kyverno itself is likely to run.
    pub fn serves_kyverno(&self) -> bool {
        let mut types = self.served.iter().map(|served| &served.resource_type);
        types.any(|it| KYVERNO_GROUPS.contains(&it.group.as_str()) && it.kind.ends_with("Policy"))
    }

    /// Returns the lists of the `wanted` documents, each type in its preferred version. Named
    /// namespaces are listed one by one, which a Role can allow.
    pub fn installed_lists(&self, scope: &ClusterScope, wanted: Wanted) -> Vec<List> {
        let mut types: Vec<_> = self
            .served
            .iter()
            .filter(|served| wanted.includes(&served.resource_type))
            .collect();
        types.sort_by_key(|served| served.storage());
        types.dedup_by_key(|served| served.storage());
        let mut lists = Vec::new();
        for served in types {
            let whole = List::of(&served.resource_type);
            let names: BTreeSet<_> =
                given(namespaces_of(&served.resource_type.kind, scope)).collect();
            let has_glob = names.iter().copied().any(is_glob);
            if !served.resource_type.namespaced || names.is_empty() || has_glob {
                lists.push(whole);
                continue;
            }
            for name in names.into_iter().filter(|name| namespaces::is_valid(name)) {
                lists.push(whole.clone().in_namespace(Some(name)));
            }
        }
        lists
    }
}

/// Whether [`Cluster::installed`] would give this document for `scope`.
pub fn is_wanted(document: Value<'_>, scope: &ClusterScope, wanted: Wanted) -> bool {
    let namespaces = Pattern::each(namespaces_of(document.str_at(&["kind"]), scope));
    (is_exception(document) || wanted == Wanted::Everything) && lives_in(document, &namespaces)
}

/// Whether a document is a policy exception, of either of Kyverno's groups.
pub fn is_exception(document: Value<'_>) -> bool {
    document.str_at(&["kind"]) == EXCEPTION
}

/// Returns the flag's values that say in which namespaces documents of this kind count.
fn namespaces_of<'s>(kind: &str, scope: &'s ClusterScope) -> &'s [String] {
    match kind {
        EXCEPTION => &scope.exception_namespace,
        _ => &scope.filter.namespace,
    }
}

/// Whether a document is cluster-scoped, or in one of `namespaces`.
fn lives_in(document: Value<'_>, namespaces: &[Pattern]) -> bool {
    let namespace = document.str_at(&["metadata", "namespace"]);
    namespace.is_empty() || match_and_remember(namespaces, namespace)
}

fn holds_policies(group: &GroupVersion) -> bool {
    KYVERNO_GROUPS.contains(&group.group.as_str()) || group.group == ADMISSION_GROUP
}

/// Returns the API group of an object, or of a reference to one.
fn group_of(object: Value<'_>) -> &str {
    split_api_version(object.str_at(&["apiVersion"])).0
}

/// Whether this is a Kubernetes admission policy that Kyverno made of one of its own. With both,
/// everything would be reported twice.
fn is_copy_of_kyverno_policy(object: Value<'_>) -> bool {
    let mut owners = object.at(&["metadata", "ownerReferences"]).items().iter();
    group_of(object) == ADMISSION_GROUP
        && owners.any(|owner| KYVERNO_GROUPS.contains(&group_of(*owner)))
}
