//! `paramKind` and `paramRef`: the objects that configure a policy.

use super::subject::fetch_if_present;
use crate::cel::Error;
use crate::policy::{Node, Parsed, Run};
use crate::select::LabelSelector;
use crate::{Need, Query, ResourceType, Value};

/// `paramKind`: the type of a policy's parameters.
pub(super) struct ParamKind {
    api_version: String,
    resource_type: ResourceType,
}

/// `paramRef`: which objects of that type are the parameters.
#[derive(Clone)]
pub(super) struct ParamRef {
    /// Empty when the selector chooses.
    name: String,
    /// Empty for the namespace of the judged object.
    namespace: String,
    selector: String,
    /// Whether `parameterNotFoundAction` is `Deny`.
    pub(super) required: bool,
}

impl ParamKind {
    pub(super) fn read(parent: &Node<'_>) -> Parsed<Option<Self>> {
        let Some(node) = parent.optional("paramKind") else {
            return Ok(None);
        };
        node.expect_fields("apiVersion kind")?;
        let api_version = node.field("apiVersion").required_str()?;
        let resource_type = ResourceType::guess(api_version, node.field("kind").required_str()?);
        Ok(Some(ParamKind {
            api_version: api_version.to_owned(),
            resource_type,
        }))
    }

    /// Fetches the parameters for the run's object. There may be none.
    pub(super) fn fetch<'a>(
        &self,
        reference: &ParamRef,
        run: &Run<'a>,
    ) -> Result<&'a [Value<'a>], Error<'a>> {
        let api_version = self.api_version.as_str();
        let resource = self.resource_type.kind.as_str();
        let namespace = self.namespace(reference, run.namespace);
        if reference.name.is_empty() {
            let list = fetch_if_present(
                run,
                &Query::List {
                    api_version,
                    resource,
                    namespace,
                    selector: &reference.selector,
                },
            )?;
            return Ok(list.unwrap_or_default().at(&["items"]).items());
        }
        let found = fetch_if_present(
            run,
            &Query::Get {
                api_version,
                resource,
                namespace,
                name: &reference.name,
            },
        )?;
        Ok(run.arena.slice(found.as_slice()))
    }

    /// Describes the lookup that [`ParamKind::fetch`] makes.
    pub(super) fn need(&self, reference: &ParamRef) -> Need {
        Need::Objects {
            api_version: self.api_version.clone(),
            resource: self.resource_type.kind.clone(),
            namespace: self.namespace(reference, "*").to_owned(),
            name: reference.name.clone(),
        }
    }

    /// Makes the message for parameters that were not found.
    pub(super) fn absence(&self, reference: &ParamRef) -> String {
        match reference.name.as_str() {
            "" => "no params found".to_owned(),
            name => format!("{} {name:?} not found", self.resource_type.plural),
        }
    }

    /// Chooses the namespace to look in: the reference's, or else the judged object's. A
    /// cluster-scoped type has none.
    fn namespace<'n>(&self, reference: &'n ParamRef, of_object: &'n str) -> &'n str {
        match reference.namespace.as_str() {
            _ if !self.resource_type.namespaced => "",
            "" => of_object,
            given => given,
        }
    }
}

impl ParamRef {
    pub(super) fn read(parent: &Node<'_>) -> Parsed<Option<Self>> {
        let Some(node) = parent.optional("paramRef") else {
            return Ok(None);
        };
        node.expect_fields("name namespace selector parameterNotFoundAction")?;
        let name = node.field("name").str()?;
        if name.is_empty() && node.optional("selector").is_none() {
            return Err(node.error("give a `name` or a `selector`"));
        }
        let required = node
            .field("parameterNotFoundAction")
            .one_of(&[("Deny", true), ("Allow", false)])?;
        Ok(Some(ParamRef {
            name: name.to_owned(),
            namespace: node.field("namespace").str()?.to_owned(),
            selector: LabelSelector::read(&node.field("selector"))?.to_string(),
            required: required.unwrap_or(true),
        }))
    }

    pub(super) fn is_by_name(&self) -> bool {
        !self.name.is_empty()
    }
}
