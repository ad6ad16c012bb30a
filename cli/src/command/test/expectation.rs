//! Compares one expected result with the actual ones, by Kyverno's rules.

use std::cell::OnceCell;
use std::slice;

use kyverno_engine::{Compat, Document, Effect, Mode, Outcome, RuleInfo, Stage, Value, Verdict};

use super::compare::{Comparison, compare};
use super::name::Name;
use super::row::{EXCLUDED, Row, TestStatus, outcome_name};
use super::session::{self, Subject, label};
use super::suite::Expected;
use super::suite_run::SuiteRun;
use crate::model::finding::is_classic;

const NOT_COMPARED: &str = "Not compared";
const NOT_FOUND: &str = "Not found";
const RESOURCE_DIFF: &str = "Resource diff";
const RESOURCE_ERROR: &str = "Resource error";

/// Returns a row for each rule's result on each object that `expected` is about.
pub fn rows(run: &SuiteRun<'_>, expected: &Expected) -> Vec<Row> {
    let case = Case {
        run,
        expected,
        wanted: expected.result.map_or(Outcome::Pass, Outcome::from),
        compat: run.session.policies.compat(),
        patched: OnceCell::new(),
        generated: OnceCell::new(),
    };
    case.rows()
}

/// One expected result, with what is needed to compare it.
struct Case<'a> {
    run: &'a SuiteRun<'a>,
    expected: &'a Expected,
    wanted: Outcome,
    compat: Compat,
    // The expected objects are read when first compared: a rule that does not match needs no file.
    patched: OnceCell<Vec<Document>>,
    generated: OnceCell<Vec<Document>>,
}

impl Case<'_> {
    fn rows(&self) -> Vec<Row> {
        let texts = self.expected.resources.iter().map(|text| Name::Text(text));
        let specs = self.expected.resource_specs.iter().map(Name::Spec);
        let names: Vec<_> = texts.chain(specs).collect();
        let mut rows = Vec::new();
        let mut unknown_names = Vec::new();
        for name in &names {
            let found = self.rows_for(Some(*name));
            if found.is_empty() {
                unknown_names.push(name.text());
            }
            rows.extend(found);
        }
        // Kyverno passes over a name that no resource has, and tests every resource if none is left.
        if names.is_empty() || (rows.is_empty() && !self.run.strict) {
            rows = self.rows_for(None);
        }
        for name in unknown_names {
            if self.run.strict {
                rows.push(self.row(name.into()).with(TestStatus::Failed, NOT_FOUND));
            } else {
                self.run.files.coverage.notice(format!(
                    "a test of {} names {name}, which is not among its resources",
                    self.expected.policy
                ));
            }
        }
        rows
    }

    /// Returns the rows of the objects with this name, or of all objects. Targets that the policy
    /// changes come first: if any is meant, the resources that trigger the policy are not.
    fn rows_for(&self, name: Option<Name<'_>>) -> Vec<Row> {
        let mut rows = Vec::new();
        for subject in self.run.subjects {
            for verdict in self.verdicts(subject) {
                let targets = patched_targets(verdict).filter(|it| self.means_object(name, *it));
                rows.extend(targets.map(|target| self.target_row(subject, verdict, target)));
            }
        }
        if rows.is_empty() {
            let subjects = self.run.subjects.iter();
            let meant = subjects.filter(|subject| self.means_subject(name, subject));
            rows.extend(meant.flat_map(|subject| self.subject_rows(subject)));
        }
        // A test may expect `skip` of a target to say that the policy leaves it alone.
        if rows.is_empty() && name.is_some() && self.wanted == Outcome::Skip {
            let targets = self.run.session.targets.iter().map(Document::value);
            let meant = targets.filter(|target| self.means_object(name, *target));
            rows.extend(meant.map(|target| self.untouched_target_row(target)));
        }
        rows
    }

    fn means_subject(&self, name: Option<Name<'_>>, subject: &Subject<'_>) -> bool {
        let is_named_payload = subject.input.mode == Mode::Json
            && name.is_some_and(|name| name.names_payload(&subject.input.label));
        is_named_payload || self.means_object(name, subject.object())
    }

    /// Whether the object has the name. Kyverno ignores `kind`, so that counts only if strict.
    fn means_object(&self, name: Option<Name<'_>>, object: Value<'_>) -> bool {
        let kind = &self.expected.kind;
        let has_kind = !self.run.strict || kind.is_empty() || object.str_at(&["kind"]) == kind;
        has_kind && name.is_none_or(|name| name.names_object(object))
    }

    fn subject_rows(&self, subject: &Subject<'_>) -> Vec<Row> {
        let rows: Vec<_> = self
            .verdicts(subject)
            .flat_map(|verdict| self.verdict_rows(subject, verdict))
            .collect();
        if !rows.is_empty() {
            return rows;
        }
        let row = self.row(subject.input.label.clone());
        if self.own_rules().any(|rule| self.excludes(rule, subject)) {
            vec![self.excluded(row)]
        } else {
            vec![not_found(row)]
        }
    }

    /// Whether Kyverno calls it `Excluded`, and not `Not found`, when this rule's policy gives the
    /// subject no result.
    fn excludes(&self, rule: &RuleInfo, subject: &Subject<'_>) -> bool {
        // A test that expects a deletion must not pass when the policy does not select the object.
        if rule.policy.kind.ends_with("DeletingPolicy") && self.ignores_rule_name(rule) {
            return self.wanted != Outcome::Pass;
        }
        // A classic policy that only generates is not even run on a kind that it does not match.
        rule.stage != Stage::Generate
            || self.ignores_rule_name(rule)
            || rule.matches(&subject.input.resource_type)
    }

    fn untouched_target_row(&self, target: Value<'_>) -> Row {
        let row = self.row(label(target));
        match self.own_rules().next() {
            Some(_) => self.excluded(row),
            None => not_found(row),
        }
    }

    /// Returns a row for each object that the rule generates or patches as a target, or else one
    /// for the subject itself.
    fn verdict_rows(&self, subject: &Subject<'_>, verdict: &Verdict<'_>) -> Vec<Row> {
        let mut rows = Vec::new();
        for effect in verdict.effects {
            if let Effect::Generate(object) = effect {
                rows.push(self.generated_row(subject, verdict, *object));
            }
        }
        for target in patched_targets(verdict) {
            let mut row = self.patch_row(subject, verdict, label(target), target);
            // Kyverno compares a target only in a test that names it.
            if row.diff.is_some() && row.status == TestStatus::Failed {
                row.status = TestStatus::Lenient;
            }
            rows.push(row);
        }
        if !rows.is_empty() {
            return rows;
        }
        let resource = subject.input.label.clone();
        let row = self.patch_row(subject, verdict, resource, self.mutated(subject));
        if verdict.rule.stage == Stage::Generate && verdict.outcome != Outcome::Unchecked {
            return vec![self.nothing_generated(row, verdict)];
        }
        vec![row]
    }

    /// Amends the row of a generate rule that made no object.
    fn nothing_generated(&self, row: Row, verdict: &Verdict<'_>) -> Row {
        let is_checked = self.compat.test_checks_rules_that_generate_nothing();
        let has_failed = row.status == TestStatus::Failed;
        let lacks_object =
            verdict.outcome == Outcome::Pass && !self.expected.generated_resources.is_empty();
        if !is_checked && (has_failed || lacks_object) {
            self.excluded(row)
        } else if lacks_object && !has_failed {
            row.with(TestStatus::Lenient, NOT_COMPARED)
        } else {
            row
        }
    }

    /// Compares the rule's outcome, and one object that it generated with the expected ones.
    fn generated_row(
        &self,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
        object: Value<'_>,
    ) -> Row {
        let resource = format!("/{}", object.str_at(&["metadata", "name"]));
        let mut row = self.outcome_row(subject, verdict, resource);
        let paths = &self.expected.generated_resources;
        if paths.is_empty() {
            return row;
        }
        let expected = self
            .generated
            .get_or_init(|| self.run.files.resources(paths));
        match compare(object, expected) {
            Comparison::Same => row,
            Comparison::Differs(diff) => self.differs(row, diff),
            Comparison::Absent => {
                row.message = format!("generatedResource does not hold {}", label(object));
                self.mismatch(row, RESOURCE_ERROR)
            }
        }
    }

    /// Compares the rule's outcome, and `object` with `patchedResources` if the test has that.
    fn patch_row(
        &self,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
        resource: String,
        object: Value<'_>,
    ) -> Row {
        let mut row = self.outcome_row(subject, verdict, resource);
        let Some(path) = &self.expected.patched_resources else {
            return row;
        };
        if verdict.outcome == Outcome::Unchecked {
            return row;
        }
        let expected = self
            .patched
            .get_or_init(|| self.read_patched(path, subject.input.mode));
        match compare(object, expected) {
            Comparison::Same => row,
            Comparison::Differs(diff) => self.differs(row, diff),
            Comparison::Absent => {
                row.message = format!("patchedResources does not hold {}", label(object));
                if self.expected.fail_on_missing_resources {
                    row.with(TestStatus::Failed, RESOURCE_ERROR)
                } else {
                    row.with(TestStatus::Lenient, NOT_COMPARED)
                }
            }
        }
    }

    /// Reads `patchedResources`: Kubernetes objects, or any JSON if the subject is a payload.
    fn read_patched(&self, path: &String, mode: Mode) -> Vec<Document> {
        let files = self.run.files;
        if mode != Mode::Json {
            return files.resources(slice::from_ref(path));
        }
        match session::read_payload(files, path) {
            Ok(payload) => vec![payload],
            Err(fault) => {
                files.report(fault);
                Vec::new()
            }
        }
    }

    /// Compares a target that the test means, and that `patchedResources` therefore has to hold.
    fn target_row(&self, subject: &Subject<'_>, verdict: &Verdict<'_>, target: Value<'_>) -> Row {
        let row = self.patch_row(subject, verdict, label(target), target);
        if row.reason == NOT_COMPARED {
            return self.mismatch(row, RESOURCE_ERROR);
        }
        row
    }

    /// Compares the rule's outcome with the expected one.
    fn outcome_row(&self, subject: &Subject<'_>, verdict: &Verdict<'_>, resource: String) -> Row {
        let mut row = self.row(resource);
        row.message = subject.secrets.mask(self.run.arena, verdict.message).into();
        // A result that names no rule gives a row for each, and those have to be told apart.
        if row.rule.is_empty() && !self.ignores_rule_name(verdict.rule) {
            row.rule.clone_from(&verdict.rule.name);
        }
        if verdict.outcome == Outcome::Unchecked {
            return self.run.unchecked(row);
        }
        if verdict.outcome == self.wanted {
            return row.with(TestStatus::Passed, "Ok");
        }
        let wanted = outcome_name(self.wanted);
        let mut reason = format!("Want {wanted}, got {}", outcome_name(verdict.outcome));
        let mut missing = subject.missing_variables.iter();
        if let Some((_, name)) = missing.find(|(rule, _)| rule.index == verdict.rule.index) {
            reason += &format!("; the test gives `{name}` no value");
        }
        if self.accepts_any_outcome() {
            row.with(TestStatus::Lenient, reason)
        } else {
            row.with(TestStatus::Failed, reason)
        }
    }

    /// Whether the test passes whatever happens, as it does in Kyverno 1.17 if it expects `fail`.
    fn accepts_any_outcome(&self) -> bool {
        self.wanted == Outcome::Fail
            && !self.compat.test_enforces_expected_fail()
            && !self.expected.declares_exact_type()
    }

    fn differs(&self, mut row: Row, diff: String) -> Row {
        row.diff = Some(diff);
        self.mismatch(row, RESOURCE_DIFF)
    }

    /// Fails the row of an object that is not the expected one. In Kyverno 1.17, a test may expect
    /// `fail` to say just that.
    fn mismatch(&self, row: Row, reason: &str) -> Row {
        if self.accepts_any_outcome() {
            row.with(TestStatus::Passed, reason)
        } else {
            row.with(TestStatus::Failed, reason)
        }
    }

    /// Passes the row of a rule that gave no result: leniently, unless `skip` was expected.
    fn excluded(&self, mut row: Row) -> Row {
        if row.message.is_empty() {
            row.message = EXCLUDED.into();
        }
        if self.wanted == Outcome::Skip {
            row.with(TestStatus::Passed, EXCLUDED)
        } else {
            row.with(TestStatus::Lenient, EXCLUDED)
        }
    }

    fn row(&self, resource: String) -> Row {
        Row {
            policy: self.expected.policy.clone(),
            rule: self.expected.rule.clone(),
            resource,
            ..Row::default()
        }
    }

    /// Every rule of the tested policy.
    fn own_rules(&self) -> impl Iterator<Item = &RuleInfo> {
        let rules = self.run.session.policies.rules().iter();
        rules.filter(|rule| self.expected.is_about(&rule.policy.name))
    }

    /// The subject's verdicts from the tested rules.
    fn verdicts<'v>(&self, subject: &Subject<'v>) -> impl Iterator<Item = &'v Verdict<'v>> {
        let verdicts = subject.verdicts.iter();
        verdicts.filter(|verdict| self.tests_rule(verdict.rule))
    }

    /// Whether the result is about this rule. A name also covers what autogen derives from it.
    fn tests_rule(&self, rule: &RuleInfo) -> bool {
        let named = &self.expected.rule;
        let prefix = rule.name.strip_suffix(named);
        let is_named = matches!(prefix, Some("" | "autogen-" | "autogen-cronjob-"));
        let means_all = named.is_empty() && self.compat.test_checks_all_rules_when_none_is_named();
        self.expected.is_about(&rule.policy.name)
            && (is_named || means_all || self.ignores_rule_name(rule))
    }

    /// Whether this rule's policy is taken to have no named rules, so that `rule` does not count.
    fn ignores_rule_name(&self, rule: &RuleInfo) -> bool {
        if self.compat.test_ignores_rule_of_ruleless_policy() {
            !is_classic(&rule.policy)
        } else {
            self.expected.declares_no_rules()
        }
    }

    /// Returns the subject as the tested policy leaves it: after all of that policy's rules, and
    /// after the policies before it.
    fn mutated<'v>(&self, subject: &Subject<'v>) -> Value<'v> {
        let last_own = subject.verdicts.iter().rposition(|verdict| {
            verdict.rule.stage == Stage::Mutate && self.expected.is_about(&verdict.rule.policy.name)
        });
        let end = last_own.map_or(subject.verdicts.len(), |last| last + 1);
        let mut object = subject.object();
        for effect in subject.verdicts[..end].iter().flat_map(|it| it.effects) {
            if let Effect::Patch { after, .. } = effect {
                object = *after;
            }
        }
        object
    }
}

fn not_found(mut row: Row) -> Row {
    row.message = NOT_FOUND.into();
    row.with(TestStatus::Failed, NOT_FOUND)
}

/// Returns the other objects that a rule changes, as it leaves them.
fn patched_targets<'v>(verdict: &Verdict<'v>) -> impl Iterator<Item = Value<'v>> + use<'v> {
    verdict.effects.iter().filter_map(|effect| match effect {
        Effect::PatchTarget { after, .. } => Some(*after),
        _ => None,
    })
}
