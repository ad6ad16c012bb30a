//! Makes a scan follow the Kyverno that is installed in its cluster, where the user has not chosen:
//! that release's verdicts, and only the exceptions that it accepts.

use std::collections::BTreeSet;

use http::StatusCode;
use kyverno_engine::{Compat, Document, Value, split_api_version};

use crate::base::phrases::first_and_count;
use crate::cluster::api::failure::Failure;
use crate::cluster::kyverno::KyvernoController;
use crate::cluster::{Installed, is_exception};
use crate::model::coverage::Coverage;

/// How many namespaces a notice names.
const NAMESPACES_SHOWN: usize = 5;

/// Returns the release whose verdicts the installed Kyverno gives, and says so.
pub fn follow_version(kyverno: &KyvernoController, coverage: &Coverage) -> Option<Compat> {
    let deployment = format!("{}/{}", kyverno.namespace, kyverno.name);
    let (Some(version), Some(compat)) = (&kyverno.version, kyverno.compat()) else {
        coverage.notice(format!(
            "the Deployment {deployment} does not say which Kyverno it runs: {}",
            default_verdicts()
        ));
        return None;
    };
    let closest = match version.parse::<Compat>() {
        Ok(_) => "",
        Err(_) => ", the closest that is supported",
    };
    coverage.notice(format!(
        "the cluster runs Kyverno {version} ({deployment}): giving the verdicts of {compat}{closest}"
    ));
    Some(compat)
}

/// Says that the cluster seems to run Kyverno, and that the scan cannot follow it.
pub fn note_unreadable(failure: &Failure, coverage: &Coverage) {
    let cause = match failure.status() {
        Some(StatusCode::FORBIDDEN) => "forbidden".into(),
        _ => failure.to_string(),
    };
    coverage.notice(format!(
        "cannot read the installed Kyverno's Deployment ({cause}): {}",
        default_verdicts()
    ));
}

/// Returns the end of a notice that the installed Kyverno's version is unknown.
fn default_verdicts() -> String {
    let default = Compat::default();
    format!("giving the verdicts of {default}; choose others with --compat")
}

/// Removes the exceptions that the installed Kyverno ignores, and says so. Otherwise anyone who may
/// create one could silence the scan.
pub fn drop_ignored_exceptions(
    installed: &mut Installed,
    kyverno: &KyvernoController,
    coverage: &Coverage,
) {
    let is_ignored = |document: &mut Document| is_ignored(document.value(), kyverno);
    let ignored: Vec<_> = installed.documents.extract_if(.., is_ignored).collect();
    if ignored.is_empty() {
        return;
    }
    let namespaces: BTreeSet<_> = ignored
        .iter()
        .map(|document| document.value().str_at(&["metadata", "namespace"]))
        .collect();
    coverage.notice(format!(
        "ignoring {} policy exception(s) in {}, as the installed Kyverno does; \
         --exception-namespace overrides that",
        ignored.len(),
        first_and_count(namespaces, NAMESPACES_SHOWN),
    ));
}

fn is_ignored(document: Value<'_>, kyverno: &KyvernoController) -> bool {
    let source = match split_api_version(document.str_at(&["apiVersion"])) {
        ("kyverno.io", _) => &kyverno.classic_exceptions,
        _ => &kyverno.cel_exceptions,
    };
    is_exception(document) && !source.includes(document.str_at(&["metadata", "namespace"]))
}
