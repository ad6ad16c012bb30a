//! What a scan found, in the one form that every renderer reads.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::AddAssign;

use kyverno_engine::{
    Action, Arena, Effect, Evaluation, Family, Outcome, PolicyInfo, ResourceType, RuleInfo, Value,
    Verdict, Violation, split_api_version,
};

use super::batch::Origin;
use crate::base::phrases::first_and_count;
use crate::secrets::Secrets;

/// One object, with what the rules said of it.
#[derive(Clone, Copy)]
pub struct Judged<'a> {
    pub resource: Resource<'a>,
    /// The controller at the top of its chain of owners. `None` if it has no owner, or if the scan
    /// does not look for them.
    pub top_owner: Option<Owner<'a>>,
    pub resource_type: &'a ResourceType,
    pub origin: Origin<'a>,
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub cluster: &'a str,
    /// The object as it was read, with Secret data masked.
    pub object: Value<'a>,
    /// Its results, in the order of [`Evaluation::verdicts`] and with Secret data masked. There may
    /// be none.
    pub findings: &'a [Finding<'a>],
    /// The failures that `--baseline` knows. They are not among `findings`, nor in the totals.
    pub known: &'a [Finding<'a>],
    /// The engine's own answer, which may hold `secrets`. Only manifests are written from it.
    pub unmasked: Evaluation<'a>,
    /// The Secret data that the object holds or that its rules looked up.
    pub secrets: &'a Secrets,
}

impl<'a> Judged<'a> {
    /// Returns the top owner, or the object itself if it has none.
    pub fn top(&self) -> Owner<'a> {
        self.top_owner.unwrap_or_else(|| self.resource.as_owner())
    }

    /// Returns `cluster/` in a scan of several clusters, and otherwise nothing.
    pub fn cluster_prefix(&self) -> String {
        if self.cluster.is_empty() {
            String::new()
        } else {
            format!("{}/", self.cluster)
        }
    }

    /// Names the object as [`Resource::path`] does, after the [prefix](Self::cluster_prefix) of its
    /// cluster.
    pub fn path(&self) -> String {
        self.cluster_prefix() + &self.resource.path()
    }

    /// Splits the findings into runs that share a policy and a stage.
    pub fn by_policy(&self) -> impl Iterator<Item = &'a [Finding<'a>]> {
        self.findings.chunk_by(|a, b| {
            a.rule.stage == b.rule.stage && std::ptr::eq(&*a.rule.policy, &*b.rule.policy)
        })
    }
}

/// What identifies an object. A part that it lacks is empty.
#[derive(Clone, Copy, Debug)]
pub struct Resource<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub resource_version: &'a str,
    pub owner: Option<Owner<'a>>,
}

/// The controller that an object's `ownerReferences` name.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> Owner<'a> {
    /// The owner's API group, which is empty for the core group.
    pub fn group(&self) -> &'a str {
        split_api_version(self.api_version).0
    }

    /// The kind with its group, such as `Pod` or `Deployment.apps`.
    pub fn qualified_kind(&self) -> String {
        match self.group() {
            "" => self.kind.into(),
            group => format!("{}.{group}", self.kind),
        }
    }
}

impl<'a> Resource<'a> {
    /// Returns the reference that the objects which it owns have to it.
    pub fn as_owner(&self) -> Owner<'a> {
        Owner {
            api_version: self.api_version,
            kind: self.kind,
            name: self.name,
            uid: self.uid,
        }
    }

    /// Reads the identity of `object` from its fields.
    pub fn of(object: Value<'a>) -> Self {
        let metadata = object.at(&["metadata"]);
        let owners = metadata.at(&["ownerReferences"]).items();
        let controller = owners
            .iter()
            .find(|owner| owner.at(&["controller"]).as_bool() == Some(true));
        Resource {
            api_version: object.str_at(&["apiVersion"]),
            kind: object.str_at(&["kind"]),
            namespace: metadata.str_at(&["namespace"]),
            name: metadata.str_at(&["name"]),
            uid: metadata.str_at(&["uid"]),
            resource_version: metadata.str_at(&["resourceVersion"]),
            owner: controller.map(|owner| Owner {
                api_version: owner.str_at(&["apiVersion"]),
                kind: owner.str_at(&["kind"]),
                name: owner.str_at(&["name"]),
                uid: owner.str_at(&["uid"]),
            }),
        }
    }

    /// `namespace/Kind/name`, as the text output names an object.
    pub fn path(&self) -> String {
        match (self.namespace, self.kind, self.name) {
            ("", "", "") => "JSON payload".into(),
            (namespace, kind, name) => format!("{namespace}/{kind}/{name}"),
        }
    }
}

/// The result of one rule on one object.
#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub rule: &'a RuleInfo,
    pub grade: Grade,
    /// Whether it is a failure that `--audit-warn` made a warning.
    pub audit_warning: bool,
    /// What a cluster would do if the result is a failure.
    pub action: Action,
    pub message: &'a str,
    /// The first offending field, such as `/spec/containers/0/image/`, or empty.
    pub path: &'a str,
    /// Names and values for the `properties` of the result in a policy report.
    pub properties: Cow<'a, [(&'a str, &'a str)]>,
    /// What the rule would change, create or delete.
    pub effects: Cow<'a, [Effect<'a>]>,
    /// Every offending field. Empty without `--all-violations`.
    pub violations: Cow<'a, [Violation<'a>]>,
    /// The objects that this result stands for under `--by-owner`. Otherwise `None`.
    pub folded: Option<FoldedObjects<'a>>,
}

/// The objects whose results were folded into one.
#[derive(Clone, Copy, Debug)]
pub struct FoldedObjects<'a> {
    pub objects: usize,
    /// Describes them, as in `5 objects: Deployment, ReplicaSet, 3 × Pod`. Empty if the top owner
    /// is the only one.
    pub text: &'a str,
}

impl<'a> Finding<'a> {
    /// Hides the data of `secrets` wherever the finding quotes it.
    pub fn mask(&mut self, arena: &'a Arena, secrets: &Secrets) {
        if secrets.is_empty() {
            return;
        }
        let outcome = match self.grade {
            Grade::Pass => Outcome::Pass,
            Grade::Fail | Grade::Warn => Outcome::Fail,
            Grade::Error => Outcome::Error,
            Grade::Skip => Outcome::Skip,
        };
        self.message = secrets.mask_message(arena, self.message, self.rule, outcome);
        self.path = secrets.mask_name(arena, self.path);
        for (_, value) in self.properties.to_mut() {
            *value = secrets.mask(arena, value);
        }
        for violation in self.violations.to_mut() {
            violation.path = secrets.mask_name(arena, violation.path);
            violation.container = secrets.mask_name(arena, violation.container);
            violation.expected =
                secrets.mask_message(arena, violation.expected, self.rule, outcome);
            violation.found = violation
                .found
                .map(|found| secrets.mask_value(arena, found));
        }
        for effect in self.effects.to_mut() {
            match effect {
                Effect::Patch { before, after } | Effect::PatchTarget { before, after } => {
                    *after = secrets.mask_object(arena, *after, *before);
                    *before = secrets.mask_object(arena, *before, Value::Null);
                }
                Effect::Generate(object) => {
                    *object = secrets.mask_object(arena, *object, Value::Null)
                }
                _ => {}
            }
        }
    }

    /// Says what a cluster would do about this failure or warning: `Audit` or `Enforce`. Other
    /// results have no action.
    pub fn failure_action(&self) -> Option<&'static str> {
        match (self.grade, self.action) {
            (Grade::Pass | Grade::Error | Grade::Skip, _) => None,
            (_, Action::Enforce) => Some("Enforce"),
            _ => Some("Audit"),
        }
    }

    /// Turns a verdict into a result. Returns `None` for a rule that went unchecked, which is a
    /// gap.
    pub fn of(verdict: &Verdict<'a>, audit_warn: bool) -> Option<Self> {
        let audit_warning =
            audit_warn && verdict.outcome == Outcome::Fail && verdict.action == Action::Audit;
        let grade = match verdict.outcome {
            Outcome::Pass => Grade::Pass,
            Outcome::Fail if audit_warning => Grade::Warn,
            Outcome::Fail => Grade::Fail,
            Outcome::Warn => Grade::Warn,
            Outcome::Error => Grade::Error,
            Outcome::Skip => Grade::Skip,
            Outcome::Unchecked => return None,
        };
        Some(Finding {
            rule: verdict.rule,
            grade,
            audit_warning,
            action: verdict.action,
            message: verdict.message,
            path: verdict.path,
            properties: verdict.properties.into(),
            effects: verdict.effects.into(),
            violations: verdict.violations.into(),
            folded: None,
        })
    }
}

/// How a result came out: the field `result` of a policy report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Grade {
    Pass,
    Fail,
    Warn,
    Error,
    Skip,
}

impl Grade {
    pub const ALL: [Grade; 5] = [
        Grade::Pass,
        Grade::Fail,
        Grade::Warn,
        Grade::Error,
        Grade::Skip,
    ];

    /// Returns the grade that has this [`name`](Self::name), in any case.
    pub fn named(name: &str) -> Option<Self> {
        Grade::ALL
            .into_iter()
            .find(|grade| grade.name().eq_ignore_ascii_case(name))
    }

    /// The word that reports use for it.
    pub fn name(self) -> &'static str {
        match self {
            Grade::Pass => "pass",
            Grade::Fail => "fail",
            Grade::Warn => "warn",
            Grade::Error => "error",
            Grade::Skip => "skip",
        }
    }
}

/// How many results there are of each grade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counts([u64; Grade::ALL.len()]);

impl Counts {
    pub fn add(&mut self, grade: Grade) {
        self.0[grade as usize] += 1;
    }

    pub fn of(&self, grade: Grade) -> u64 {
        self.0[grade as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}

/// A policy's name in reports: `namespace/name` if it has a namespace.
pub fn policy_name(policy: &PolicyInfo) -> Cow<'_, str> {
    match policy.namespace.as_str() {
        "" => Cow::Borrowed(&policy.name),
        namespace => Cow::Owned(format!("{namespace}/{}", policy.name)),
    }
}

/// A rule's name in messages: `policy/rule`, or the policy's alone if the rule has no other name.
pub fn rule_name(rule: &RuleInfo) -> String {
    let policy = policy_name(&rule.policy);
    if rule.name.is_empty() || rule.name == rule.policy.name {
        policy.into()
    } else {
        format!("{policy}/{}", rule.name)
    }
}

/// Whether the policy is a ClusterPolicy or a Policy, which is made of named rules.
pub fn is_classic(policy: &PolicyInfo) -> bool {
    policy.family == Family::Classic
}

/// Returns the rule as its author wrote it: the one that autogen derived `rule` from, or the first of
/// a policy that has no named rules.
pub fn written_rule<'a>(rules: &'a [RuleInfo], rule: &'a RuleInfo) -> &'a RuleInfo {
    let mut siblings = rules
        .iter()
        .filter(|other| std::ptr::eq(&*other.policy, &*rule.policy));
    let written = match &rule.derived_from {
        _ if !is_classic(&rule.policy) => siblings.next(),
        Some(name) => siblings.find(|other| !other.autogen && other.name == *name),
        None => None,
    };
    written.unwrap_or(rule)
}

/// Whether a rule with these effects would generate an object, or leave one different from how it
/// found it.
pub fn changes_something(effects: &[Effect<'_>]) -> bool {
    effects.iter().any(|effect| match effect {
        Effect::Patch { before, after } | Effect::PatchTarget { before, after } => before != after,
        Effect::Generate(_) => true,
        _ => false,
    })
}

/// Names the first few of `policies` in a message, and counts the others.
pub fn some_names<'a>(policies: impl IntoIterator<Item = &'a PolicyInfo>) -> String {
    const POLICIES_NAMED: usize = 5;
    let names: BTreeSet<_> = policies.into_iter().map(policy_name).collect();
    first_and_count(names, POLICIES_NAMED)
}
