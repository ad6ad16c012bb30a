//! From thousands of failures to a list that someone can act on.
//!
//! During a scan, the [`baseline`] sets known failures aside, and the [`fold`] gathers the rest by
//! top owner. After it, [`threshold`] says which failures fail the run.

mod args;
pub mod baseline;
pub mod fold;
pub mod threshold;

use std::sync::Arc;

use kyverno_engine::{Arena, RuleInfo};

use crate::base::error::Result;
use crate::model::coverage::Coverage;
use crate::model::finding::{Finding, written_rule};
use crate::model::wording;
pub use args::TriageArgs;
use baseline::Baseline;
use fold::Fold;

/// What the workers do with findings beyond rendering them. The default is nothing.
#[derive(Default)]
pub struct Triage {
    pub all_violations: bool,
    pub baseline: Option<Arc<Baseline>>,
    pub fold: Option<Arc<Fold>>,
}

impl Triage {
    /// Fails if a baseline cannot be read: without it every failure would look new.
    pub fn new(args: &TriageArgs, rules: &[RuleInfo], coverage: &Coverage) -> Result<Self> {
        let written = || rules.iter().map(|rule| written_rule(rules, rule));
        let baseline = args
            .has_baseline()
            .then(|| Baseline::open(args, written(), coverage))
            .transpose()?;
        let fold = args
            .by_owner
            .then(|| Arc::new(Fold::new(written().map(|rule| rule.index).collect())));
        Ok(Triage {
            all_violations: args.all_violations,
            baseline: baseline.map(Arc::new),
            fold,
        })
    }
}

/// A policy report has no field for violations, so they go in a property, one a line.
pub fn add_violations_property<'a>(arena: &'a Arena, finding: &mut Finding<'a>) {
    if !finding.violations.is_empty() {
        let lines: Vec<_> = finding.violations.iter().map(wording::violation).collect();
        finding
            .properties
            .to_mut()
            .push(("violations", arena.str(&lines.join("\n"))));
    }
}
