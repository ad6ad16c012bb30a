//! `kyverno create scan-role`: the least RBAC for a scan. The scan's own planner says what it lists.

mod grants;
mod lookups;
mod offline;

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kyverno_engine::{Document, PolicySet, ResourceType, RuleInfo};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::cluster::access::{self, NamespaceScope};
use crate::cluster::catalog::Catalog;
use crate::cluster::pager::List;
use crate::cluster::{Cluster, ClusterArgs, Wanted, discovery_gap, kyverno};
use crate::model::coverage::{Coverage, Gap};
use crate::publish::{self, Api, PublishArgs};
use crate::setup::args::PolicyArgs;
use crate::setup::policies::FALLBACK_POLICY;
use crate::setup::policy_filter::PolicyFilter;
use grants::{Grant, Grants};
use lookups::Lookups;

/// The longest that a CronJob's name can be.
const NAME_LIMIT: usize = 52;
const NAMESPACE_LIMIT: usize = 63;
/// The groups and plurals of Kubernetes' own workloads, among which top owners are looked for.
const WORKLOADS: [(&str, &str); 8] = [
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "daemonsets"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
    ("batch", "cronjobs"),
    ("batch", "jobs"),
];

#[derive(Debug, clap::Args)]
#[group(id = "scan")]
pub struct Args {
    /// The scan's policies [default: builtin:baseline, or with --cluster those installed there]
    #[arg(value_name = "POLICY")]
    pub policies: Vec<String>,

    /// The name of the ServiceAccount, and of every object that is printed
    #[arg(long, default_value = "kyverno-scan", value_parser = label::<NAME_LIMIT>)]
    pub name: String,

    /// The namespace of the ServiceAccount
    #[arg(long, value_name = "NAMESPACE", default_value = "default", value_parser = label::<NAMESPACE_LIMIT>)]
    pub install_namespace: String,

    /// Ask the cluster which kinds it serves, rather than guess at those that are not built in
    #[arg(short, long)]
    cluster: bool,

    #[command(flatten)]
    pub policy: PolicyArgs,

    #[command(flatten)]
    pub policy_filter: PolicyFilter,

    #[command(flatten)]
    pub scope: ClusterArgs,

    /// Scan the objects with these names: NAME or KIND/NAME, which may be globs
    #[arg(
        short,
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Cluster filters"
    )]
    pub resource: Vec<String>,

    #[command(flatten)]
    pub publishing: PublishArgs,
}

/// What a scan does that its [`Args`] do not show.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub is_sharded: bool,
    pub finds_owners: bool,
}

/// What a scan has to be given.
pub struct Requirements {
    pub roles: Vec<Value>,
    /// The policies and exceptions that were named, as opposed to those that the scan finds in the cluster.
    pub documents: Vec<Document>,
}

impl Args {
    /// Works out the roles, and loads the policies. A gap in `coverage` means that the roles may fall
    /// short.
    pub fn requirements(&self, extras: Extras, coverage: &Coverage) -> Result<Requirements> {
        if self.scope.connection.has_several() {
            return Err(Error::Usage(
                "roles are made for one cluster: give one --context".into(),
            ));
        }
        let refuse = |gap: Gap| Error::Usage(gap.to_string());
        let cluster = self
            .cluster
            .then(|| Cluster::connect(&self.scope.connection, coverage))
            .transpose()
            .map_err(refuse)?;
        let discovered = cluster
            .as_ref()
            .map(|cluster| cluster.catalog(|_, _| false))
            .transpose();
        let discovered = discovered.map_err(|failure| refuse(discovery_gap(&failure)))?;
        let (policies, documents) = self.load(cluster.as_ref(), coverage)?;
        let rules: Vec<_> = policies
            .rules()
            .iter()
            .filter(|rule| !rule.admission_only)
            .collect();
        let catalog = discovered.unwrap_or_else(|| offline::catalog(&rules, coverage).into());

        let mut grants = self.to_judge(&catalog, &rules, coverage);
        if extras.finds_owners {
            grant_owners(&mut grants);
        }
        let namespaces = NamespaceScope::of(&self.scope.filter);
        let is_sharded = extras.is_sharded || self.scope.filter.shard.is_some();
        if is_sharded && namespaces.named_namespaces().is_none() {
            grants.reads.insert(Grant::list(None, "", "namespaces"));
        }
        if let Some(wanted) = self.installed() {
            grants.reads.extend(
                catalog
                    .installed_lists(&self.scope.scope(&self.resource), wanted)
                    .iter()
                    .map(listing),
            );
        }
        // Without a cluster to ask, only a scan that takes a ClusterRole anyway is allowed to look.
        let may_find_kyverno = match &cluster {
            Some(cluster) => matches!(cluster.kyverno_controller(), Ok(Some(_))),
            None => namespaces.named_namespaces().is_none(),
        };
        if may_find_kyverno {
            grants.reads.insert(Grant {
                name: Some(kyverno::DEPLOYMENT_NAME.into()),
                ..Grant::list(None, "apps", "deployments")
            });
        }
        if let Some(asked) = self.publishing.publish {
            let served = self
                .cluster
                .then(|| Api::served(asked, &catalog))
                .transpose()
                .map_err(Error::Usage)?;
            let apis = Api::candidates(served.or(asked));
            self.grant_publishing(&apis, &namespaces, &mut grants);
        }
        self.warn(&grants, &namespaces, coverage);
        Ok(Requirements {
            roles: grants.manifests(&self.name, &self.install_namespace),
            documents,
        })
    }

    /// Says which of the cluster's own policies and exceptions the scan reads, if any.
    fn installed(&self) -> Option<Wanted> {
        let exceptions = (!self.scope.exception_namespace.is_empty()).then_some(Wanted::Exceptions);
        if self.cluster && self.policies.is_empty() {
            Some(Wanted::Everything)
        } else {
            exceptions
        }
    }

    /// Returns all the policies that the scan would run, and the documents of those that it must be
    /// given because the cluster does not have them.
    fn load(
        &self,
        cluster: Option<&Cluster>,
        coverage: &Coverage,
    ) -> Result<(PolicySet, Vec<Document>)> {
        let fallback = [FALLBACK_POLICY.into()];
        let mut named = &self.policies[..];
        if named.is_empty() && cluster.is_none() {
            coverage.notice(format!(
                "using {FALLBACK_POLICY}; name policies, or add --cluster to use the cluster's"
            ));
            named = &fallback;
        }
        let installed = match (cluster, self.installed()) {
            (Some(cluster), Some(wanted)) => Some((
                cluster.installed(&self.scope.scope(&self.resource), wanted, coverage),
                wanted,
            )),
            (None, Some(_)) => {
                return Err(Error::Usage(
                    "--exception-namespace needs --cluster here".into(),
                ));
            }
            (_, None) => None,
        };
        for gap in installed.iter().flat_map(|(found, _)| &found.gaps) {
            coverage.gap(gap.clone());
        }
        let asked = self.policy.sources(named, self.policy_filter.clone(), &[]);
        let loaded = asked.load(&asked.files(coverage), installed.as_ref(), coverage);
        let mut sources = loaded.documents;
        if let Some((found, _)) = &installed {
            sources.retain(|source| {
                found
                    .documents
                    .iter()
                    .all(|document| document.value() != source.value())
            });
        }
        // The scan falls back by itself, for as long as the cluster has no policies.
        sources.retain(|source| {
            !named.is_empty() || source.value().str_at(&["kind"]) == "PolicyException"
        });
        Ok((loaded.set, sources))
    }

    /// Returns the grants for listing the objects to judge, and for the rules' lookups.
    fn to_judge(&self, catalog: &Catalog, rules: &[&RuleInfo], coverage: &Coverage) -> Grants {
        let lists = access::lists(catalog, &self.scope.filter, &self.resource, rules, coverage);
        if lists.is_empty() && coverage.is_complete() {
            coverage.gap(Gap::new(
                "the scan would check nothing",
                "check the policies and the filters",
            ));
        }
        let mut grants = Grants::default();
        grants.reads.extend(lists.iter().map(listing));
        let lookups = Lookups {
            catalog,
            allow_http: self.policy.allow_http,
            allow_registries: self.policy.registry,
            coverage,
        };
        for rule in rules {
            let judged = lists
                .iter()
                .filter(|list| rule.matches(&list.resource_type));
            let namespaces: BTreeSet<_> = judged.map(List::namespace).collect();
            if !namespaces.is_empty() {
                lookups.grant(rule, &namespaces, &mut grants);
            }
        }
        grants
    }

    /// Adds one rule for reports to each role that needs one.
    fn grant_publishing(&self, apis: &[Api], namespaces: &NamespaceScope, grants: &mut Grants) {
        let namespaced: Vec<_> = apis.iter().map(|api| api.report_type(true)).collect();
        let mut everywhere = Vec::new();
        match namespaces.named_namespaces() {
            Some(names) => {
                for name in names {
                    grants.add_rule(Some(name), to_publish(&namespaced));
                }
            }
            None => everywhere = namespaced,
        }
        if publish::is_cluster_wide(&self.scope.filter) {
            everywhere.extend(apis.iter().map(|api| api.report_type(false)));
        }
        if !everywhere.is_empty() {
            grants.add_rule(None, to_publish(&everywhere));
        }
    }

    /// Gives a notice if the roles are wider than the user may expect.
    fn warn(&self, grants: &Grants, namespaces: &NamespaceScope, coverage: &Coverage) {
        if grants.reads.iter().any(Grant::reads_secrets) {
            coverage.notice(
                "the role can read Secrets, and so can whoever may run a Pod as its ServiceAccount",
            );
        }
        if !self.scope.filter.namespace.is_empty() && namespaces.named_namespaces().is_none() {
            coverage.notice("a glob in -n takes a ClusterRole; name each namespace to get Roles");
        }
    }
}

/// Returns the grant that a list takes.
fn listing(list: &List) -> Grant {
    Grant::list(
        list.namespace(),
        &list.resource_type.group,
        &list.resource_type.plural,
    )
}

/// Allows listing the controllers of workloads, wherever a workload is listed.
fn grant_owners(grants: &mut Grants) {
    let namespaces: BTreeSet<_> = grants
        .reads
        .iter()
        .filter(|grant| WORKLOADS.contains(&(&grant.group, &grant.resource)))
        .map(|grant| grant.namespace.clone())
        .collect();
    for namespace in namespaces {
        for (group, plural) in WORKLOADS {
            if plural != "pods" {
                grants
                    .reads
                    .insert(Grant::list(namespace.as_deref(), group, plural));
            }
        }
    }
}

/// Returns the rule that allows publishing reports of these types.
fn to_publish(reports: &[ResourceType]) -> PolicyRule {
    let groups: BTreeSet<_> = reports.iter().map(|report| report.group.clone()).collect();
    let plurals: BTreeSet<_> = reports.iter().map(|report| report.plural.clone()).collect();
    PolicyRule {
        api_groups: Some(groups.into_iter().collect()),
        resources: Some(plurals.into_iter().collect()),
        verbs: publish::VERBS.map(String::from).into(),
        ..PolicyRule::default()
    }
}

/// Parses a name that must be a DNS label of at most `LIMIT` characters.
fn label<const LIMIT: usize>(text: &str) -> Result<String, String> {
    let is_allowed =
        |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    if (1..=LIMIT).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text
    {
        Ok(text.into())
    } else {
        Err(format!(
            "expected at most {LIMIT} lower-case letters, digits and inner hyphens"
        ))
    }
}
