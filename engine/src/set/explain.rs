//! Runs a set with a log, and makes an explanation for each rule of what the log holds.

use std::sync::Arc;

use super::PolicySet;
use crate::classic::pattern::Anchor;
use crate::explain::{Check, Entry, Explanation, Observation, Reason, ReasonLog};
use crate::schema::pod_template;
use crate::{
    Arena, Document, Family, FieldPath, Mode, Outcome, Request, RuleInfo, Step, Value, Verdict,
    Violation,
};

impl PolicySet {
    /// Judges one object, and says for every rule why it matched or not, and what decided its
    /// verdict. It is much slower than [`evaluate`](Self::evaluate), whose verdicts it gives.
    pub fn explain<'a>(
        &'a self,
        arena: &'a Arena,
        mut request: Request<'a>,
    ) -> Vec<Explanation<'a>> {
        let Some(log) = arena.keep(ReasonLog::default()) else {
            return Vec::new();
        };
        request.reasons = Some(log);
        request.all_violations = true;
        let verdicts = self.evaluate(arena, request).verdicts;
        let shown = self
            .rules
            .iter()
            .filter(|rule| self.is_worth_explaining(rule, &request));
        shown
            .map(|rule| explain_rule(rule, verdicts, log, &request))
            .collect()
    }

    /// Whether a rule gets an explanation. Of a written rule and its derived ones, only those for
    /// the object's type do, or else the written one.
    fn is_worth_explaining(&self, rule: &RuleInfo, request: &Request<'_>) -> bool {
        if rule.policy.family != Family::Classic {
            // The later rules of a CEL policy only lend their names to its verdicts.
            let previous = rule.position.checked_sub(1).map(|it| &self.rules[it]);
            return previous.is_none_or(|it| !Arc::ptr_eq(&it.policy, &rule.policy));
        }
        let stands_in = |other: &RuleInfo| {
            Arc::ptr_eq(&other.policy, &rule.policy)
                && other.derived_from.as_ref() == Some(&rule.name)
                && other.matches(request.resource_type)
        };
        rule.matches(request.resource_type) || (!rule.autogen && !self.rules.iter().any(stands_in))
    }
}

fn explain_rule<'a>(
    rule: &'a RuleInfo,
    all_verdicts: &[Verdict<'a>],
    log: &ReasonLog,
    request: &Request<'_>,
) -> Explanation<'a> {
    let is_own = |verdict: &&Verdict<'_>| match rule.policy.family {
        Family::Classic => verdict.rule.position == rule.position,
        _ => Arc::ptr_eq(&verdict.rule.policy, &rule.policy),
    };
    let verdicts: Vec<_> = all_verdicts.iter().filter(is_own).copied().collect();
    let path = path_of_rule(rule);
    let mut entries = log.take(rule);
    keep_one_type_mismatch(&mut entries);
    if entries.is_empty() && verdicts.is_empty() {
        entries.push(why_not_run(rule, request));
    }
    let mut reasons: Vec<_> = entries.into_iter().map(|it| reason(it, rule)).collect();
    // Patterns and Pod Security controls keep no log: their violations say it all.
    if !reasons
        .iter()
        .any(|it| matches!(it.check, Check::Deny | Check::Validation))
    {
        let violations = verdicts.iter().flat_map(|verdict| verdict.violations);
        reasons.extend(violations.map(|it| reason_for_violation(it, rule, &path, request)));
    }
    // That an exclusion or an exception did not apply is news only where the object needed it.
    let needs_excuse = |it: &Verdict<'_>| {
        !matches!(it.outcome, Outcome::Pass | Outcome::Skip) || !it.effects.is_empty()
    };
    if !verdicts.iter().any(needs_excuse) {
        drop_what_did_not_apply(&mut reasons);
    }
    Explanation {
        rule,
        path,
        verdicts,
        reasons,
    }
}

fn path_of_rule(rule: &RuleInfo) -> FieldPath {
    let name = rule.derived_from.as_ref().unwrap_or(&rule.name);
    let mut written = rule.policy.document().at(&["spec", "rules"]).items().iter();
    match written.position(|it| it.str_at(&["name"]) == name) {
        Some(index) => FieldPath::from_pointer(&format!("spec/rules/{index}")),
        None => FieldPath::from_pointer("spec"),
    }
}

/// A CEL policy tries its own constraints and then autogen's. Leaves out those that are for other
/// types, unless all are.
fn keep_one_type_mismatch(entries: &mut Vec<Entry>) {
    let is_mismatch = |entry: &Entry| entry.is_about_type && entry.attachment.is_none();
    if entries.iter().all(is_mismatch) {
        entries.dedup_by(|a, b| a.path == b.path);
    } else {
        entries.retain(|entry| !is_mismatch(entry));
    }
}

/// Leaves out the exclusions that do not hold, and each exception whose last check does not.
fn drop_what_did_not_apply(reasons: &mut Vec<Reason>) {
    let same_document = |a: &Reason, b: &Reason| match (&a.attachment, &b.attachment) {
        (Some(a), Some(b)) => Arc::ptr_eq(a, b),
        _ => false,
    };
    let mut kept = Vec::new();
    for group in reasons.chunk_by(same_document) {
        let did_not_apply = |last: &Reason| {
            matches!(last.check, Check::Exclude | Check::Exception) && last.holds == Some(false)
        };
        if !group.last().is_some_and(did_not_apply) {
            kept.extend_from_slice(group);
        }
    }
    *reasons = kept;
}

/// Says why a rule left no entry and no verdict, which means that it never looked at the object.
fn why_not_run(rule: &RuleInfo, request: &Request<'_>) -> Entry {
    let policy = &rule.policy;
    let spec = policy.document().at(&["spec"]);
    let is_namespaced = matches!(&*policy.kind, "Policy" | "CleanupPolicy")
        || policy.kind.starts_with("Namespaced");
    let namespace = request.object.str_at(&["metadata", "namespace"]);
    let own_namespace = if policy.namespace.is_empty() {
        "default"
    } else {
        &policy.namespace
    };
    let mut seen = Vec::new();
    let (pointer, text) = if request.mode == Mode::Json {
        (
            "spec/evaluation/mode",
            "the policy is for JSON payloads".to_owned(),
        )
    } else if is_namespaced && (namespace != own_namespace || !request.resource_type.namespaced) {
        seen.push(Observation::text("namespace", namespace));
        (
            "metadata/namespace",
            format!("the object is in the policy's namespace, {own_namespace}"),
        )
    } else if policy.family != Family::Classic {
        (
            "spec/matchConstraints",
            "the policy has constraints for Kubernetes objects".to_owned(),
        )
    } else if spec.str_at(&["applyRules"]) == "One" {
        (
            "spec/applyRules",
            "no earlier rule has passed or failed".to_owned(),
        )
    } else {
        (
            "spec/rules",
            "no earlier mutation of the policy ended in an error".to_owned(),
        )
    };
    Entry {
        path: FieldPath::from_pointer(pointer),
        text: Some(text),
        holds: Some(false),
        seen,
        ..Entry::default()
    }
}

fn reason(entry: Entry, rule: &RuleInfo) -> Reason {
    let attachment = entry.attachment.and_then(|key| {
        let mut attached = rule.attached.iter();
        attached.find(|it| is_called(it.value(), &key)).cloned()
    });
    let document = attachment
        .as_deref()
        .map_or(rule.policy.document(), Document::value);
    Reason {
        check: check_at(document, &entry.path),
        text: entry.text.unwrap_or_else(|| quote(document, &entry.path)),
        attachment,
        path: entry.path,
        holds: entry.holds,
        seen: entry.seen,
    }
}

/// Whether `key` is a document's name, after its namespace if it has one.
fn is_called(document: Value<'_>, key: &str) -> bool {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    document.str_at(&["metadata", "name"]) == name
        && document.str_at(&["metadata", "namespace"]) == namespace
}

/// Says what kind of check is written at `path`, by the innermost key that tells.
fn check_at(document: Value<'_>, path: &FieldPath) -> Check {
    if document.str_at(&["kind"]) == "PolicyException" {
        return Check::Exception;
    }
    let check = path.0.iter().rev().find_map(|step| match step {
        Step::Key(key) => match key.as_str() {
            "exclude" | "excludeResourceRules" => Some(Check::Exclude),
            "preconditions" | "celPreconditions" => Some(Check::Precondition),
            "matchConditions" | "targetMatchConditions" => Some(Check::MatchCondition),
            "deny" => Some(Check::Deny),
            "conditions" if !path.has_key("deny") => Some(Check::Condition),
            "validations" | "validate" => Some(Check::Validation),
            _ => None,
        },
        Step::Index(_) => None,
    });
    check.unwrap_or(Check::Match)
}

/// Quotes a condition, a filter or one field of a filter on one line.
fn quote(document: Value<'_>, path: &FieldPath) -> String {
    let plain = |value: Value<'_>| match value {
        Value::Str(text) if !text.is_empty() => text.to_owned(),
        other => other.to_string(),
    };
    let field = path.follow(document);
    if let Some(operator) = field.get("operator") {
        let [key, value] = ["key", "value"].map(|side| plain(field.at(&[side])));
        return format!("{key} {} {value}", plain(operator));
    }
    match (path.0.last(), field.entries()) {
        (_, [("resources", resources)]) => resources.to_string(),
        (Some(Step::Key(key)), _) => format!("{key}: {field}"),
        _ => field.to_string(),
    }
}

fn reason_for_violation(
    violation: &Violation<'_>,
    rule: &RuleInfo,
    rule_path: &FieldPath,
    request: &Request<'_>,
) -> Reason {
    // A `deny` that has conditions logs them, and so does not come here.
    let deny = rule_path.join("validate").join("deny");
    if !deny.follow(rule.policy.document()).is_null() {
        return Reason {
            check: Check::Deny,
            attachment: None,
            path: deny,
            text: "it has no conditions".to_owned(),
            holds: Some(true),
            seen: Vec::new(),
        };
    }
    let mut seen = Vec::new();
    if !violation.container.is_empty() {
        seen.push(Observation::text("container", violation.container));
    }
    if !violation.path.is_empty() {
        seen.push(Observation::new(violation.path, violation.found));
    }
    // A derived rule's pattern was written for the Pod template.
    let template = pod_template(&request.resource_type.kind).filter(|_| rule.autogen);
    let steps = FieldPath::from_pointer(violation.path).0;
    let steps = steps
        .get(template.map_or(0, <[_]>::len)..)
        .unwrap_or_default();
    Reason {
        check: Check::Validation,
        attachment: None,
        path: path_in_pattern(rule.policy.document(), rule_path, steps),
        text: violation.expected.to_owned(),
        holds: Some(false),
        seen,
    }
}

/// Follows the `steps` to a field of the object through the rule's `pattern`, as far as they go.
fn path_in_pattern(policy: Value<'_>, rule_path: &FieldPath, steps: &[Step]) -> FieldPath {
    let mut path = rule_path.join("validate");
    if path.join("pattern").follow(policy).is_null() {
        return path;
    }
    path = path.join("pattern");
    for step in steps {
        let pattern = path.follow(policy);
        let mut keys = pattern.entries().iter().map(|(key, _)| *key);
        let next = match step {
            Step::Index(_) => (!pattern.items().is_empty()).then_some(Step::Index(0)),
            Step::Key(name) => keys
                .find(|key| Anchor::split(key).1 == name)
                .map(|key| Step::Key(key.into())),
        };
        let Some(next) = next else { break };
        path.0.push(next);
    }
    path
}
