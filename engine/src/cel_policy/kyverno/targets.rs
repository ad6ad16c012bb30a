//! `targetMatchConstraints`: the stored objects that a MutatingPolicy changes.

use crate::cel::{Error, Scope, Type};
use crate::cel_policy::compiler::{Code, Compiler};
use crate::cel_policy::matching::MatchResources;
use crate::cel_policy::subject::{Subject, fetch_if_present};
use crate::go::wildcard;
use crate::inputs::Operation;
use crate::policy::{Node, Parsed};
use crate::{Need, Query, ResourceType, Target, Value};

/// A compiled `targetMatchConstraints`.
pub(super) struct Targets {
    constraints: MatchResources,
    /// Each type to list, with its `apiVersion`.
    types: Vec<(String, Target)>,
    /// An expression that gives one target or a list of them. If there is one, nothing is listed.
    expression: Option<Code>,
}

impl Targets {
    /// Compiles the field. Returns `None` when it names no targets.
    pub(super) fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Option<Self>> {
        node.expect_fields(&format!("expression {}", MatchResources::FIELDS))?;
        let constraints = MatchResources::read_known_fields(node)?.for_any_operation();
        compiler.need(constraints.needs());
        if !node.field("expression").str()?.is_empty() {
            let expression =
                Some(compiler.compile(&node.field("expression"), &[Type::Map, Type::List])?);
            return Ok(Some(Targets {
                constraints,
                types: Vec::new(),
                expression,
            }));
        }
        if node.field("resourceRules").items()?.is_empty() {
            return Ok(None);
        }
        let mut targets = constraints.targets();
        targets.sort();
        targets.dedup();
        let with_api_version = |target: Target| {
            (
                format!("{}/{}", target.group, target.version)
                    .trim_start_matches('/')
                    .into(),
                target,
            )
        };
        let types: Vec<(String, _)> = targets.into_iter().map(with_api_version).collect();
        compiler.need(types.iter().map(|(api_version, target)| Need::Objects {
            api_version: api_version.clone(),
            resource: target.plural.clone(),
            namespace: String::new(),
            name: String::new(),
        }));
        Ok(Some(Targets {
            constraints,
            types,
            expression: None,
        }))
    }

    /// Fetches the targets for one trigger.
    pub(super) fn find<'a>(
        &'a self,
        trigger: &Subject<'_, 'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Vec<Value<'a>>, Error<'a>> {
        let run = trigger.run;
        if let Some(code) = &self.expression {
            let found = scope
                .evaluate(&code.expression)
                .and_then(|found| found.to_value(run.arena));
            let found = found.map_err(|error| code.blame(run.arena, error))?;
            return Ok(match found.get("items").unwrap_or(found) {
                Value::List(objects) => objects.to_vec(),
                Value::Null => Vec::new(),
                _ => vec![found],
            });
        }
        let mut found = Vec::new();
        for (api_version, target) in &self.types {
            if wildcard::contains(api_version) || wildcard::contains(&target.plural) {
                return Err(Error::Unchecked(
                    "`*` in targetMatchConstraints is not supported; name each group, version and resource",
                ));
            }
            let namespace = trigger.confined_to.unwrap_or_default();
            let list = fetch_if_present(
                run,
                &Query::List {
                    api_version,
                    resource: &target.plural,
                    namespace,
                    selector: "",
                },
            )?;
            for &object in list.unwrap_or_default().at(&["items"]).items() {
                let namespaced = !object.str_at(&["metadata", "namespace"]).is_empty();
                let mut resource_type = ResourceType::new(
                    api_version,
                    object.str_at(&["kind"]),
                    &target.plural,
                    namespaced,
                );
                resource_type.subresource.clone_from(&target.subresource);
                if self.constraints.matches_object(
                    run,
                    &resource_type,
                    object,
                    Operation::Create,
                )? {
                    found.push(object);
                }
            }
        }
        Ok(found)
    }
}
