//! What `diff` found. This is also the form of its JSON.

use std::collections::BTreeMap;
use std::fmt;

use kyverno_engine::Document;
use serde::Serialize;

use crate::compare::{Change, Difference, SearchOutcome};
use crate::model::finding::{Judged, Owner};

#[derive(Default, Serialize)]
pub struct Report {
    /// Whether everything that was asked for was checked.
    pub complete: bool,
    /// What was not checked, and why.
    pub gaps: Vec<String>,
    /// How many objects both sides judged.
    pub objects: u64,
    /// By policy, then by kind of change, then by top owner.
    pub differences: Vec<Entry>,
    /// `None` without `--vary`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variants: Option<Variants>,
}

/// One difference, on a top owner or on objects below it.
#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub difference: Difference,
    pub owner: TopOwner,
    /// How many objects show the difference.
    pub objects: u64,
    /// The manifest of the object that is quoted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Whether the new side starts to refuse one of the objects, and so the next rollout.
    pub refused: bool,
}

/// The controller at the top of an object's owners, or else the object itself.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TopOwner {
    /// Only in a scan of several clusters.
    #[serde(skip_serializing_if = "String::is_empty")]
    cluster: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    kind: String,
    name: String,
    api_version: String,
}

/// What `--vary` found.
#[derive(Default, Serialize)]
pub struct Variants {
    /// On how many variants the sides agreed, summed over the pairs of policies.
    pub agreed: u64,
    pub differences: Vec<VariantEntry>,
}

/// One difference, with the smallest variant that shows it.
#[derive(Serialize)]
pub struct VariantEntry {
    #[serde(flatten)]
    pub difference: Difference,
    /// Only in a scan of several clusters.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    pub object: Document,
}

impl Report {
    pub fn has_differences(&self) -> bool {
        !self.differences.is_empty() || !self.variant_entries().is_empty()
    }

    /// Returns the differences in runs that share a policy and a kind of change.
    pub fn groups(&self) -> impl Iterator<Item = &[Entry]> {
        self.differences.chunk_by(|a, b| {
            a.difference.policy == b.difference.policy && a.difference.change == b.difference.change
        })
    }

    pub fn variant_entries(&self) -> &[VariantEntry] {
        self.variants
            .as_ref()
            .map_or(&[], |variants| &variants.differences)
    }

    /// Sums the report up in one sentence, or two with `--vary`.
    pub fn summary(&self) -> String {
        let mut counts: BTreeMap<Change, usize> = BTreeMap::new();
        for entry in &self.differences {
            *counts.entry(entry.difference.change).or_default() += 1;
        }
        let counts: Vec<String> = counts
            .iter()
            .map(|(change, count)| format!("{count} {}", change.title()))
            .collect();
        let objects = self.objects;
        let mut summary = if counts.is_empty() {
            format!("No difference on {objects} object(s).")
        } else {
            format!(
                "On {objects} object(s), by policy and top owner: {}.",
                counts.join(", ")
            )
        };
        if let Some(Variants {
            agreed,
            differences,
        }) = &self.variants
        {
            summary += &format!(
                " Variants: {} difference(s) found, {agreed} judged alike.",
                differences.len()
            );
        }
        summary
    }
}

impl Entry {
    /// Returns what there is to say beside the owner's name, such as `5 objects`.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.file.clone());
        if self.objects > 1 {
            remarks.push(format!("{} objects", self.objects));
        }
        if self.refused {
            remarks.push("would be refused".to_owned());
        }
        remarks
    }
}

impl TopOwner {
    /// Names the `controller` at the top of an object's owners, or else the object itself.
    pub fn of(judged: &Judged<'_>, controller: Option<Owner<'_>>) -> Self {
        let top = controller.unwrap_or_else(|| judged.resource.as_owner());
        TopOwner {
            cluster: judged.cluster.to_owned(),
            namespace: judged.resource.namespace.to_owned(),
            kind: top.kind.to_owned(),
            name: top.name.to_owned(),
            api_version: top.api_version.to_owned(),
        }
    }
}

impl fmt::Display for TopOwner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.cluster, &self.namespace, &self.kind, &self.name];
        let parts: Vec<&str> = parts
            .into_iter()
            .map(String::as_str)
            .filter(|part| !part.is_empty())
            .collect();
        if parts.is_empty() {
            formatter.write_str("JSON payload")
        } else {
            formatter.write_str(&parts.join("/"))
        }
    }
}

impl Variants {
    /// Adds what the search found for one pair of policies in one cluster.
    pub fn add(&mut self, cluster: &str, outcome: SearchOutcome) {
        self.agreed += outcome.agreed;
        for witness in outcome.witnesses {
            self.differences.push(VariantEntry {
                difference: witness.difference,
                cluster: cluster.to_owned(),
                object: witness.object,
            });
        }
    }
}

impl VariantEntry {
    /// Names the policy and the change, for a heading.
    pub fn title(&self) -> String {
        let Difference { policy, change, .. } = &self.difference;
        let in_cluster = if self.cluster.is_empty() {
            String::new()
        } else {
            format!(" in {}", self.cluster)
        };
        format!("{policy}: {} on a variant{in_cluster}", change.title())
    }
}
