//! `--policy` and `--severity`: which of the loaded policies run.

use std::collections::BTreeSet;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kyverno_engine::{PolicyInfo, PolicySetBuilder, wildcard_matches};

use crate::base::phrases::did_you_mean;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{policy_name, some_names};
use crate::model::severity::Severity;

// Chooses policies by name and by severity. An empty list leaves every policy in.
// (clap would show a doc comment as the description of the command.)
#[derive(Clone, Debug, Default, clap::Args)]
pub struct PolicyFilter {
    /// Run only these of the policies, by name or glob
    #[arg(
        long = "policy",
        id = "chosen_policies",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub policies: Vec<String>,

    /// Run only the policies of these severities, as in high,critical
    #[arg(long, value_name = "SEVERITY", value_delimiter = ',', ignore_case = true, value_parser = severity_or_none())]
    pub severity: Vec<Severity>,
}

impl PolicyFilter {
    /// Whether it leaves every policy in.
    pub fn is_everything(&self) -> bool {
        self.policies.is_empty() && self.severity.is_empty()
    }

    /// Drops the policies that were not chosen. Returns all that there were before, for
    /// [`report`](Self::report), unless the filter leaves every policy in.
    pub fn retain(&self, builder: &mut PolicySetBuilder) -> Vec<PolicyInfo> {
        let mut loaded = Vec::new();
        if !self.is_everything() {
            builder.retain(|policy| {
                loaded.push(policy.clone());
                self.allows_name(policy) && self.allows_severity(policy)
            });
        }
        loaded
    }

    /// Records a gap for a name or a severity that chooses none of the `loaded` policies.
    pub fn report(&self, loaded: &[PolicyInfo], coverage: &Coverage) {
        if !loaded.is_empty() {
            self.report_unmatched_names(loaded, coverage);
            self.report_left_out_by_severity(loaded, coverage);
        }
    }

    fn allows_name(&self, policy: &PolicyInfo) -> bool {
        self.policies.is_empty() || self.policies.iter().any(|glob| matches(glob, policy))
    }

    fn allows_severity(&self, policy: &PolicyInfo) -> bool {
        self.severity.is_empty() || self.severity.contains(&Severity::of(policy))
    }

    fn report_unmatched_names(&self, loaded: &[PolicyInfo], coverage: &Coverage) {
        for glob in &self.policies {
            if loaded.iter().any(|policy| matches(glob, policy)) {
                continue;
            }
            let nearest = did_you_mean(glob, loaded.iter().map(|policy| policy.name.as_str()));
            let remedy =
                nearest.unwrap_or_else(|| format!("the loaded ones are {}", some_names(loaded)));
            let mut gap = Gap::new(format!("no policy matches --policy {glob}"), remedy);
            gap.scope.policy.clone_from(glob);
            coverage.gap(gap);
        }
    }

    fn report_left_out_by_severity(&self, loaded: &[PolicyInfo], coverage: &Coverage) {
        let named = loaded.iter().filter(|policy| self.allows_name(policy));
        let (chosen, left_out): (Vec<_>, Vec<_>) =
            named.partition(|policy| self.allows_severity(policy));
        if chosen.is_empty() && !left_out.is_empty() {
            let present: BTreeSet<_> = left_out.iter().map(|policy| Severity::of(policy)).collect();
            let present: Vec<_> = present.into_iter().map(Severity::label).collect();
            coverage.gap(Gap::new(
                "no policy matches --severity",
                format!("theirs are {}", present.join(", ")),
            ));
        }
        let unrated = some_names(
            left_out
                .into_iter()
                .filter(|policy| Severity::of(policy) == Severity::Unset),
        );
        if !chosen.is_empty() && !unrated.is_empty() {
            coverage.notice(format!(
                "--severity leaves out policies that have none: {unrated}; put `none` in its list to run them"
            ));
        }
    }
}

/// Whether `glob` matches the policy's name, with or without its namespace.
fn matches(glob: &str, policy: &PolicyInfo) -> bool {
    wildcard_matches(glob.trim(), &policy.name)
        || wildcard_matches(glob.trim(), &policy_name(policy))
}

/// Parses the name of a severity, or `none` for the policies that have no severity.
fn severity_or_none() -> impl TypedValueParser<Value = Severity> {
    let names = Severity::value_variants()
        .iter()
        .map(|severity| severity.name())
        .chain(["none"]);
    PossibleValuesParser::new(names)
        .map(|name| Severity::from_str(&name, true).unwrap_or(Severity::Unset))
}
