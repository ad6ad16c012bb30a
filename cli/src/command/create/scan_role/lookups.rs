//! The permissions that policies' lookups take.
//!
//! In what a rule [needs](Need), a `*` stands for a part that is known only at run time.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kyverno_engine::{Need, ResourceType, RuleInfo};

use super::grants::{Grant, Grants};
use crate::cluster::api::address::Address;
use crate::cluster::catalog::Catalog;
use crate::model::coverage::Coverage;
use crate::registry::SecretName;

/// Works out what the lookups of rules must be allowed.
pub struct Lookups<'a> {
    pub catalog: &'a Catalog,
    pub allow_http: bool,
    pub allow_registries: bool,
    pub coverage: &'a Coverage,
}

impl Lookups<'_> {
    /// Adds to `grants` what the lookups of `rule` take, or gives a notice where it cannot tell.
    /// `namespaces` are those in which the rule judges objects, with `None` for the whole cluster.
    pub fn grant(&self, rule: &RuleInfo, namespaces: &BTreeSet<Option<&str>>, grants: &mut Grants) {
        for need in &rule.needs {
            let grant = match need {
                Need::Objects {
                    api_version,
                    resource,
                    namespace,
                    name,
                } => Some(self.to_read_objects(api_version, resource, namespace, name)),
                Need::Api { path, post } if is_api_path(path) || has_variable(path) => {
                    to_request(path, *post)
                }
                Need::Api { path, .. } => {
                    grants.add_rule(None, to_get_url(path));
                    continue;
                }
                Need::GlobalContext(name) => {
                    self.warn(rule, &format!("reads the GlobalContextEntry {name}; add a rule for what that entry fetches"));
                    to_request(
                        &format!("/apis/kyverno.io/v2/globalcontextentries/{name}"),
                        false,
                    )
                }
                Need::Http if !self.allow_http => {
                    self.warn(
                        rule,
                        "calls a URL, so the scan is incomplete without --allow-http",
                    );
                    continue;
                }
                Need::Registry if !self.allow_registries => {
                    self.warn(
                        rule,
                        "reads images, so the scan may be incomplete without --registry",
                    );
                    continue;
                }
                Need::ImageSecret(name) if name.contains("{{") => {
                    self.warn(rule, "names a Secret with a variable; add a rule to get it");
                    continue;
                }
                Need::ImageSecret(name) => {
                    let SecretName { namespace, name } = SecretName::of(name);
                    Some(self.to_read_objects("v1", "secrets", &namespace, &name))
                }
                _ => continue,
            };
            let is_unknown = match &grant {
                Some(grant) => has_variable(&grant.group) || has_variable(&grant.resource),
                None => matches!(need, Need::Api { path, .. } if has_variable(path)),
            };
            if is_unknown {
                let what = describe(need);
                self.warn(
                    rule,
                    &format!("looks up {what}, which is known only at run time; add a rule for it"),
                );
            } else if let Some(grant) = grant {
                grants.reads.extend(without_variables(grant, namespaces));
            }
        }
    }

    fn warn(&self, rule: &RuleInfo, text: &str) {
        self.coverage
            .notice(format!("policy {} {text}", rule.policy.name));
    }

    /// Returns the grant for a [`Need::Objects`] with these fields.
    fn to_read_objects(
        &self,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Grant {
        let resource_type = self.resource_type(api_version, resource);
        let is_in_namespace = resource_type.namespaced && !namespace.is_empty();
        Grant {
            namespace: is_in_namespace.then(|| namespace.into()),
            group: resource_type.group,
            resource: resource_type.plural,
            name: (!name.is_empty()).then(|| name.into()),
            verb: if name.is_empty() { "list" } else { "get" },
        }
    }

    /// Finds a type by its kind or its plural, or else guesses it.
    fn resource_type(&self, api_version: &str, resource: &str) -> ResourceType {
        let is_any_version = api_version == "*";
        let wanted = if is_any_version { "" } else { api_version };
        if let Some(served) = self.catalog.find(wanted, resource) {
            return (*served.resource_type).clone();
        }
        let mut guessed =
            ResourceType::guess(if is_any_version { "*/*" } else { api_version }, resource);
        if !resource.starts_with(char::is_uppercase) {
            guessed.plural = resource.into();
        }
        guessed
    }
}

fn is_api_path(path: &str) -> bool {
    path.trim_start_matches('/').starts_with("api")
}

/// Returns the grant for a request to an API path. Returns `None` if the path names no resource, as
/// those of discovery do, which every user may read.
fn to_request(path: &str, is_post: bool) -> Option<Grant> {
    let address = Address::of(path);
    let target = address.target.as_ref()?;
    Some(Grant {
        namespace: target.namespace.map(String::from),
        group: target.group.into(),
        resource: target.rbac_resource(),
        name: target.name.map(String::from),
        verb: if is_post {
            "create"
        } else {
            address.read_verb()
        },
    })
}

/// Returns the rule that allows reading a path outside the APIs, such as `/healthz`.
fn to_get_url(path: &str) -> PolicyRule {
    PolicyRule {
        non_resource_urls: Some(vec![Address::of(path).path.into()]),
        verbs: vec!["get".into()],
        ..PolicyRule::default()
    }
}

/// Replaces the parts of a grant that are known only at run time. Such a name becomes any name. A
/// namespace that is one variable is taken to be the judged object's, and so one of `namespaces`.
fn without_variables(mut grant: Grant, namespaces: &BTreeSet<Option<&str>>) -> Vec<Grant> {
    let had_variable_name = grant.name.take_if(|name| has_variable(name)).is_some();
    // A Role can allow reading the Namespace that it is in.
    let is_own_namespace =
        had_variable_name && grant.group.is_empty() && grant.resource == "namespaces";
    if is_own_namespace || grant.namespace.as_deref() == Some("*") {
        return namespaces
            .iter()
            .map(|namespace| Grant {
                namespace: namespace.map(String::from),
                ..grant.clone()
            })
            .collect();
    }
    grant.namespace.take_if(|namespace| has_variable(namespace));
    vec![grant]
}

/// Whether part of the text is known only at run time.
fn has_variable(text: &str) -> bool {
    text.contains('*')
}

/// Names what is looked up, for a notice.
fn describe(need: &Need) -> String {
    match need {
        Need::Objects {
            api_version,
            resource,
            ..
        } => format!("{api_version}/{resource}"),
        Need::Api { path, .. } => path.clone(),
        other => format!("{other:?}"),
    }
}
