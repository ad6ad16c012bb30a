//! Loads the old and the new policies of a comparison as one set.

use kyverno_engine::{Document, PolicySetBuilder};

use super::background;
use super::policies::{LoadedPolicies, PolicySources};
use crate::cluster::Installed;
use crate::load::Files;
use crate::model::coverage::{Coverage, Gap};

/// One side, before the policy filter is applied.
struct Side {
    builder: PolicySetBuilder,
    exceptions: usize,
    documents: Vec<Document>,
}

/// Compiles both sides, and [joins](kyverno_engine::PolicySet::join) them.
///
/// A side that names no policies has the `installed` ones, and no fallback: to have none is a state
/// worth comparing with. The cluster's exceptions count on both sides, since they stay when its
/// policies are replaced. A name in `--policy` need only match on one side.
pub fn load(
    old: &PolicySources,
    new: &PolicySources,
    files: &Files,
    installed: Option<&Installed>,
    coverage: &Coverage,
) -> LoadedPolicies {
    let mut old_side = load_side(old, files, installed, coverage);
    let mut new_side = load_side(new, files, installed, coverage);
    let mut loaded = old.filter.retain(&mut old_side.builder);
    loaded.extend(new.filter.retain(&mut new_side.builder));
    old.filter.report(&loaded, coverage);

    let set = old_side.builder.build().join(new_side.builder.build());
    if set.rules().is_empty() && coverage.is_complete() {
        coverage.gap(Gap::new(
            "neither side has a policy to run",
            "check the arguments and the flags that choose policies",
        ));
    }
    old_side.documents.extend(new_side.documents);
    LoadedPolicies {
        set,
        exceptions: old_side.exceptions.max(new_side.exceptions),
        documents: old_side.documents,
    }
}

fn load_side(
    sources: &PolicySources,
    files: &Files,
    installed: Option<&Installed>,
    coverage: &Coverage,
) -> Side {
    let mut loader = sources.load_named(files, coverage);
    for document in installed.iter().flat_map(|installed| &installed.documents) {
        if sources.named.is_empty() || document.value().str_at(&["kind"]) == "PolicyException" {
            loader.installed(document.value());
        }
    }
    if loader.policy_count() == 0 && coverage.is_complete() {
        match sources.named.first() {
            Some(name) => coverage.gap(Gap::new(
                format!("no policy was loaded from {name}"),
                "name a file or a folder that has one",
            )),
            None => coverage.notice("the cluster has no policies installed"),
        }
    }
    loader.report_unenforced();
    let exceptions = loader.exception_count();
    let (mut builder, documents) = loader.finish_with_sources();
    if sources.background_only {
        background::keep_scanned_policies(&mut builder, coverage);
    }
    Side {
        builder,
        exceptions,
        documents,
    }
}
