//! The report that says when a scan last published, and whether it was complete.
//!
//! It is the only object that every scan writes, so that unchanged reports need no new time. It is a
//! report without results because the roles that allow publishing then allow it too.

use std::collections::BTreeMap;

use http::StatusCode;
use serde_json::json;

use super::Publisher;
use super::error::PublishError;
use super::results::cut;
use super::store::Store;
use crate::base::phrases::first_and_rest;
use crate::model::coverage::Coverage;
use crate::output::render::policy_report::COMPLETE_ANNOTATION;

const NAME: &str = "polr-last-scan";
const TIME_ANNOTATION: &str = "kyverno-rs/scanned-at";
const FILTERED_ANNOTATION: &str = "kyverno-rs/filtered";
const GAPS_ANNOTATION: &str = "kyverno-rs/gaps";
/// How many gaps are listed before the rest are counted.
const GAPS_LISTED: usize = 20;

/// What there is to say of one scan of one cluster.
pub struct LastScan<'a> {
    pub publisher: &'a Publisher,
    /// What was not checked or not published.
    pub gaps: Vec<String>,
}

impl LastScan<'_> {
    /// Writes the report. It is cluster-scoped unless the scan keeps to some namespaces, and may
    /// have no rights outside them: then it goes into the first of `namespaces` that exists.
    ///
    /// If that is forbidden there is only a notice, since the results themselves were published.
    pub fn write(
        &self,
        store: &Store<'_>,
        namespaces: &[Option<String>],
        coverage: &Coverage,
    ) -> Result<(), PublishError> {
        let homes = if self.publisher.is_cluster_wide {
            &[None]
        } else {
            namespaces
        };
        for home in homes {
            match self.write_in(store, home.as_deref()) {
                Err(error) if error.is_namespace_gone() => {}
                Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => {
                    coverage.notice(format!("the time of this scan was not published: {error}"));
                    break;
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    fn write_in(&self, store: &Store<'_>, namespace: Option<&str>) -> Result<(), PublishError> {
        let name = self.name();
        if store.is_taken(namespace, &name)? {
            return Err(PublishError::NameTaken(name));
        }
        store.write_annotations(namespace, &name, &self.annotations())
    }

    /// Each shard has its own, so that a complete shard does not hide an incomplete one.
    fn name(&self) -> String {
        match self.publisher.shard {
            Some(shard) => format!("{NAME}-{}", shard.to_string().replace('/', "-of-")),
            None => NAME.into(),
        }
    }

    fn annotations(&self) -> BTreeMap<&'static str, String> {
        let gaps = first_and_rest(self.gaps.iter().map(|gap| cut(gap)), GAPS_LISTED);
        BTreeMap::from([
            (TIME_ANNOTATION, format!("{:.0}", self.publisher.started)),
            (COMPLETE_ANNOTATION, self.gaps.is_empty().to_string()),
            (
                FILTERED_ANNOTATION,
                (!self.publisher.is_unfiltered).to_string(),
            ),
            (GAPS_ANNOTATION, json!(gaps).to_string()),
        ])
    }
}
