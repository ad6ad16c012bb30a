//! Kyverno's rules for holding an expected result against the actual ones.

use std::cell::OnceCell;

use kyverno_engine::{Arena, Document, Effect, Outcome, RuleInfo, Stage, Value, Verdict};

use super::compare::{Comparison, compare};
use super::row::{Row, TestStatus, outcome_name};
use super::session::{Session, Subject, label};
use super::suite::{Expected, ResourceSpec};
use crate::load::Files;
use crate::model::coverage::Gap;

const NOT_COMPARED: &str = "Not compared";

/// Everything that happened in one suite.
pub struct SuiteRun<'a> {
    pub files: &'a Files,
    pub arena: &'a Arena,
    pub session: &'a Session,
    pub subjects: &'a [Subject<'a>],
    pub strict: bool,
}

impl SuiteRun<'_> {
    pub fn rows(&self, expected: &Expected) -> Vec<Row> {
        let case = Case {
            judge: self,
            expected,
            wanted: expected.result.map_or(Outcome::Pass, Outcome::from),
            patched: OnceCell::new(),
            generated: OnceCell::new(),
        };
        case.rows()
    }

    /// Fails the row of a rule that gave no verdict, whatever was expected of it.
    pub fn unchecked(&self, row: Row) -> Row {
        self.files.coverage.gap(Gap::new(
            format!("{} was not checked: {}", row.policy, row.message),
            "",
        ));
        row.with(TestStatus::Failed, "Not checked")
    }
}

/// How an expected result names a resource.
enum Name<'a> {
    /// `name` or `namespace/name`.
    Text(&'a str),
    Spec(&'a ResourceSpec),
}

impl Name<'_> {
    fn is_of(&self, object: Value<'_>) -> bool {
        let (namespace, name) = (
            object.str_at(&["metadata", "namespace"]),
            object.str_at(&["metadata", "name"]),
        );
        match self {
            Name::Text(text) => *text == name || text.split_once('/') == Some((namespace, name)),
            Name::Spec(spec) => {
                let api_version = object.str_at(&["apiVersion"]);
                api_version.split_once('/').unwrap_or(("", api_version))
                    == (&spec.group, &spec.version)
                    && (object.str_at(&["kind"]), name) == (&spec.kind, &spec.name)
                    && (spec.namespace.is_empty() || spec.namespace == namespace)
            }
        }
    }

    fn text(&self) -> &str {
        match self {
            Name::Text(text) => text,
            Name::Spec(spec) => &spec.name,
        }
    }
}

/// One expected result.
struct Case<'a> {
    judge: &'a SuiteRun<'a>,
    expected: &'a Expected,
    wanted: Outcome,
    // Read when first compared: a rule that does not match needs no file.
    patched: OnceCell<Vec<Document>>,
    generated: OnceCell<Vec<Document>>,
}

impl Case<'_> {
    fn rows(&self) -> Vec<Row> {
        let texts = self.expected.resources.iter().map(|text| Name::Text(text));
        let names: Vec<_> = texts
            .chain(self.expected.resource_specs.iter().map(Name::Spec))
            .collect();
        let (mut rows, mut unknown) = (Vec::new(), Vec::new());
        for name in &names {
            let found = self.rows_for(&|object| name.is_of(object));
            unknown.extend(found.is_empty().then(|| name.text()));
            rows.extend(found);
        }
        // Kyverno passes over a name that no resource has, and judges every resource if none is left.
        if names.is_empty() || rows.is_empty() && !self.judge.strict {
            rows = self.rows_for(&|_| true);
        }
        for name in unknown {
            if self.judge.strict {
                rows.push(self.row(name.into()).with(TestStatus::Failed, "Not found"));
            } else {
                self.judge.files.coverage.notice(format!(
                    "a test of {} names {name}, which is not among its resources",
                    self.expected.policy
                ));
            }
        }
        rows
    }

    /// The rows of the targets that `chosen` accepts, or else those of the subjects.
    fn rows_for(&self, chosen: &dyn Fn(Value<'_>) -> bool) -> Vec<Row> {
        // Kyverno pays no heed to `kind`.
        let heeds_kind = self.judge.strict && !self.expected.kind.is_empty();
        let chosen = |object: Value<'_>| {
            chosen(object) && (!heeds_kind || object.str_at(&["kind"]) == self.expected.kind)
        };
        let mut rows = Vec::new();
        for subject in self.judge.subjects {
            for verdict in self.verdicts(subject) {
                let targets = targets(verdict).filter(|target| chosen(*target));
                rows.extend(targets.map(|target| self.target_row(subject, verdict, target)));
            }
        }
        if rows.is_empty() {
            let subjects = self
                .judge
                .subjects
                .iter()
                .filter(|subject| chosen(subject.object));
            rows.extend(subjects.flat_map(|subject| self.subject_rows(subject)));
        }
        rows
    }

    fn subject_rows(&self, subject: &Subject<'_>) -> Vec<Row> {
        let rows: Vec<_> = self
            .verdicts(subject)
            .flat_map(|verdict| self.verdict_rows(subject, verdict))
            .collect();
        if !rows.is_empty() {
            return rows;
        }
        // A policy that only generates is not even run on a kind that it does not match.
        let is_run = |rule: &RuleInfo| {
            rule.stage != Stage::Generate
                || self.expected.is_ruleless()
                || rule.matches(subject.resource_type)
        };
        let row = self.row(subject.label.clone());
        if self
            .judge
            .session
            .policies
            .rules()
            .iter()
            .any(|rule| self.is_policy(rule) && is_run(rule))
        {
            vec![self.excluded(row)]
        } else {
            vec![
                Row {
                    message: "Not found".into(),
                    ..row
                }
                .with(TestStatus::Failed, "Not found"),
            ]
        }
    }

    fn verdict_rows(&self, subject: &Subject<'_>, verdict: &Verdict<'_>) -> Vec<Row> {
        let generated = verdict.effects.iter().filter_map(|effect| match effect {
            Effect::Generate(object) => Some(self.generated_row(subject, verdict, *object)),
            _ => None,
        });
        // Kyverno compares a target only in a test that names it.
        let targets = targets(verdict).map(|target| {
            match self.patch_row(subject, verdict, label(target), target) {
                row if row.diff.is_empty() || row.standing != TestStatus::Failed => row,
                row => Row {
                    standing: TestStatus::Lenient,
                    ..row
                },
            }
        });
        let rows: Vec<_> = generated.chain(targets).collect();
        if !rows.is_empty() {
            return rows;
        }
        let row = self.patch_row(
            subject,
            verdict,
            subject.label.clone(),
            self.mutated(subject),
        );
        let generated_nothing =
            verdict.rule.stage == Stage::Generate && verdict.outcome != Outcome::Unchecked;
        let expected_object =
            verdict.outcome == Outcome::Pass && self.expected.generated_resource.is_some();
        vec![
            if generated_nothing && (expected_object || row.standing == TestStatus::Failed) {
                self.excluded(row)
            } else {
                row
            },
        ]
    }

    fn generated_row(
        &self,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
        object: Value<'_>,
    ) -> Row {
        let row = self.status_row(
            subject,
            verdict,
            format!("/{}", object.str_at(&["metadata", "name"])),
        );
        match self
            .expected
            .generated_resource
            .as_ref()
            .map(|path| self.compare(object, path, &self.generated))
        {
            None | Some(Comparison::Same) => row,
            Some(Comparison::Differs(diff)) => self.mismatch(Row { diff, ..row }, "Resource diff"),
            Some(Comparison::Absent) => {
                let message = format!("generatedResource does not hold {}", label(object));
                self.mismatch(Row { message, ..row }, "Resource error")
            }
        }
    }

    fn patch_row(
        &self,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
        resource: String,
        object: Value<'_>,
    ) -> Row {
        let row = self.status_row(subject, verdict, resource);
        let path = self
            .expected
            .patched_resources
            .as_ref()
            .filter(|_| verdict.outcome != Outcome::Unchecked);
        match path.map(|path| self.compare(object, path, &self.patched)) {
            None | Some(Comparison::Same) => row,
            Some(Comparison::Differs(diff)) => self.mismatch(Row { diff, ..row }, "Resource diff"),
            Some(Comparison::Absent) => {
                let message = format!("patchedResources does not hold {}", label(object));
                Row { message, ..row }.with(TestStatus::Lenient, NOT_COMPARED)
            }
        }
    }

    /// The row of a target that the test means, which `patchedResources` therefore has to hold.
    fn target_row(&self, subject: &Subject<'_>, verdict: &Verdict<'_>, target: Value<'_>) -> Row {
        match self.patch_row(subject, verdict, label(target), target) {
            row if row.reason == NOT_COMPARED => self.mismatch(row, "Resource error"),
            row => row,
        }
    }

    fn compare(&self, object: Value<'_>, path: &str, read: &OnceCell<Vec<Document>>) -> Comparison {
        compare(
            object,
            read.get_or_init(|| self.judge.files.resources(&[path.to_owned()])),
        )
    }

    fn status_row(&self, subject: &Subject<'_>, verdict: &Verdict<'_>, resource: String) -> Row {
        let row = Row {
            message: subject
                .secrets
                .mask(self.judge.arena, verdict.message)
                .into(),
            ..self.row(resource)
        };
        let standing = match verdict.outcome {
            Outcome::Unchecked => return self.judge.unchecked(row),
            actual if actual == self.wanted => return row.with(TestStatus::Passed, "Ok"),
            _ if self.expected.accepts_anything() => TestStatus::Lenient,
            _ => TestStatus::Failed,
        };
        let reason = format!(
            "Want {}, got {}",
            outcome_name(self.wanted),
            outcome_name(verdict.outcome)
        );
        match subject
            .missing_variables
            .iter()
            .find(|(rule, _)| rule.index == verdict.rule.index)
        {
            None => row.with(standing, reason),
            Some((_, name)) => row.with(
                standing,
                format!("{reason}; the test gives `{name}` no value"),
            ),
        }
    }

    /// A test may expect `fail` to say that the object is not the one in its file.
    fn mismatch(&self, row: Row, reason: &str) -> Row {
        row.with(
            if self.expected.accepts_anything() {
                TestStatus::Passed
            } else {
                TestStatus::Failed
            },
            reason,
        )
    }

    fn excluded(&self, row: Row) -> Row {
        let standing = if self.wanted == Outcome::Skip {
            TestStatus::Passed
        } else {
            TestStatus::Lenient
        };
        let message = if row.message.is_empty() {
            "Excluded".into()
        } else {
            row.message.clone()
        };
        Row { message, ..row }.with(standing, "Excluded")
    }

    fn row(&self, resource: String) -> Row {
        Row {
            policy: self.expected.policy.clone(),
            rule: self.expected.rule.clone(),
            resource,
            ..Row::default()
        }
    }

    fn verdicts<'v>(&self, subject: &Subject<'v>) -> impl Iterator<Item = &'v Verdict<'v>> {
        subject
            .verdicts
            .iter()
            .filter(|verdict| self.is_policy(verdict.rule) && self.is_rule(verdict.rule))
    }

    fn is_policy(&self, rule: &RuleInfo) -> bool {
        self.expected.policy.rsplit('/').next() == Some(&rule.policy.name)
    }

    fn is_rule(&self, rule: &RuleInfo) -> bool {
        let prefix = rule.name.strip_suffix(&self.expected.rule);
        self.expected.is_ruleless() || matches!(prefix, Some("" | "autogen-" | "autogen-cronjob-"))
    }

    /// The subject as the policy leaves it: after all of its rules, and the policies before it.
    fn mutated<'v>(&self, subject: &Subject<'v>) -> Value<'v> {
        let of_stage = |verdict: &Verdict<'_>| {
            verdict.rule.stage == Stage::Mutate && self.is_policy(verdict.rule)
        };
        let end = subject
            .verdicts
            .iter()
            .rposition(of_stage)
            .map_or(subject.verdicts.len(), |last| last + 1);
        let effects = subject.verdicts[..end]
            .iter()
            .flat_map(|verdict| verdict.effects);
        effects.fold(subject.object, |object, effect| match effect {
            Effect::Patch { after, .. } => *after,
            _ => object,
        })
    }
}

/// The other objects that a rule changes, as it leaves them.
fn targets<'v>(verdict: &Verdict<'v>) -> impl Iterator<Item = Value<'v>> + use<'v> {
    verdict.effects.iter().filter_map(|effect| match effect {
        Effect::PatchTarget { after, .. } => Some(*after),
        _ => None,
    })
}
