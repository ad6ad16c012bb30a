//! The permissions that policies' lookups take.

use std::collections::BTreeSet;

use kyverno_engine::{Need, ResourceType, RuleInfo};
use serde_json::json;

use super::grants::{Grant, Grants};
use crate::cluster::api::address::Address;
use crate::cluster::catalog::Catalog;
use crate::model::coverage::Coverage;

pub struct Lookups<'a> {
    pub catalog: &'a Catalog,
    pub allow_http: bool,
    pub coverage: &'a Coverage,
}

impl Lookups<'_> {
    /// `namespaces` are the namespaces in which the rule judges objects, or the empty one for everywhere.
    pub fn grant(&self, rule: &RuleInfo, namespaces: &BTreeSet<&str>, grants: &mut Grants) {
        let warn = |text: String| {
            self.coverage
                .notice(format!("policy {} {text}", rule.policy.name))
        };
        for need in &rule.needs {
            let grant = match need {
                Need::Objects {
                    api_version,
                    resource,
                    namespace,
                    name,
                } => self.objects(api_version, resource, namespace, name),
                Need::Api { path, post }
                    if path.trim_start_matches('/').starts_with("api") || is_open(path) =>
                {
                    request(&Address::of(path), *post)
                }
                Need::Api { path, .. } => {
                    let path = Address::of(path).path;
                    grants.rules.push((
                        String::new(),
                        json!({ "nonResourceURLs": [path], "verbs": ["get"] }),
                    ));
                    continue;
                }
                Need::GlobalContext(name) => {
                    warn(format!(
                        "reads the GlobalContextEntry {name}; add a rule for what that entry fetches"
                    ));
                    request(
                        &Address::of(&format!("/apis/kyverno.io/v2/globalcontextentries/{name}")),
                        false,
                    )
                }
                Need::Http if !self.allow_http => {
                    warn("calls a URL, so the scan is incomplete without --allow-http".into());
                    continue;
                }
                _ => continue,
            };
            if is_open(&grant.group) || is_open(&grant.resource) || is_unknown_path(need, &grant) {
                warn(format!(
                    "looks up {}, which is known only at run time; add a rule for it",
                    describe(need)
                ));
            } else if !grant.resource.is_empty() {
                grants.reads.extend(settle(&grant, namespaces));
            }
        }
    }

    fn objects(&self, api_version: &str, resource: &str, namespace: &str, name: &str) -> Grant {
        let known = self
            .catalog
            .find(if api_version == "*" { "" } else { api_version }, resource);
        let resource_type = known
            .map(|served| (*served.resource_type).clone())
            .unwrap_or_else(|| {
                let mut guessed = ResourceType::guess(
                    if api_version == "*" {
                        "*/*"
                    } else {
                        api_version
                    },
                    resource,
                );
                if !resource.starts_with(char::is_uppercase) {
                    guessed.plural = resource.into();
                }
                guessed
            });
        Grant {
            namespace: if resource_type.namespaced {
                namespace.into()
            } else {
                String::new()
            },
            group: resource_type.group,
            resource: resource_type.plural,
            name: name.into(),
            verb: if name.is_empty() { "list" } else { "get" },
        }
    }
}

/// A request for discovery, which every user may make, has no resource.
fn request(address: &Address<'_>, is_post: bool) -> Grant {
    let Some(target) = address.target else {
        return Grant::default();
    };
    Grant {
        namespace: target.namespace.unwrap_or_default().into(),
        group: target.group.into(),
        resource: target.rbac_resource(),
        name: target.name.unwrap_or_default().into(),
        verb: if is_post {
            "create"
        } else {
            address.read_verb()
        },
    }
}

/// A namespace that is known only at run time is taken to be the judged object's, and such a name to be any.
fn settle(grant: &Grant, namespaces: &BTreeSet<&str>) -> Vec<Grant> {
    // A Role can allow reading the Namespace that it is in.
    let is_own_namespace =
        grant.group.is_empty() && grant.resource == "namespaces" && is_open(&grant.name);
    let name = if is_open(&grant.name) {
        ""
    } else {
        &grant.name
    };
    let within = |namespace: &str| Grant {
        namespace: namespace.into(),
        name: name.into(),
        ..grant.clone()
    };
    match &*grant.namespace {
        namespace if namespace == "*" || is_own_namespace => {
            namespaces.iter().copied().map(within).collect()
        }
        namespace if is_open(namespace) => vec![within("")],
        namespace => vec![within(namespace)],
    }
}

fn is_unknown_path(need: &Need, grant: &Grant) -> bool {
    grant.resource.is_empty() && matches!(need, Need::Api { path, .. } if is_open(path))
}

/// Whether part of the text is known only at run time.
fn is_open(text: &str) -> bool {
    text.contains('*')
}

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
