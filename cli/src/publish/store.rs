//! Our reports in a cluster. The only requests that change anything are made here.

use std::collections::{BTreeMap, BTreeSet};

use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::parts::{self, Part};
use super::{Api, ledger};
use crate::cluster::Cluster;
use crate::cluster::api::address::{self, Address, escape};
use crate::cluster::api::client::Call;
use crate::cluster::api::failure::{Failure, ListMeta};

/// What these requests need of RBAC. Applying an object that does not exist yet takes `create` as well as `patch`.
pub const VERBS: [&str; 4] = ["create", "delete", "list", "patch"];

const OWNER_LABEL: &str = "app.kubernetes.io/managed-by";
const OWNER: &str = "kyverno-rs";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const APPLIED_METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: u32 = 50;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{}", explain(.failure, .verb, .path))]
    Request {
        failure: Failure,
        verb: &'static str,
        path: String,
    },
    #[error(
        "the report {0} is not ours, and was left alone; remove it, or leave its namespace out of the scan"
    )]
    Taken(String),
    #[error("the report {0} was edited, or written by a later version; delete it")]
    Unreadable(String),
}

impl Problem {
    fn refusal(&self) -> Option<(StatusCode, &str)> {
        match self {
            Problem::Request {
                failure: Failure::Refused(refusal),
                ..
            } => Some((refusal.status, &refusal.message)),
            _ => None,
        }
    }

    /// Whether a report changed after we read it.
    pub fn is_conflict(&self) -> bool {
        matches!(self.refusal(), Some((StatusCode::CONFLICT, _)))
    }

    /// Whether the namespace has gone since it was scanned, or is going.
    pub fn is_namespace_gone(&self) -> bool {
        match self.refusal() {
            Some((StatusCode::FORBIDDEN, message)) => {
                message.contains("because it is being terminated")
            }
            Some((StatusCode::NOT_FOUND, message)) => message.starts_with("namespaces "),
            _ => false,
        }
    }
}

fn explain(failure: &Failure, verb: &str, path: &str) -> String {
    let address = Address::of(path);
    match failure {
        // Admission control and quotas answer 403 too, and their own words are the remedy.
        Failure::Refused(refusal)
            if refusal.status == StatusCode::FORBIDDEN && !refusal.message.contains("User \"") =>
        {
            format!("cannot {verb} {}: {refusal}", address.resource())
        }
        _ if failure.status() == Some(StatusCode::FORBIDDEN) => {
            let cause = failure.gap(verb, &address).cause;
            format!("{cause}; `kyverno create scan-role --publish` prints the roles that allow it")
        }
        _ => failure.gap(verb, &address).to_string(),
    }
}

/// One of our reports, as the server has it.
#[derive(Deserialize)]
pub struct Stored {
    pub metadata: Metadata,
    #[serde(flatten)]
    pub part: Part,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Metadata,
}

/// Wherever a method takes a namespace, the empty one stands for the cluster's own reports.
pub struct Store<'a> {
    pub cluster: &'a Cluster,
    pub api: Api,
}

impl Store<'_> {
    /// The namespaces that hold reports of ours.
    pub fn namespaces(&self) -> Result<BTreeSet<String>, Problem> {
        let (path, mut found) = (
            address::collection(&self.api.report_type(true), ""),
            BTreeSet::new(),
        );
        self.list(&path, &ours(), METADATA_ONLY, |report: Named| {
            _ = found.insert(report.metadata.namespace)
        })?;
        Ok(found)
    }

    /// Our reports by index: those with both our label and one of our names.
    pub fn read(&self, namespace: &str) -> Result<BTreeMap<u64, Stored>, Problem> {
        let mut found = BTreeMap::new();
        self.list(
            &self.collection(namespace),
            &ours(),
            "application/json",
            |mut report: Stored| {
                report.part.ledger = report
                    .metadata
                    .annotations
                    .remove(ledger::ANNOTATION)
                    .unwrap_or_default();
                found.extend(
                    parts::index(namespace, &report.metadata.name).map(|index| (index, report)),
                );
            },
        )?;
        Ok(found)
    }

    /// Fails if someone else's report has the name. Kyverno's own once had the same names.
    pub fn check_free(&self, namespace: &str, name: &str) -> Result<(), Problem> {
        let not_ours = escape(&format!("{OWNER_LABEL}!={OWNER}")).to_string();
        let query = format!(
            "labelSelector={not_ours}&fieldSelector=metadata.name%3D{}",
            escape(name)
        );
        let mut is_taken = false;
        self.list(
            &self.collection(namespace),
            &query,
            METADATA_ONLY,
            |_: Named| is_taken = true,
        )?;
        if is_taken {
            Err(Problem::Taken(name.into()))
        } else {
            Ok(())
        }
    }

    /// Applies a report. It is a conflict if `earlier` has changed since it was read.
    pub fn write(
        &self,
        namespace: &str,
        name: &str,
        part: &Part,
        earlier: Option<&Stored>,
    ) -> Result<(), Problem> {
        let report_type = self.api.report_type(!namespace.is_empty());
        let mut report = json!({
            "apiVersion": report_type.api_version(),
            "kind": report_type.kind,
            "metadata": {
                "name": name,
                "labels": { OWNER_LABEL: OWNER },
                "annotations": { ledger::ANNOTATION: part.ledger },
            },
            "summary": part.summary,
            "results": part.results,
        });
        if let Some(earlier) = earlier {
            report["metadata"]["resourceVersion"] = json!(earlier.metadata.resource_version);
        }
        if !namespace.is_empty() {
            report["scope"] = json!({ "apiVersion": "v1", "kind": "Namespace", "name": namespace });
        }
        let (collection, force) = (self.collection(namespace), earlier.is_some());
        let call = Call {
            method: Method::PATCH,
            accept: APPLIED_METADATA,
            content_type: "application/apply-patch+yaml",
            body: report.to_string().into(),
            ..Call::get(format!(
                "{collection}/{}?fieldManager={OWNER}&force={force}",
                escape(name)
            ))
        };
        self.send(&call, "patch")
    }

    pub fn remove(&self, namespace: &str, report: &Stored) -> Result<(), Problem> {
        let Metadata {
            name,
            uid,
            resource_version,
            ..
        } = &report.metadata;
        let options =
            json!({ "preconditions": { "uid": uid, "resourceVersion": resource_version } });
        let path = format!("{}/{}", self.collection(namespace), escape(name));
        let call = Call {
            method: Method::DELETE,
            body: options.to_string().into(),
            ..Call::get(path)
        };
        match self.send(&call, "delete") {
            Err(problem) if matches!(problem.refusal(), Some((StatusCode::NOT_FOUND, _))) => Ok(()),
            outcome => outcome,
        }
    }

    fn collection(&self, namespace: &str) -> String {
        address::collection(&self.api.report_type(!namespace.is_empty()), namespace)
    }

    fn send(&self, call: &Call, verb: &'static str) -> Result<(), Problem> {
        let answer = self.cluster.wait(
            self.cluster
                .client()
                .send(call, |body| body.json::<serde::de::IgnoredAny>()),
        );
        answer.map(drop).map_err(|failure| Problem::Request {
            failure,
            verb,
            path: call.path.clone(),
        })
    }

    fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        accept: &'static str,
        mut visit: impl FnMut(T),
    ) -> Result<(), Problem> {
        #[derive(Deserialize)]
        struct Page<T> {
            metadata: ListMeta,
            items: Option<Vec<T>>,
        }
        let problem = |failure| Problem::Request {
            failure,
            verb: "list",
            path: path.into(),
        };
        let mut token = String::new();
        loop {
            let call = Call {
                accept,
                ..Call::get(format!(
                    "{path}?{query}&limit={PAGE_SIZE}&continue={}",
                    escape(&token)
                ))
            };
            let page: Page<T> = self
                .cluster
                .wait(self.cluster.client().send(&call, |body| body.json()))
                .map_err(problem)?;
            page.items.into_iter().flatten().for_each(&mut visit);
            match page.metadata.token.filter(|next| !next.is_empty()) {
                None => return Ok(()),
                Some(next) if next == token => {
                    return Err(problem(Failure::Paging("repeat themselves")));
                }
                Some(next) => token = next,
            }
        }
    }
}

fn ours() -> String {
    format!(
        "labelSelector={}",
        escape(&format!("{OWNER_LABEL}={OWNER}"))
    )
}
