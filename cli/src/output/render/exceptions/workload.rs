//! For each workload, one exception that goes on excusing it after a rollout.
//!
//! The names of ReplicaSets, Jobs and Pods change with each rollout, and a glob such as `web-*` would
//! also excuse `web-api`. So these are recognised by the controller that their owner references name.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kyverno_engine::RuleInfo;
use serde_json::{Value, json};

use super::object::{Subject, cel_string};
use super::{CEL_API_VERSION, Exception, ExceptionWriter, exception_name};
use crate::model::finding::{Grade, Judged, Owner, is_classic, policy_name, written_rule};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream};

const CLASSIC_API_VERSION: &str = "kyverno.io/v2";
/// Matches what a Deployment adds to the name of a ReplicaSet: a hash, which has no vowel, 0, 1 or 3.
const TEMPLATE_HASH: &str = "-[^-.aeiouy013]+";
/// Matches what a CronJob adds to the name of a Job.
const SCHEDULED_TIME: &str = "-[0-9]+";

/// Gathers the failures by top owner during the scan, and writes the exceptions at its end.
pub struct WorkloadExceptions {
    writer: ExceptionWriter,
    /// By top owner. Its namespace is that of the failing objects, even if it is cluster-scoped.
    workloads: Mutex<BTreeMap<Subject, Workload>>,
}

/// What failed of one top owner and the objects below it.
#[derive(Default)]
struct Workload {
    /// The indexes of the rules that the top owner itself fails.
    top_failures: BTreeSet<usize>,
    /// The indexes of the rules that objects below it fail.
    member_failures: BTreeSet<usize>,
    members: Members,
}

/// Describes the objects below a top owner, today's and those to come.
#[derive(Default)]
struct Members {
    kinds: BTreeSet<String>,
    /// Regular expressions for the `Kind/name` of their controllers.
    controllers: BTreeSet<String>,
}

impl Renderer for WorkloadExceptions {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let mut top = Subject::of(judged);
        if let Some(owner) = judged.top_owner {
            top.api_version = owner.api_version.into();
            top.kind = owner.kind.into();
            top.name = owner.name.into();
            top.name_field = "name";
        }
        let failures: Vec<usize> = judged
            .findings
            .iter()
            .filter(|finding| {
                finding.grade == Grade::Fail && self.writer.can_excuse(finding.rule, &top.name)
            })
            .map(|finding| finding.rule.index)
            .collect();
        if failures.is_empty() {
            return;
        }
        let mut workloads = self.workloads();
        let workload = workloads.entry(top).or_default();
        match judged.top_owner.and(judged.resource.owner) {
            Some(controller) => {
                workload.member_failures.extend(failures);
                let pattern = controller_pattern(controller, judged);
                workload.members.add(judged.resource.kind, pattern);
            }
            None => workload.top_failures.extend(failures),
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(self.writer.stream())
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for (top, workload) in self.workloads().iter_mut() {
            workload.members.add_usual(top);
            let exceptions = [
                workload.classic(top, summary.rules),
                workload.cel(top, summary.rules),
            ];
            for exception in exceptions.into_iter().flatten() {
                let entry = self.writer.entry(exception);
                out.write_all(body.pass_on(self.writer.stream(), entry.as_bytes()))?;
            }
        }
        self.writer.close(out)
    }
}

impl WorkloadExceptions {
    pub fn new(writer: ExceptionWriter) -> Self {
        WorkloadExceptions {
            writer,
            workloads: Mutex::default(),
        }
    }

    fn workloads(&self) -> MutexGuard<'_, BTreeMap<Subject, Workload>> {
        self.workloads
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Workload {
    /// Returns the rules that anything in the workload fails.
    fn failed<'a>(&self, rules: &'a [RuleInfo]) -> impl Iterator<Item = &'a RuleInfo> {
        self.top_failures
            .union(&self.member_failures)
            .map(|index| &rules[*index])
    }

    /// Returns the exception for the classic policies that fail, if any does.
    fn classic(&self, top: &Subject, rules: &[RuleInfo]) -> Option<Exception> {
        let mut names_by_policy = BTreeMap::<_, BTreeSet<&str>>::new();
        for rule in self.failed(rules).filter(|rule| is_classic(&rule.policy)) {
            let names = names_by_policy
                .entry(policy_name(&rule.policy))
                .or_default();
            names.extend(with_heirs(rule, rules).map(|rule| rule.name.as_str()));
        }
        if names_by_policy.is_empty() {
            return None;
        }
        let excused: Vec<_> = names_by_policy
            .iter()
            .map(|(policy, names)| json!({ "policyName": policy, "ruleNames": names }))
            .collect();
        let mut spec = json!({ "exceptions": excused });
        let mut filters = Vec::new();
        let mut conditions = Vec::new();
        if self
            .top_failures
            .iter()
            .any(|index| is_classic(&rules[*index].policy))
        {
            filters.push(json!({ "resources": top.filter() }));
            let identity = format!(
                "join('/', [request.object.kind, request.object.metadata.{} || ''])",
                top.name_field
            );
            conditions.push(equals(
                &identity,
                json!(format!("{}/{}", top.kind, top.name)),
            ));
        }
        if let Some(pattern) = self.members.pattern() {
            let mut filter = json!({ "kinds": self.members.kinds });
            if !top.namespace.is_empty() {
                filter["namespaces"] = json!([top.namespace]);
            }
            filters.push(json!({ "resources": filter }));
            let controller = "join('/', request.object.metadata.ownerReferences[?controller].[kind, name][] || `[]`)";
            conditions.push(equals(
                &format!("regex_match('{pattern}', {controller})"),
                json!(true),
            ));
            spec["conditions"] = json!({ "any": conditions });
        }
        spec["match"] = json!({ "any": filters });
        Some(exception(CLASSIC_API_VERSION, top, spec))
    }

    /// Returns the exception for the CEL policies that fail, if any does.
    fn cel(&self, top: &Subject, rules: &[RuleInfo]) -> Option<Exception> {
        let policies: BTreeSet<_> = self
            .failed(rules)
            .filter(|rule| !is_classic(&rule.policy))
            .map(|rule| (&rule.policy.kind, &rule.policy.name))
            .collect();
        if policies.is_empty() {
            return None;
        }
        let mut tests = Vec::new();
        if self
            .top_failures
            .iter()
            .any(|index| !is_classic(&rules[*index].policy))
        {
            tests.push(top.cel_test());
        }
        if let Some(pattern) = self.members.pattern() {
            tests.push(format!(
                "object.metadata.?namespace.orValue('') == {} && object.metadata.?ownerReferences.orValue([]).exists(owner, (owner.kind + '/' + owner.name).matches('{pattern}'))",
                cel_string(&top.namespace)
            ));
        }
        let references: Vec<_> = policies
            .iter()
            .map(|(kind, name)| json!({ "kind": kind, "name": name }))
            .collect();
        let spec = json!({
            "policyRefs": references,
            "matchConditions": [{ "name": "excused-workload", "expression": tests.join(" || ") }],
        });
        Some(exception(CEL_API_VERSION, top, spec))
    }
}

impl Members {
    fn add(&mut self, kind: &str, controller_pattern: String) {
        self.kinds.insert(kind.into());
        self.controllers.insert(controller_pattern);
    }

    /// Adds what Kubernetes' own controllers make below `top`, which the scan may not have seen.
    fn add_usual(&mut self, top: &Subject) {
        let name = regex_literal(&top.name);
        let itself = format!("{}/{name}", top.kind);
        match (top.api_version.as_str(), top.kind.as_str()) {
            ("apps/v1", "Deployment") => {
                self.add("ReplicaSet", itself);
                self.add("Pod", format!("ReplicaSet/{name}{TEMPLATE_HASH}"));
            }
            ("batch/v1", "CronJob") => {
                self.add("Job", itself);
                self.add("Pod", format!("Job/{name}{SCHEDULED_TIME}"));
            }
            ("apps/v1", "DaemonSet" | "ReplicaSet" | "StatefulSet")
            | ("batch/v1", "Job")
            | ("v1", "ReplicationController") => self.add("Pod", itself),
            _ => {}
        }
    }

    /// Returns one regular expression for all their controllers, or `None` if there are no members.
    fn pattern(&self) -> Option<String> {
        let alternatives: Vec<&str> = self.controllers.iter().map(String::as_str).collect();
        (!alternatives.is_empty()).then(|| format!("^({})$", alternatives.join("|")))
    }
}

/// Returns a regular expression for the `Kind/name` of the `controller` of `member`. If that is a
/// ReplicaSet named after its template, or a Job named after its time, it matches its successors too.
fn controller_pattern(controller: Owner<'_>, member: &Judged<'_>) -> String {
    let kind = regex_literal(controller.kind);
    let template_hash = member
        .object
        .str_at(&["metadata", "labels", "pod-template-hash"]);
    let is_below_cron_job = kind == "Job" && member.top().kind == "CronJob";
    let name = match controller.name.rsplit_once('-') {
        Some((stem, suffix))
            if kind == "ReplicaSet" && suffix == template_hash && is_hash(suffix) =>
        {
            regex_literal(stem) + TEMPLATE_HASH
        }
        Some((stem, suffix)) if is_below_cron_job && suffix.parse::<u64>().is_ok() => {
            regex_literal(stem) + SCHEDULED_TIME
        }
        _ => regex_literal(controller.name),
    };
    format!("{kind}/{name}")
}

/// Whether [`TEMPLATE_HASH`] matches this end of a name.
fn is_hash(suffix: &str) -> bool {
    !suffix.is_empty() && !suffix.contains(['.', 'a', 'e', 'i', 'o', 'u', 'y', '0', '1', '3'])
}

/// Returns a regular expression for `text` that needs no escape in a JMESPath or CEL string. A
/// character that no workload's name has is matched by a dot.
fn regex_literal(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        match character {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' => pattern.push(character),
            '.' => pattern.push_str("[.]"),
            _ => pattern.push('.'),
        }
    }
    pattern
}

/// Returns `rule`, and the rules that will fail below an object that fails it: if autogen derived it
/// for a controller, those for the Jobs and Pods that the controller makes.
fn with_heirs<'a>(rule: &'a RuleInfo, rules: &'a [RuleInfo]) -> impl Iterator<Item = &'a RuleInfo> {
    let written = written_rule(rules, rule).index;
    rules.iter().filter(move |other| {
        let is_sibling = rule.autogen && std::ptr::eq(&*other.policy, &*rule.policy);
        other.index == rule.index || (is_sibling && written_rule(rules, other).index == written)
    })
}

/// Returns a classic condition that the JMESPath `expression` gives `value`.
fn equals(expression: &str, value: Value) -> Value {
    json!({ "key": format!("{{{{ {expression} }}}}"), "operator": "Equals", "value": value })
}

fn exception(api_version: &'static str, top: &Subject, spec: Value) -> Exception {
    let name = exception_name(&[&top.namespace, &top.kind, &top.name], &[&top.api_version]);
    Exception {
        api_version,
        name,
        spec,
    }
}
