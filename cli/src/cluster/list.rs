//! Says what to list: a type, a namespace and selectors.

use std::sync::Arc;

use http::StatusCode;
use kyverno_engine::ResourceType;

use super::api::address::{self, Address, escape};
use super::api::client::Call;
use super::api::failure::Failure;
use super::fields::FieldSelector;
use crate::model::coverage::Gap;

/// Asks for the objects' metadata alone. A server that cannot do that sends them whole.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The objects of one type, in one namespace or in the whole cluster.
#[derive(Clone, Debug)]
pub struct List {
    pub resource_type: Arc<ResourceType>,
    namespace: Option<String>,
    labels: Option<String>,
    /// A field selector that only saves traffic.
    optional_fields: Option<String>,
    /// A field selector that the server has to apply.
    required_fields: Option<String>,
    is_metadata_only: bool,
}

impl List {
    /// Lists every object of a type in the whole cluster. The methods below narrow that.
    pub fn of(resource_type: &Arc<ResourceType>) -> Self {
        List {
            resource_type: Arc::clone(resource_type),
            namespace: None,
            labels: None,
            optional_fields: None,
            required_fields: None,
            is_metadata_only: false,
        }
    }

    /// Lists one namespace, or all of them for `None`.
    pub fn in_namespace(mut self, namespace: Option<&str>) -> Self {
        self.namespace = namespace.and_then(unless_empty);
        self
    }

    /// Lists the objects that a label selector selects.
    pub fn with_labels(mut self, selector: &str) -> Self {
        self.labels = unless_empty(selector);
        self
    }

    /// Adds a field selector that only saves traffic. It is dropped for a server that refuses it,
    /// so the caller has to check the fields again.
    pub fn with_fields(mut self, selector: &str) -> Self {
        self.optional_fields = unless_empty(selector);
        self
    }

    /// Adds the user's field selector. The list fails if the server refuses it.
    pub(super) fn requiring_fields(mut self, selector: Option<&FieldSelector>) -> Self {
        self.required_fields = selector.map(|selector| selector.as_str().to_owned());
        self
    }

    /// Lets the server leave out all but the metadata of each object.
    pub fn only_metadata(mut self) -> Self {
        self.is_metadata_only = true;
        self
    }

    /// Returns the one namespace that is listed, or `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(super) fn is_metadata_only(&self) -> bool {
        self.is_metadata_only
    }

    /// Drops the selector of [`with_fields`](Self::with_fields), and returns whether there was one.
    pub(super) fn drop_optional_fields(&mut self) -> bool {
        self.optional_fields.take().is_some()
    }

    /// Returns the list's path, without the selectors.
    pub fn path(&self) -> String {
        address::collection(&self.resource_type, self.namespace().unwrap_or_default())
    }

    /// Returns the request for at most `limit` objects, from the start or from a continue token.
    pub(super) fn page_call(&self, limit: Option<u32>, token: Option<&str>) -> Call {
        let fields = [&self.optional_fields, &self.required_fields];
        let fields: Vec<_> = fields.into_iter().filter_map(Option::as_deref).collect();
        let parameters = [
            ("limit", limit.map(|limit| limit.to_string())),
            ("labelSelector", self.labels.clone()),
            ("fieldSelector", unless_empty(&fields.join(","))),
            ("continue", token.map(str::to_owned)),
        ];
        let query: Vec<_> = parameters
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", escape(&value?))))
            .collect();
        let mut call = Call::get(format!("{}?{}", self.path(), query.join("&")));
        if self.is_metadata_only {
            call.accept = METADATA_ONLY;
        }
        call
    }

    /// Returns the gap that is left when this list fails.
    pub fn gap(&self, failure: &Failure) -> Gap {
        let mut gap = failure.gap("list", &Address::of(&self.path()));
        if failure.is_about_connection() || matches!(failure, Failure::Known(_)) {
            return gap;
        }
        if self.required_fields.is_some() && failure.status() == Some(StatusCode::BAD_REQUEST) {
            gap.remedy = FIELD_REMEDY.into();
        }
        self.narrow(gap)
    }

    /// Limits a gap to the objects of this list.
    pub(super) fn narrow(&self, gap: Gap) -> Gap {
        gap.of_kind(&self.resource_type.kind)
            .in_namespace(self.namespace())
    }
}

/// What to do when a kind cannot be selected by a field.
pub(super) const FIELD_REMEDY: &str =
    "check --field-selector, and choose the kinds that have its fields with --kind";

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
