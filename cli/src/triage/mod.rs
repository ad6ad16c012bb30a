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
    /// Whether findings list every offending field.
    pub all_violations: bool,
    /// Whether an output reads the offending fields from the engine's verdicts, so that the findings
    /// of the other outputs stay as they are.
    pub reads_violations: bool,
    pub baseline: Option<Arc<Baseline>>,
    pub fold: Option<Arc<Fold>>,
}

impl Triage {
    /// Prepares what the flags ask for. Fails if a baseline cannot be read, since without it every
    /// failure would look new.
    pub fn new(args: &TriageArgs, rules: &[RuleInfo], coverage: &Coverage) -> Result<Self> {
        let mut triage = Triage {
            all_violations: args.all_violations,
            ..Triage::default()
        };
        let written = rules.iter().map(|rule| written_rule(rules, rule));
        if args.has_baseline() {
            let baseline = Baseline::open(args, written.clone(), coverage)?;
            triage.baseline = Some(Arc::new(baseline));
        }
        if args.by_owner {
            let indexes = written.map(|rule| rule.index).collect();
            triage.fold = Some(Arc::new(Fold::new(indexes)));
        }
        Ok(triage)
    }

    /// Whether the engine must find every offending field: to list them, or for the baseline.
    pub fn needs_violations(&self) -> bool {
        self.all_violations || self.reads_violations || self.baseline.is_some()
    }

    /// With `--all-violations`, copies a finding's violations into its property `violations`, one a
    /// line, since a policy report has no field for them. Otherwise drops them, unless the baseline
    /// has yet to read them.
    pub fn settle_violations<'a>(&self, arena: &'a Arena, finding: &mut Finding<'a>) {
        if !self.all_violations && self.baseline.is_none() {
            finding.violations = Vec::new().into();
        }
        if self.all_violations && !finding.violations.is_empty() {
            let lines: Vec<_> = finding.violations.iter().map(wording::violation).collect();
            let property = ("violations", arena.str(&lines.join("\n")));
            finding.properties.to_mut().push(property);
        }
    }
}
