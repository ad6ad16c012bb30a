//! Compiles policies of every family into one set, and runs that set on an object.

mod builder;
mod explain;
mod index;
mod nulls;
mod reads;
#[cfg(test)]
mod reads_tests;

use std::ops::Range;

use crate::policy::{Program, RuleInfo, Run, Stage, Step, Work};
use crate::{Arena, Compat, Evaluation, Mode, Outcome, Request, ResourceType, Value};
pub use builder::{Added, PolicySetBuilder};
pub(crate) use builder::{compile, named_policies};
use index::KindIndex;

/// Compiled policies. The set never changes, so threads share it.
pub struct PolicySet {
    rules: Vec<RuleInfo>,
    /// Each policy, with its part of `rules`.
    programs: Vec<(Range<usize>, Box<dyn Program>)>,
    /// One, unless sets were [joined](Self::join).
    parts: Vec<Part>,
    by_kind: KindIndex,
    compat: Compat,
}

/// Policies that run together, each on the object as those before it left it.
struct Part {
    /// Their part of the set's rules.
    rules: Range<usize>,
    /// What to run, in order: a step, and the index of a program that has rules in it.
    schedule: Vec<(Step, usize)>,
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
            schedule.extend(own.iter().map(|rule| (Step::of(rule), programs.len())));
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
            parts: vec![Part {
                rules: 0..rules.len(),
                schedule,
            }],
            rules,
            programs,
            compat,
        }
    }

    /// Makes one set that gives the verdicts of this set, and then those of `other`.
    ///
    /// Each keeps its own exceptions and release, and neither sees the other's mutations, so two
    /// versions of the same policies can be compared in one pass over the objects.
    pub fn join(mut self, other: PolicySet) -> Self {
        let first_rule = self.rules.len();
        let first_program = self.programs.len();
        let shifted = |rules: Range<usize>| rules.start + first_rule..rules.end + first_rule;
        self.rules.extend(other.rules);
        for (position, rule) in self.rules.iter_mut().enumerate() {
            rule.index = position;
            rule.position = position;
        }
        for (rules, program) in other.programs {
            self.programs.push((shifted(rules), program));
        }
        for mut part in other.parts {
            part.rules = shifted(part.rules);
            for (_, program) in &mut part.schedule {
                *program += first_program;
            }
            self.parts.push(part);
        }
        self.by_kind = KindIndex::new(&self.rules);
        self
    }

    /// The rules of each of the sets that were [joined](Self::join) into this one.
    pub fn rules_by_part(&self) -> impl Iterator<Item = &[RuleInfo]> {
        self.parts
            .iter()
            .map(|part| &self.rules[part.rules.clone()])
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
        for part in &self.parts {
            mutated = self.run_part(part, &mut run);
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

    /// Runs one part on the request's object, and returns the object after every mutation.
    fn run_part<'a>(&'a self, part: &Part, run: &mut Run<'a>) -> Value<'a> {
        let request = run.request;
        run.object = request.object;
        let mut mutated = request.object;
        let mut without_nulls = None;
        for (step, policy) in &part.schedule {
            let (rules, program) = &self.programs[*policy];
            let rules = &self.rules[rules.clone()];
            if request
                .policy_filter
                .is_some_and(|is_wanted| !is_wanted(&rules[0].policy))
            {
                continue;
            }
            if step.stage != Stage::Mutate && request.mode == Mode::Live {
                run.object = request.object;
            }
            run.start_rule(&rules[0]);
            if step.work == Work::VerifyImages {
                program.verify_images(rules, run);
            } else if nulls::are_dropped_for(step.stage, rules, run) {
                let given = run.object;
                run.object =
                    *without_nulls.get_or_insert_with(|| nulls::without_nulls(run.arena, given));
                program.run(step.stage, rules, run);
                run.object = given;
            } else {
                program.run(step.stage, rules, run);
            }
            if step.stage == Stage::Mutate {
                mutated = run.object;
            }
        }
        run.images.settle(run.arena, &mut run.verdicts);
        mutated
    }
}
