//! Our reports in a cluster. The only requests that change anything are made here.
//!
//! Wherever a method takes a namespace, `None` stands for the cluster-scoped reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::{Method, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::PublishError;
use super::parts::{self, Part};
use super::{Api, ledger};
use crate::cluster::Cluster;
use crate::cluster::api::address::escape;
use crate::cluster::api::client::Call;
use crate::cluster::pager::List;
use crate::model::finding::Counts;
use crate::output::render::policy_report::COMPLETE_ANNOTATION;

/// The RBAC verbs that these requests need. Applying an object that does not exist yet takes
/// `create` as well as `patch`.
pub const VERBS: [&str; 4] = ["create", "delete", "list", "patch"];

const OWNER_LABEL: &str = "app.kubernetes.io/managed-by";
/// The value of that label on our reports, and the name of our field manager.
const OWNER: &str = "kyverno-rs";
/// Asks the server not to send a written report back whole.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// One of our reports, as the server has it.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub metadata: Metadata,
    #[serde(flatten)]
    part: Part,
}

/// The fields of a report's metadata that we read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    uid: String,
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

/// An item of a list that has only metadata.
#[derive(Deserialize)]
struct MetadataOnly {
    metadata: Metadata,
}

/// Our reports in one namespace, by the index of their part.
#[derive(Default)]
pub struct StoredReports(pub BTreeMap<u64, Stored>);

impl StoredReports {
    /// Adds a report that has our label, if it also has the name of a part.
    pub fn add(&mut self, mut report: Stored) {
        let metadata = &mut report.metadata;
        if let Some(index) = parts::index(metadata.namespace.as_deref(), &metadata.name) {
            report.part.ledger = metadata
                .annotations
                .remove(ledger::ANNOTATION)
                .unwrap_or_default();
            self.0.insert(index, report);
        }
    }
}

impl Stored {
    pub fn part(&self) -> &Part {
        &self.part
    }

    /// Whether writing `part` would leave this report as it is.
    pub fn says(&self, part: &Part, is_complete: bool) -> bool {
        let annotation = self.metadata.annotations.get(COMPLETE_ANNOTATION);
        self.part == *part && annotation == Some(&is_complete.to_string())
    }
}

/// Reads and writes the reports of one API in one cluster.
pub struct Store<'a> {
    pub cluster: &'a Cluster,
    pub api: Api,
}

impl Store<'_> {
    /// Reads our reports in one namespace.
    pub fn read(&self, namespace: Option<&str>) -> Result<StoredReports, PublishError> {
        let mut found = StoredReports::default();
        self.each(&ours(self.reports_in(namespace)), |report| {
            found.add(report)
        })?;
        Ok(found)
    }

    /// Visits our reports in every namespace, with one list.
    pub fn each_namespaced(&self, visit: impl FnMut(Stored)) -> Result<(), PublishError> {
        self.each(&ours(self.reports_of_all_namespaces()), visit)
    }

    /// Returns the namespace and name of each report of someone else's whose name we might want.
    pub fn names_taken(&self) -> Result<BTreeSet<(String, String)>, PublishError> {
        let mut taken = BTreeSet::new();
        let list = not_ours(self.reports_of_all_namespaces());
        self.each(&list, |MetadataOnly { metadata }| {
            if let Some(namespace) = metadata.namespace
                && parts::index(Some(&namespace), &metadata.name).is_some()
            {
                taken.insert((namespace, metadata.name));
            }
        })?;
        Ok(taken)
    }

    /// Whether someone else's report has this name. Kyverno's own once had the same names as ours.
    pub fn is_taken(&self, namespace: Option<&str>, name: &str) -> Result<bool, PublishError> {
        let list =
            not_ours(self.reports_in(namespace)).with_fields(&format!("metadata.name={name}"));
        let mut is_taken = false;
        self.each(&list, |MetadataOnly { metadata }| {
            is_taken |= metadata.name == name
        })?;
        Ok(is_taken)
    }

    /// Creates or replaces the report of one part. The server answers 409 if `earlier` has changed
    /// since it was read.
    pub fn write(
        &self,
        namespace: Option<&str>,
        name: &str,
        part: &Part,
        is_complete: bool,
        earlier: Option<&Stored>,
    ) -> Result<(), PublishError> {
        let mut report = json!({
            "metadata": {
                "annotations": {
                    ledger::ANNOTATION: part.ledger,
                    COMPLETE_ANNOTATION: is_complete.to_string(),
                },
            },
            "summary": part.summary,
            "results": part.results,
        });
        if let Some(earlier) = earlier {
            report["metadata"]["resourceVersion"] = json!(earlier.metadata.resource_version);
        }
        if let Some(namespace) = namespace {
            report["scope"] = json!({ "apiVersion": "v1", "kind": "Namespace", "name": namespace });
        }
        self.apply(namespace, name, report, earlier.is_some())
    }

    /// Creates or replaces a report that has no results, and is there for its annotations.
    pub fn write_annotations(
        &self,
        namespace: Option<&str>,
        name: &str,
        annotations: &BTreeMap<&str, String>,
    ) -> Result<(), PublishError> {
        let report = json!({
            "metadata": { "annotations": annotations },
            "summary": parts::summary(Counts::default()),
            "results": [],
        });
        self.apply(namespace, name, report, true)
    }

    /// Deletes a report. The server answers 409 if it has changed since it was read.
    pub fn remove(&self, report: &Stored) -> Result<(), PublishError> {
        let metadata = &report.metadata;
        let options = DeleteOptions {
            preconditions: Some(Preconditions {
                uid: Some(metadata.uid.clone()),
                resource_version: Some(metadata.resource_version.clone()),
            }),
            ..DeleteOptions::default()
        };
        let call = Call {
            method: Method::DELETE,
            body: json!(options).to_string().into(),
            ..Call::get(self.path(metadata.namespace.as_deref(), &metadata.name))
        };
        match self.send(&call, "delete") {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives `report` its type, name and label, and sends it by server-side apply. With `force`, it
    /// takes over the fields that someone else has set.
    fn apply(
        &self,
        namespace: Option<&str>,
        name: &str,
        mut report: Value,
        force: bool,
    ) -> Result<(), PublishError> {
        let report_type = self.api.report_type(namespace.is_some());
        report["apiVersion"] = json!(report_type.api_version());
        report["kind"] = json!(report_type.kind);
        report["metadata"]["name"] = json!(name);
        report["metadata"]["labels"] = json!({ OWNER_LABEL: OWNER });
        let path = self.path(namespace, name);
        let call = Call {
            method: Method::PATCH,
            accept: METADATA_ONLY,
            content_type: "application/apply-patch+yaml",
            body: report.to_string().into(),
            ..Call::get(format!("{path}?fieldManager={OWNER}&force={force}"))
        };
        self.send(&call, "patch")
    }

    fn reports_in(&self, namespace: Option<&str>) -> List {
        let report_type = self.api.report_type(namespace.is_some());
        List::of(&Arc::new(report_type)).in_namespace(namespace)
    }

    fn reports_of_all_namespaces(&self) -> List {
        List::of(&Arc::new(self.api.report_type(true)))
    }

    fn path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.reports_in(namespace).path(), escape(name))
    }

    fn send(&self, call: &Call, verb: &'static str) -> Result<(), PublishError> {
        let sent = self
            .cluster
            .client()
            .send(call, |body| body.json::<IgnoredAny>());
        match self.cluster.wait(sent) {
            Ok(_) => Ok(()),
            Err(failure) => Err(PublishError::Request {
                failure,
                verb,
                path: call.path.clone(),
            }),
        }
    }

    fn each<T: DeserializeOwned>(
        &self,
        list: &List,
        visit: impl FnMut(T),
    ) -> Result<(), PublishError> {
        self.cluster
            .each_as(list, visit)
            .map_err(|failure| PublishError::Request {
                failure,
                verb: "list",
                path: list.path(),
            })
    }
}

/// Narrows a list to the reports that have our label.
fn ours(list: List) -> List {
    list.with_labels(&format!("{OWNER_LABEL}={OWNER}"))
}

/// Narrows a list to the metadata of the reports that lack our label.
fn not_ours(list: List) -> List {
    list.with_labels(&format!("{OWNER_LABEL}!={OWNER}"))
        .only_metadata()
}
