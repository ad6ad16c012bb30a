//! `kyverno create scan-role`: the least RBAC for a scan. The scan's own planner says what it lists.

mod grants;
mod lookups;
mod offline;

use std::collections::BTreeSet;

use kyverno_engine::{Document, PolicySet, RuleInfo};
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::cluster::access::{self, NamespaceScope};
use crate::cluster::catalog::Catalog;
use crate::cluster::pager::List;
use crate::cluster::{Cluster, ClusterArgs, Wanted, discovery_gap};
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
    pub choice: PolicyFilter,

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

/// What a scan has to be given.
pub struct Requirements {
    pub roles: Vec<Value>,
    /// The policies and exceptions that were named, as opposed to those that the scan finds in the cluster.
    pub documents: Vec<Document>,
}

impl Args {
    /// A gap in `coverage` means that the roles may fall short.
    pub fn requirements(&self, is_sharded: bool, coverage: &Coverage) -> Result<Requirements> {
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
        let reach = NamespaceScope::of(&self.scope.filter);
        if (is_sharded || self.scope.filter.shard.is_some()) && reach.named_namespaces().is_none() {
            grants.reads.insert(Grant {
                resource: "namespaces".into(),
                verb: "list",
                ..Grant::default()
            });
        }
        if let Some(wanted) = self.installed() {
            grants.reads.extend(
                catalog
                    .installed_lists(&self.scope.scope(&self.resource), wanted)
                    .iter()
                    .map(listing),
            );
        }
        if let Some(asked) = self.publishing.publish {
            let served = self
                .cluster
                .then(|| Api::served(asked, &catalog))
                .transpose()
                .map_err(Error::Usage)?;
            grants
                .rules
                .extend(to_publish(&Api::candidates(served.or(asked)), &reach));
        }
        self.warn(&grants, &reach, coverage);
        Ok(Requirements {
            roles: grants.manifests(&self.name, &self.install_namespace),
            documents,
        })
    }

    /// What the scan reads of the cluster's own policies and exceptions.
    fn installed(&self) -> Option<Wanted> {
        let exceptions = (!self.scope.exception_namespace.is_empty()).then_some(Wanted::Exceptions);
        if self.cluster && self.policies.is_empty() {
            Some(Wanted::Everything)
        } else {
            exceptions
        }
    }

    fn load(
        &self,
        cluster: Option<&Cluster>,
        coverage: &Coverage,
    ) -> Result<(PolicySet, Vec<Document>)> {
        let (mut named, fallback) = (&self.policies[..], [FALLBACK_POLICY.into()]);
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
        installed
            .iter()
            .flat_map(|(found, _)| &found.gaps)
            .for_each(|gap| coverage.gap(gap.clone()));
        let asked = self.policy.sources(named, self.choice.clone(), &[]);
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

    fn to_judge(&self, catalog: &Catalog, rules: &[&RuleInfo], coverage: &Coverage) -> Grants {
        let lists = access::lists(catalog, &self.scope.filter, &self.resource, rules, coverage);
        if lists.is_empty() && coverage.is_complete() {
            coverage.gap(Gap::new(
                "the scan would check nothing",
                "check the policies and the filters",
            ));
        }
        let mut grants = Grants {
            reads: lists.iter().map(listing).collect(),
            ..Grants::default()
        };
        let lookups = Lookups {
            catalog,
            allow_http: self.policy.allow_http,
            coverage,
        };
        for rule in rules {
            let judged = lists
                .iter()
                .filter(|list| rule.matches(&list.resource_type));
            let namespaces: BTreeSet<_> = judged
                .map(|list| list.namespace().unwrap_or_default())
                .collect();
            if !namespaces.is_empty() {
                lookups.grant(rule, &namespaces, &mut grants);
            }
        }
        grants
    }

    fn warn(&self, grants: &Grants, reach: &NamespaceScope, coverage: &Coverage) {
        if grants.reads.iter().any(Grant::reads_secrets) {
            coverage.notice(
                "the role can read Secrets, and so can whoever may run a Pod as its ServiceAccount",
            );
        }
        if !self.scope.filter.namespace.is_empty() && reach.named_namespaces().is_none() {
            coverage.notice("a glob in -n takes a ClusterRole; name each namespace to get Roles");
        }
    }
}

fn listing(list: &List) -> Grant {
    let (group, resource) = (
        list.resource_type.group.clone(),
        list.resource_type.plural.clone(),
    );
    Grant {
        namespace: list.namespace().unwrap_or_default().into(),
        group,
        resource,
        name: String::new(),
        verb: "list",
    }
}

/// One rule for each role that needs one, with its namespace.
fn to_publish(apis: &[Api], reach: &NamespaceScope) -> Vec<(String, Value)> {
    let named = reach.named_namespaces();
    let cluster_wide = [
        named.is_none().then_some(true),
        reach.includes_cluster_scoped().then_some(false),
    ];
    let mut scopes = vec![(
        String::new(),
        cluster_wide.into_iter().flatten().collect::<Vec<_>>(),
    )];
    scopes.extend(
        named
            .into_iter()
            .flatten()
            .map(|namespace| (namespace, vec![true])),
    );
    let rule = |scopes: &[bool]| {
        let types = || {
            apis.iter()
                .flat_map(|api| scopes.iter().map(|namespaced| api.report_type(*namespaced)))
        };
        let groups: BTreeSet<_> = types().map(|report| report.group).collect();
        let resources: BTreeSet<_> = types().map(|report| report.plural).collect();
        json!({ "apiGroups": groups, "resources": resources, "verbs": publish::VERBS })
    };
    scopes
        .into_iter()
        .filter(|(_, scopes)| !scopes.is_empty())
        .map(|(place, scopes)| (place, rule(&scopes)))
        .collect()
}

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
