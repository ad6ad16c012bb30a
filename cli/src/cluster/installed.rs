//! The policies, bindings and exceptions that are installed in a cluster.

use std::collections::BTreeSet;

use kyverno_engine::{Arena, Document, ResourceType, Value};

use super::catalog::{Catalog, GroupVersion};
use super::filter::{Pattern, any_claims};
use super::page::PageError;
use super::pager::List;
use super::read_ahead::ReadAhead;
use super::scan::{discovery_gap, page_gap};
use super::{Cluster, ClusterScope, namespaces};
use crate::model::coverage::{Coverage, Gap};

const KYVERNO_GROUPS: [&str; 2] = ["kyverno.io", "policies.kyverno.io"];
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Everything,
    Exceptions,
}

impl Wanted {
    /// Cleanup and deleting policies are left out: they say nothing of whether an object is good.
    fn includes(self, ResourceType { group, kind, .. }: &ResourceType) -> bool {
        let is_policy = match group.as_str() {
            "kyverno.io" => kind == "ClusterPolicy" || kind == "Policy",
            "policies.kyverno.io" => kind.ends_with("Policy") && !kind.ends_with("DeletingPolicy"),
            ADMISSION_GROUP => kind.contains("AdmissionPolicy"),
            _ => return false,
        };
        kind == "PolicyException" || is_policy && self == Wanted::Everything
    }
}

#[derive(Debug, Default)]
pub struct Installed {
    /// In a fixed order.
    pub documents: Vec<Document>,
    /// Why there may be others. The coverage has been told.
    pub gaps: Vec<Gap>,
}

impl Cluster {
    pub fn installed(&self, args: &ClusterScope, wanted: Wanted, coverage: &Coverage) -> Installed {
        let mut documents = Vec::new();
        let gaps = self.read_installed(args, wanted, coverage, &mut documents);
        // A missing policy or exception bears on objects of any kind, in any namespace.
        let gaps: Vec<_> = gaps.into_iter().map(|gap| gap.within("", "")).collect();
        gaps.iter().for_each(|gap| coverage.gap(gap.clone()));
        Installed { documents, gaps }
    }

    fn read_installed(
        &self,
        args: &ClusterScope,
        wanted: Wanted,
        coverage: &Coverage,
        found: &mut Vec<Document>,
    ) -> Vec<Gap> {
        let holds_policies =
            |group: &str| KYVERNO_GROUPS.contains(&group) || group == ADMISSION_GROUP;
        let catalog = match self.catalog(|_, group| holds_policies(&group.group)) {
            Ok(catalog) => catalog,
            Err(failure) => return vec![discovery_gap(&failure)],
        };
        let unavailable = catalog
            .unavailable
            .iter()
            .filter(|group| holds_policies(&group.group));
        let mut gaps: Vec<_> = unavailable.map(GroupVersion::gap).collect();
        let scanned = Pattern::each(&args.filter.namespace);
        let excusing = Pattern::each(&args.exception_namespace);
        let homes = |resource_type: &ResourceType| {
            if resource_type.kind == "PolicyException" {
                &excusing
            } else {
                &scanned
            }
        };
        let mut arena = Arena::new();
        for (list, page) in ReadAhead::start(self, catalog.installed_lists(args, wanted)) {
            let patterns = homes(&list.resource_type);
            let keep = |_: &Arena, object: Value<'_>| {
                if lives_in(object, patterns) && !is_derived(object) {
                    found.push(Document::new(object));
                }
            };
            if let Err(error) = page
                .map_err(PageError::from)
                .and_then(|page| page.for_each(&mut arena, keep))
            {
                gaps.push(page_gap(&list, &error));
            }
        }
        namespaces::check_exist(self, &excusing, coverage);
        gaps
    }
}

/// Whether an object that was installed is one that [`Cluster::installed`] would give for these flags.
pub fn is_wanted(object: Value<'_>, args: &ClusterScope, wanted: Wanted) -> bool {
    let is_exception = object.str_at(&["kind"]) == "PolicyException";
    let homes = if is_exception {
        &args.exception_namespace
    } else {
        &args.filter.namespace
    };
    (is_exception || wanted == Wanted::Everything) && lives_in(object, &Pattern::each(homes))
}

fn lives_in(object: Value<'_>, namespaces: &[Pattern]) -> bool {
    let home = object.str_at(&["metadata", "namespace"]);
    home.is_empty() || any_claims(namespaces, home)
}

impl Catalog {
    /// Each type in its preferred version. Named namespaces are listed alone, which a Role can allow.
    pub fn installed_lists(&self, args: &ClusterScope, wanted: Wanted) -> Vec<List> {
        let mut types: Vec<_> = self
            .served
            .iter()
            .filter(|served| wanted.includes(&served.resource_type))
            .collect();
        types.sort_by_key(|served| served.storage());
        types.dedup_by_key(|served| served.storage());
        let mut lists = Vec::new();
        for resource_type in types.into_iter().map(|served| &served.resource_type) {
            let is_exception = resource_type.kind == "PolicyException";
            let patterns = Pattern::each(if is_exception {
                &args.exception_namespace
            } else {
                &args.filter.namespace
            });
            let places = if !resource_type.namespaced
                || patterns.is_empty()
                || patterns.iter().any(Pattern::is_glob)
            {
                BTreeSet::from([""])
            } else {
                patterns
                    .iter()
                    .map(|pattern| pattern.text.as_str())
                    .filter(|name| namespaces::is_valid(name))
                    .collect()
            };
            lists.extend(
                places
                    .into_iter()
                    .map(|namespace| List::new(resource_type, namespace)),
            );
        }
        lists
    }
}

/// Kyverno can copy one of its policies into a Kubernetes admission policy, which would report everything twice.
fn is_derived(object: Value<'_>) -> bool {
    let group_of = |owner: &Value<'_>| {
        owner
            .str_at(&["apiVersion"])
            .split('/')
            .next()
            .map(str::to_owned)
    };
    let mut owners = object
        .at(&["metadata", "ownerReferences"])
        .items()
        .iter()
        .filter_map(group_of);
    object.str_at(&["apiVersion"]).starts_with(ADMISSION_GROUP)
        && owners.any(|group| KYVERNO_GROUPS.contains(&&*group))
}
