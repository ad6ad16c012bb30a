//! Which fields of the judged object a classic rule reads. See [`crate::reads`].
//!
//! The walk is over the policy as it is written, so that lint can also walk one that does not
//! compile. A field that it does not know is searched for variables.

use super::autogen;
use super::pattern::Anchor;
use super::template::reads::Variables;
use crate::go::wildcard;
use crate::policy::Node;
use crate::reads::{Origins, ReadStep, Recorder};
use crate::schema::kinds::{CONTAINER_LISTS, CRON_JOB_TEMPLATE, POD_CONTROLLERS, TEMPLATE};
use crate::schema::pod_template;
use crate::select::record_selection;
use crate::{Arena, RuleInfo, Target, Value, cel_policy};

/// Records what a compiled rule of `policy` reads, with those of `exceptions` that name it.
pub(crate) fn record_compiled_rule(
    policy: &Node<'_>,
    rule: &RuleInfo,
    exceptions: &[Node<'_>],
    recorder: &mut Recorder,
) {
    let arena = Arena::new();
    let Some(node) = source_of(&arena, policy, rule) else {
        return recorder.read_field(&[]);
    };
    cel_policy::reads::record_webhook_conditions(&policy.field("spec"), recorder);
    let variables = record_rule(&node, &rule.targets, recorder);
    for exception in exceptions.iter().filter(|it| names_rule(it.value(), rule)) {
        let spec = exception.field("spec");
        record_selection(spec.field("match").value(), recorder);
        Walker::new(variables.clone(), recorder).conditions(&spec.field("conditions"));
    }
}

/// Finds a rule as it was compiled, which for a derived one is after autogen.
fn source_of<'a>(arena: &'a Arena, policy: &Node<'a>, rule: &RuleInfo) -> Option<Node<'a>> {
    let written_name = rule.derived_from.as_ref().unwrap_or(&rule.name);
    let mut rules = policy.field("spec").field("rules").list().into_iter();
    let written = rules.find(|node| node.value().str_at(&["name"]) == written_name)?;
    if rule.derived_from.is_none() {
        return Some(written);
    }
    let derived = autogen::families(policy.value())
        .iter()
        .filter_map(|family| family.derive(arena, written.value()))
        .find(|derived| derived.str_at(&["name"]) == rule.name)?;
    Some(written.with_value(derived))
}

fn names_rule(exception: Value<'_>, rule: &RuleInfo) -> bool {
    let entries = exception.at(&["spec", "exceptions"]).items().iter();
    let mut patterns = entries.flat_map(|entry| entry.at(&["ruleNames"]).items());
    patterns.any(|pattern| wildcard::matches(pattern.as_str().unwrap_or_default(), &rule.name))
}

/// Records what a rule for these `targets` reads, and returns the variables that its body sees.
pub(crate) fn record_rule(
    rule: &Node<'_>,
    targets: &[Target],
    recorder: &mut Recorder,
) -> Variables {
    record_selection(rule.field("match").value(), recorder);
    record_selection(rule.field("exclude").value(), recorder);
    let mut walker = Walker::new(Variables::new(pod_templates(targets)), recorder);
    if !rule.value().at(&["mutate", "targets"]).items().is_empty() {
        walker.variables.bind("target", Origins::other());
    }
    walker.enter(rule);
    for (key, field) in rule.fields() {
        match key {
            "name" | "match" | "exclude" | "context" | "preconditions" | "celPreconditions" => {}
            "validate" => walker.validate(rule, targets),
            "mutate" => walker.mutate(&field),
            "generate" => walker.generate(&field),
            // Images may be anywhere, and their checks have variables of their own.
            "verifyImages" | "imageExtractors" if !field.value().is_null() => {
                walker.recorder.read_field(&[]);
            }
            _ => walker.read_template(&field),
        }
    }
    walker.variables
}

/// Records what a cleanup policy reads.
pub(crate) fn record_cleanup(spec: &Node<'_>, targets: &[Target], recorder: &mut Recorder) {
    record_selection(spec.field("match").value(), recorder);
    record_selection(spec.field("exclude").value(), recorder);
    let mut walker = Walker::new(Variables::new(pod_templates(targets)), recorder);
    walker.variables.bind("target", Origins::object());
    walker.enter(spec);
    walker.conditions(&spec.field("conditions"));
}

/// The keys to the Pod template of each kind among `targets` that has one.
fn pod_templates(targets: &[Target]) -> Vec<&'static [&'static str]> {
    let kinds = POD_CONTROLLERS.into_iter().chain(["Pod", "CronJob"]);
    let is_matched = |kind: &&str| {
        targets
            .iter()
            .any(|target| wildcard::matches(&target.kind, kind))
    };
    let mut templates: Vec<_> = kinds.filter(is_matched).filter_map(pod_template).collect();
    templates.dedup();
    templates
}

/// Whether the elements of a loop are surely maps. We know that only of the lists of a Pod.
fn is_list_of_maps(element: &Origins) -> bool {
    let holds_maps = |path: &Vec<ReadStep>| match path.as_slice() {
        [.., ReadStep::Key(list), ReadStep::AnyItem] => {
            list == "volumes" || CONTAINER_LISTS.contains(&list.as_str())
        }
        _ => false,
    };
    element.is_only_fields() && element.direct_fields().all(holds_maps)
}

struct Walker<'r> {
    variables: Variables,
    recorder: &'r mut Recorder,
    /// How many loops enclose this point.
    depth: usize,
}

impl<'r> Walker<'r> {
    fn new(variables: Variables, recorder: &'r mut Recorder) -> Self {
        Walker {
            variables,
            recorder,
            depth: 0,
        }
    }

    fn read_template(&mut self, field: &Node<'_>) {
        self.variables.read_template(field, self.recorder);
    }

    /// Walks the `context` and the `preconditions` of a rule, a loop or a target.
    fn enter(&mut self, parent: &Node<'_>) {
        self.variables
            .enter_context(&parent.field("context"), self.recorder);
        self.conditions(&parent.field("preconditions"));
    }

    fn conditions(&mut self, conditions: &Node<'_>) {
        let lists = [
            conditions.clone(),
            conditions.field("any"),
            conditions.field("all"),
        ];
        for condition in lists.iter().flat_map(Node::list) {
            let key = self
                .variables
                .template(&condition.field("key"), self.recorder);
            let value = self
                .variables
                .template(&condition.field("value"), self.recorder);
            self.recorder.compute([key, value]);
            self.read_template(&condition.field("message"));
        }
    }

    /// Calls `body` for each loop under `foreach`, with a walker that sees the loop's variables,
    /// the loop, and its element.
    fn each_loop<'a>(
        &mut self,
        parent: &Node<'a>,
        mut body: impl FnMut(&mut Walker<'_>, &Node<'a>, &Origins),
    ) {
        for each in super::loops_of(parent).unwrap_or_default() {
            let list = self
                .variables
                .expression(&each.field("list"), None, self.recorder);
            let element = self.recorder.elements(&list);
            let mut inner = Walker::new(self.variables.clone(), self.recorder);
            inner.depth = self.depth + 1;
            for suffix in [String::new(), self.depth.to_string()] {
                inner
                    .variables
                    .bind(&format!("element{suffix}"), element.clone());
                inner
                    .variables
                    .bind(&format!("elementIndex{suffix}"), Origins::other());
            }
            inner.enter(&each);
            body(&mut inner, &each, &element);
        }
    }

    fn validate(&mut self, rule: &Node<'_>, targets: &[Target]) {
        let validate = rule.field("validate");
        let has = |key| !validate.value().at(&[key]).entries().is_empty();
        if has("cel") {
            return cel_policy::reads::record_classic_rule(rule, self.recorder);
        }
        if has("manifests") || has("assert") {
            self.recorder.read_field(&[]);
        }
        if has("podSecurity") {
            for template in pod_templates(targets) {
                self.recorder.read_field(&[template, &["spec"]].concat());
                // For a CronJob, Kyverno reads the annotations of the Job.
                let annotated = match template {
                    CRON_JOB_TEMPLATE => &template[..TEMPLATE.len()],
                    _ => template,
                };
                self.recorder
                    .read_field(&[annotated, &["metadata", "annotations"]].concat());
            }
        }
        self.check(&validate, &Origins::object(), &validate.field("message"));
    }

    /// Walks a `validate` or one of its loops. Patterns are held against `subject`.
    fn check(&mut self, check: &Node<'_>, subject: &Origins, message: &Node<'_>) {
        let alternatives = check.field("anyPattern").list();
        for pattern in check.optional("pattern").iter().chain(&alternatives) {
            self.pattern(pattern, subject);
        }
        self.conditions(&check.field("deny").field("conditions"));
        if check.optional("foreach").is_none() {
            // The message is worded with the variables of the innermost loop.
            return self.read_template(message);
        }
        self.each_loop(check, |walker, each, element| {
            // By default a pattern is held against the element only if that is a map.
            let subject = match each.field("elementScope").value().as_bool() {
                Some(false) => subject.clone(),
                None if !is_list_of_maps(element) => element.clone().or(subject.clone()),
                _ => element.clone(),
            };
            walker.check(each, &subject, message);
        });
    }

    /// Walks a pattern or a strategic merge patch, which is a sketch of `subject`.
    fn pattern(&mut self, pattern: &Node<'_>, subject: &Origins) {
        match pattern.value() {
            Value::Map(_) => {
                for (key, child) in pattern.fields() {
                    self.pattern_field(key, &child, subject);
                }
            }
            Value::List(_) => {
                let item = self.recorder.step(subject, &ReadStep::AnyItem);
                for child in pattern.list() {
                    self.pattern(&child, &item);
                }
            }
            _ => {
                let wanted = self.variables.template(pattern, self.recorder);
                self.recorder.compute([subject.clone(), wanted]);
            }
        }
    }

    fn pattern_field(&mut self, written_key: &str, pattern: &Node<'_>, subject: &Origins) {
        let (anchor, key) = Anchor::split(written_key);
        let is_plain_key = self.variables.key(key, pattern, self.recorder) != ReadStep::AnyKey
            && !wildcard::contains(key);
        let field = if key == "$patch" {
            return;
        } else if is_plain_key {
            self.recorder.enter_key(pattern.path());
            self.recorder.key(subject, key)
        } else {
            self.recorder.step(subject, &ReadStep::AnyKey)
        };
        if anchor == Some(Anchor::Negation) {
            // The value under this anchor means nothing, but a violation shows the object's.
            self.recorder.read_whole(&field);
        } else {
            self.pattern(pattern, &field);
        }
    }

    fn mutate(&mut self, mutate: &Node<'_>) {
        let targets = mutate.field("targets").list();
        for target in &targets {
            self.enter(target);
            self.read_fields_but_loops(target);
        }
        if !targets.is_empty() {
            self.patch(mutate, &Origins::other());
        } else if !mutate.value().entries().is_empty() {
            // The effect holds the object before and after.
            self.recorder.read_field(&[]);
            self.patch(mutate, &Origins::object());
        }
    }

    /// Walks a `mutate` or one of its loops.
    fn patch(&mut self, parent: &Node<'_>, patched: &Origins) {
        if let Some(patch) = parent.optional("patchStrategicMerge") {
            self.pattern(&patch, patched);
        }
        self.read_template(&parent.field("patchesJson6902"));
        self.each_loop(parent, |walker, each, _| walker.patch(each, patched));
    }

    fn generate(&mut self, generate: &Node<'_>) {
        // The labels of a generated object name its trigger.
        for key in ["name", "namespace", "uid"] {
            self.recorder.read_field(&["metadata", key]);
        }
        self.read_fields_but_loops(generate);
        self.each_loop(generate, |walker, each, _| {
            walker.read_fields_but_loops(each)
        });
    }

    /// Searches every field for variables, but for those that [`Self::each_loop`] walks.
    fn read_fields_but_loops(&mut self, parent: &Node<'_>) {
        for (key, field) in parent.fields() {
            if !matches!(key, "foreach" | "list" | "context" | "preconditions") {
                self.read_template(&field);
            }
        }
    }
}
