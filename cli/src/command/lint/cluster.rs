//! What lint learns from a cluster, live or saved: its policies, types, schemas and namespaces.

use std::collections::BTreeSet;

use futures::future::join_all;
use kyverno_engine::Document;
use kyverno_engine::lint::Linter;

use super::Surroundings;
use crate::cluster::api::client::Call;
use crate::cluster::{FilterArgs, Server};
use crate::load::PolicyDocument;
use crate::model::coverage::Gap;
use crate::setup::clusters::Access;

/// The policies, bindings and exceptions that the cluster has, as far as the flags choose them.
pub fn installed(surroundings: &Surroundings) -> Vec<PolicyDocument> {
    let installed = surroundings.source.installed(&surroundings.spec);
    let documents = installed.into_iter().flat_map(|(found, _)| found.documents);
    documents.map(PolicyDocument::installed).collect()
}

/// Whether a document's checks depend on which policies or bindings exist.
pub fn names_others(document: &PolicyDocument) -> bool {
    document.is_exception()
        || document
            .value()
            .str_at(&["kind"])
            .contains("AdmissionPolicy")
}

/// The cluster's policies and bindings, but for those that `named` would replace.
pub fn installed_beside(
    named: &[PolicyDocument],
    surroundings: &Surroundings,
) -> Vec<PolicyDocument> {
    let mut everything = surroundings.spec.clone();
    everything.policies.named.clear();
    everything.scope.filter = FilterArgs::default();
    let installed = surroundings.source.installed(&everything);
    let replaced: BTreeSet<_> = named.iter().map(PolicyDocument::title).collect();
    let documents = installed.into_iter().flat_map(|(found, _)| found.documents);
    documents
        .map(PolicyDocument::installed)
        .filter(|it| !it.is_exception() && !replaced.contains(&it.title()))
        .collect()
}

/// Tells the linter which types the cluster serves.
pub fn describe_types(surroundings: &Surroundings, linter: &mut Linter) {
    if let Some(catalog) = surroundings.source.catalog() {
        let types = catalog.served.iter().map(|it| (*it.resource_type).clone());
        linter.add_served_types(types.collect(), catalog.unavailable.is_empty());
    }
}

/// Fetches the OpenAPI document of each API version that `documents` name. A snapshot has none.
pub fn describe_fields(
    documents: &[PolicyDocument],
    surroundings: &Surroundings,
    linter: &mut Linter,
) {
    let Some(cluster) = surroundings.source.live() else {
        return;
    };
    let types = documents
        .iter()
        .flat_map(|it| linter.types_named_by(it.value()));
    let api_versions: BTreeSet<String> = types.map(|it| it.api_version()).collect();
    let requests = api_versions.iter().map(async |api_version| {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let call = Call::get(format!("/openapi/v3/{root}/{api_version}"));
        cluster
            .client()
            .send(&call, |body| body.json::<Document>())
            .await
    });
    for (api_version, answer) in api_versions.iter().zip(cluster.wait(join_all(requests))) {
        match answer {
            Ok(document) => linter.add_openapi(document),
            Err(failure) => surroundings.source.coverage.gap(Gap::new(
                format!("cannot read the cluster's OpenAPI for {api_version}: {failure}"),
                "without --cluster, the built-in schemas and --crd-paths are used",
            )),
        }
    }
}

/// Tells the linter the cluster's namespaces, if there is an exception that could name one.
pub fn describe_namespaces(
    documents: &[PolicyDocument],
    surroundings: &Surroundings,
    linter: &mut Linter,
) {
    if !documents.iter().any(PolicyDocument::is_exception) {
        return;
    }
    let names = match &surroundings.source.access {
        Access::None => return,
        Access::Live(cluster) => cluster.namespace_names(),
        Access::Saved(snapshot) => snapshot.namespace_names(),
    };
    match names {
        Ok(names) => linter.set_namespaces(names),
        Err(failure) => surroundings.source.coverage.gap(Gap::new(
            format!("the namespaces that exceptions name were not checked: {failure}"),
            "",
        )),
    }
}
