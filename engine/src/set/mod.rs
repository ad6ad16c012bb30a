//! Compiles policies of every family into one set, and runs that set on an object.

mod builder;
mod index;
mod reads;
#[cfg(test)]
mod reads_tests;

use std::ops::Range;

use crate::policy::{Program, RuleInfo, Run, Stage};
use crate::{Arena, Compat, Evaluation, Mode, Outcome, Request, ResourceType};
pub use builder::{Added, PolicySetBuilder};
use index::KindIndex;

/// Compiled policies. The set never changes, so threads share it.
pub struct PolicySet {
    rules: Vec<RuleInfo>,
    /// Each policy, with its part of `rules`.
    programs: Vec<(Range<usize>, Box<dyn Program>)>,
    /// What to run, in order: a stage, and the index of a program that has rules in it.
    schedule: Vec<(Stage, usize)>,
    by_kind: KindIndex,
    compat: Compat,
}

impl PolicySet {
    /// A builder with nothing in it.
    pub fn builder() -> PolicySetBuilder {
        PolicySetBuilder::default()
    }

    fn new(policies: Vec<(Vec<RuleInfo>, Box<dyn Program>)>, compat: Compat) -> Self {
        let mut rules = Vec::new();
        let mut programs = Vec::new();
        let mut schedule = Vec::new();
        for (own, program) in policies {
            let start = rules.len();
            schedule.extend(own.iter().map(|rule| (rule.stage, programs.len())));
            rules.extend(own.into_iter().zip(start..).map(|(rule, index)| RuleInfo {
                index,
                position: index,
                ..rule
            }));
            programs.push((start..rules.len(), program));
        }
        schedule.sort_unstable();
        schedule.dedup();
        PolicySet {
            by_kind: KindIndex::new(&rules),
            rules,
            programs,
            schedule,
            compat,
        }
    }

    /// The release of Kyverno whose verdicts this set gives.
    pub fn compat(&self) -> Compat {
        self.compat
    }

    /// Every rule, those from autogen included.
    pub fn rules(&self) -> &[RuleInfo] {
        &self.rules
    }

    /// Gives each rule another [`index`](RuleInfo::index), so that the verdicts of several sets can
    /// share one table.
    pub fn renumber(&mut self, mut index: impl FnMut(&RuleInfo) -> usize) {
        for rule in &mut self.rules {
            rule.index = index(rule);
        }
    }

    /// Whether any rule can match objects of this type.
    pub fn matches(&self, resource_type: &ResourceType) -> bool {
        self.rules.iter().any(|rule| rule.matches(resource_type))
    }

    /// Judges one object. Whatever the answer needs is allocated in `arena`.
    pub fn evaluate<'a>(&'a self, arena: &'a Arena, request: Request<'a>) -> Evaluation<'a> {
        let mut run = Run::new(
            arena,
            request,
            self.by_kind.candidates(&request.resource_type.kind),
        );
        let mut mutated = request.object;
        for (stage, policy) in &self.schedule {
            if *stage != Stage::Mutate && request.mode == Mode::Live {
                run.object = request.object;
            }
            let (rules, program) = &self.programs[*policy];
            program.run(*stage, &self.rules[rules.clone()], &mut run);
            if *stage == Stage::Mutate {
                mutated = run.object;
            }
        }
        for verdict in &mut run.verdicts {
            if verdict.outcome == Outcome::Fail && !verdict.rule.policy.scored {
                verdict.outcome = Outcome::Warn;
            }
        }
        Evaluation {
            object: mutated,
            verdicts: run.verdicts.into_bump_slice(),
            missing_variables: run.missing_variables.into_bump_slice(),
        }
    }
}
