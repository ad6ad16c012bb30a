//! Counts the failures that each exception excuses.

use std::sync::{Arc, OnceLock};

use crate::{
    Arena, Compat, Document, Outcome, PolicySet, PolicySetBuilder, Request, RuleInfo, Value,
    Verdict, set,
};

/// Judges objects with and without exceptions, to see which of them make a difference.
pub struct ExceptionCounter {
    compat: Compat,
    /// The policies that the exceptions name.
    policies: Vec<Document>,
    /// Each exception is renamed to its index, since verdicts name exceptions and names can repeat.
    exceptions: Vec<Document>,
    /// The names of those of `policies` that do not compile.
    broken_policies: Vec<String>,
    without_exceptions: PolicySet,
    with_exceptions: Arc<PolicySet>,
    /// For each exception, the policies with that one alone. They are compiled when first needed.
    with_one: Vec<OnceLock<PolicySet>>,
}

impl ExceptionCounter {
    /// Compiles `exceptions`, and those of `policies` that they name. What does not compile is left out.
    pub fn new(policies: &[Value<'_>], exceptions: &[Value<'_>], compat: Compat) -> Self {
        let is_named = |policy: &&Value<'_>| {
            let name = policy.str_at(&["metadata", "name"]);
            exceptions
                .iter()
                .any(|it| set::named_policies(*it).any(|named| named == name))
        };
        let policies: Vec<_> = policies
            .iter()
            .filter(is_named)
            .map(|it| Document::new(*it))
            .collect();
        let arena = Arena::new();
        let mut renamed = Vec::new();
        for (index, exception) in exceptions.iter().enumerate() {
            let name = Value::Str(arena.str(&index.to_string()));
            renamed.push(Document::new(arena.with(
                *exception,
                &["metadata", "name"],
                name,
            )));
        }
        let broken = policies
            .iter()
            .map(Document::value)
            .filter(|it| !compiles(*it, compat));
        ExceptionCounter {
            broken_policies: broken
                .map(|it| it.str_at(&["metadata", "name"]).to_owned())
                .collect(),
            without_exceptions: compile(&policies, &[], compat),
            with_exceptions: Arc::new(compile(&policies, &renamed, compat)),
            with_one: renamed.iter().map(|_| OnceLock::new()).collect(),
            compat,
            policies,
            exceptions: renamed,
        }
    }

    /// The policies that are run. Only objects that they match are worth counting.
    pub fn policies(&self) -> Arc<PolicySet> {
        Arc::clone(&self.with_exceptions)
    }

    /// Whether the exception at `index` can be counted, which takes that it and its policies compile.
    pub fn is_counted(&self, index: usize) -> bool {
        let Some(exception) = self.exceptions.get(index).map(Document::value) else {
            return false;
        };
        let is_broken = |name: &str| self.broken_policies.iter().any(|broken| broken == name);
        compiles(exception, self.compat) && !set::named_policies(exception).any(is_broken)
    }

    /// Judges one object, and returns the index of an exception once for each failure that it
    /// excuses. A change that it prevents counts as a failure.
    ///
    /// # Errors
    ///
    /// The error is a rule that could not be checked.
    pub fn count<'a>(
        &'a self,
        arena: &'a Arena,
        request: Request<'a>,
    ) -> Result<Vec<usize>, &'a RuleInfo> {
        let before = self.without_exceptions.evaluate(arena, request).verdicts;
        if let Some(unchecked) = before.iter().find(|it| it.outcome == Outcome::Unchecked) {
            return Err(unchecked.rule);
        }
        let mut excusing = Vec::new();
        if !before.iter().any(is_objection) {
            return Ok(excusing);
        }
        let after = self.with_exceptions.evaluate(arena, request).verdicts;
        for failure in before.iter().filter(|it| is_objection(it)) {
            match verdict_like(failure, after) {
                Some(verdict) if verdict.outcome == Outcome::Unchecked => return Err(verdict.rule),
                Some(verdict) if is_objection(verdict) => {}
                verdict => excusing.extend(self.excusing(failure, verdict, arena, request)),
            }
        }
        Ok(excusing)
    }

    /// The exceptions that turned `failure` into `verdict`.
    fn excusing<'a>(
        &'a self,
        failure: &Verdict<'a>,
        verdict: Option<&Verdict<'a>>,
        arena: &'a Arena,
        request: Request<'a>,
    ) -> Vec<usize> {
        let mut properties = verdict.iter().flat_map(|it| it.properties);
        if let Some((_, names)) = properties.find(|(key, _)| *key == "exceptions") {
            return names
                .split(',')
                .filter_map(|name| name.parse().ok())
                .collect();
        }
        // An exception that only allows some images or values is not named in the verdict.
        let policy = &failure.rule.policy.name;
        let partial: Vec<usize> = (0..self.exceptions.len())
            .filter(|index| is_partial_for(self.exceptions[*index].value(), policy))
            .collect();
        let suffices = |index: &usize| {
            let exception = &self.exceptions[*index..=*index];
            let set = self.with_one[*index]
                .get_or_init(|| compile(&self.policies, exception, self.compat));
            !verdict_like(failure, set.evaluate(arena, request).verdicts).is_some_and(is_objection)
        };
        let sufficient: Vec<usize> = partial.iter().copied().filter(suffices).collect();
        // If none is enough alone, they excuse it together.
        if sufficient.is_empty() {
            partial
        } else {
            sufficient
        }
    }
}

fn compiles(document: Value<'_>, compat: Compat) -> bool {
    PolicySetBuilder::with_compat(compat).add(document).is_ok()
}

fn compile(policies: &[Document], exceptions: &[Document], compat: Compat) -> PolicySet {
    let mut builder = PolicySetBuilder::with_compat(compat);
    for document in policies.iter().chain(exceptions) {
        // `Linter::check` reports the errors.
        let _ = builder.add(document.value());
    }
    builder.build()
}

/// Whether a verdict is one that an exception could spare the object.
fn is_objection(verdict: &Verdict<'_>) -> bool {
    matches!(
        verdict.outcome,
        Outcome::Fail | Outcome::Warn | Outcome::Error
    ) || !verdict.effects.is_empty()
}

/// Finds the verdict of the same rule among `others`. A CEL policy has one verdict, under any of its rules.
fn verdict_like<'v, 'a>(
    verdict: &Verdict<'_>,
    others: &'v [Verdict<'a>],
) -> Option<&'v Verdict<'a>> {
    let policy = &verdict.rule.policy;
    others.iter().find(|other| match policy.family {
        crate::Family::Classic => other.rule.index == verdict.rule.index,
        _ => {
            let own = &other.rule.policy;
            own.name == policy.name && own.kind == policy.kind && own.namespace == policy.namespace
        }
    })
}

fn is_partial_for(exception: Value<'_>, policy: &str) -> bool {
    let has = |key: &&str| !exception.at(&["spec", key]).items().is_empty();
    ["images", "allowedValues"].iter().any(has)
        && set::named_policies(exception).any(|it| it == policy)
}
