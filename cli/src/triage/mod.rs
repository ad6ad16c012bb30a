//! From thousands of failures to a list that someone can act on.
//!
//! Before a scan, [`choice`] picks the policies. During it, [`owners`] finds each object's top controller,
//! the [`baseline`] sets known failures aside, and the [`fold`] gathers the rest by owner. After it,
//! [`threshold`] says which failures fail the run.

mod args;
pub mod baseline;
mod choice;
pub mod fold;
mod owners;
pub mod threshold;

use std::sync::Arc;

use kyverno_engine::{Arena, RuleInfo};

use crate::coverage::Coverage;
use crate::error::Result;
use crate::finding::{Finding, written_rule};
use crate::output::render::wording;
pub use args::{ChoiceArgs, TriageArgs};
use baseline::Baseline;
pub use choice::choose_policies;
use fold::Fold;
pub use owners::{Ask, Controller, Owners, ask_cluster};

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
