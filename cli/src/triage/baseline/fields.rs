//! Names for the offending fields of a failure.
//!
//! A name is the same on a controller and on its Pods, and survives rollouts and reordering: it is
//! `spec.containers[app].image`, whatever the container's index. Where a name would come twice, as
//! for two ports of one container, the second is followed by `#2`. Where a rule has several checks,
//! such as CEL validations, an offence against the second is followed by `@2`.

use std::collections::BTreeSet;

use kyverno_engine::{
    Arena, Evaluation, FieldPath, Mode, Outcome, PolicyInfo, PolicySet, Request, RuleInfo, Stage,
    Step, Value, Violation,
};
use rustc_hash::FxHashMap;

use crate::model::field::child;
use crate::model::finding::{Finding, Judged};

/// In a baseline, it stands for every field.
pub const ANY_FIELD: &str = "*";
/// The name of an offence that cannot be put down to a field or a container.
const WHOLE_OBJECT: &str = "(object)";

/// Where a Pod's `metadata` and `spec` stand in a CronJob, in another controller and in a Pod.
const POD_TEMPLATES: [&[&str]; 3] = [
    &["spec", "jobTemplate", "spec", "template"],
    &["spec", "template"],
    &[],
];
const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];
/// The volume that the API server adds to a Pod. The rest of its name differs from Pod to Pod.
const TOKEN_VOLUME: &str = "kube-api-access-";

/// One offence of a finding, with the name that a baseline knows it by.
pub struct Offence<'a> {
    pub field: String,
    pub violation: Violation<'a>,
}

/// What an object was judged with, so that variants of it can be judged in the same way.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub arena: &'a Arena,
    pub policies: &'a PolicySet,
    pub request: Request<'a>,
}

/// Names the offences of one object's findings.
pub struct OffenceNamer<'a, 'judged> {
    judged: &'judged Judged<'a>,
    evaluator: Evaluator<'a>,
    /// Made when a finding first needs them.
    trials: Option<Trials<'a>>,
}

/// What the rules say of an object without its containers, and with each of them alone.
///
/// A CEL expression or a deny condition says only that the object fails. These trials tell which
/// containers make it fail.
#[derive(Default)]
struct Trials<'a> {
    without_containers: UnplacedCounts,
    containers: Vec<ContainerTrial<'a>>,
}

struct ContainerTrial<'a> {
    name: &'a str,
    /// Its path in the object, such as `/spec/containers/1/`.
    path: &'a str,
    counts: UnplacedCounts,
}

/// For each check that failed, how many of its violations name no field. A failure without
/// violations counts as one.
#[derive(Default)]
struct UnplacedCounts(FxHashMap<CheckId, usize>);

/// One validation or `deny` condition of a rule. Most rules have only one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CheckId {
    rule: usize,
    position: usize,
}

/// Returns the positions of the checks that a violation breaks.
fn checks_of<'a>(violation: &Violation<'a>) -> &'a [usize] {
    match violation.checks {
        [] => &[0],
        checks => checks,
    }
}

impl<'a, 'judged> OffenceNamer<'a, 'judged> {
    pub fn new(judged: &'judged Judged<'a>, evaluator: Evaluator<'a>) -> Self {
        OffenceNamer {
            judged,
            evaluator,
            trials: None,
        }
    }

    /// Lists the offences of a failure. There is at least one.
    pub fn offences(&mut self, finding: &Finding<'a>) -> Vec<Offence<'a>> {
        let mut violations = finding.violations.to_vec();
        if violations.is_empty() {
            let mut only = Violation::default();
            only.path = finding.path;
            only.expected = finding.message;
            violations.push(only);
        }
        let positions: BTreeSet<usize> = violations.iter().flat_map(checks_of).copied().collect();
        // In admission the rules judged the mutated object, which may have other containers.
        let validated = match self.evaluator.request.mode {
            Mode::Admission => self.judged.unmasked.object,
            _ => self.evaluator.request.object,
        };
        let mut offences = Vec::new();
        for position in positions {
            let rule = finding.rule.index;
            let check = CheckId { rule, position };
            let of_check = violations
                .iter()
                .filter(|it| checks_of(it).contains(&position));
            let (placed, unplaced): (Vec<_>, Vec<_>) =
                of_check.copied().partition(|it| !it.path.is_empty());
            for violation in placed {
                offences.push(self.offence(validated, check, violation));
            }
            for violation in self.place_by_trial(check, unplaced) {
                offences.push(self.offence(self.evaluator.request.object, check, violation));
            }
        }
        number_repeats(&mut offences);
        offences
    }

    fn offence(&self, object: Value<'_>, check: CheckId, violation: Violation<'a>) -> Offence<'a> {
        let arena = self.evaluator.arena;
        let name = arena.str(&field_name(object, violation.path));
        let mut field = self.judged.secrets.mask(arena, name).to_owned();
        if check.position > 0 {
            field += &format!("@{}", check.position + 1);
        }
        Offence { field, violation }
    }

    /// Puts violations that name no field down to the containers that cause them. Those that the
    /// object has even without containers stay as they are.
    fn place_by_trial(
        &mut self,
        check: CheckId,
        unplaced: Vec<Violation<'a>>,
    ) -> Vec<Violation<'a>> {
        let Some(last) = unplaced.last().copied() else {
            return unplaced;
        };
        let trials = self
            .trials
            .get_or_insert_with(|| Trials::run(self.evaluator, self.judged.unmasked));
        let of_object = trials.without_containers.of(check);
        let mut placed: Vec<_> = unplaced.iter().copied().take(of_object).collect();
        for container in &trials.containers {
            let mut violation = last;
            violation.path = container.path;
            violation.container = container.name;
            violation.found = None;
            let count = container.counts.of(check).saturating_sub(of_object);
            placed.extend(std::iter::repeat_n(violation, count));
        }
        // What only several containers cause together belongs to the object.
        if placed.is_empty() { unplaced } else { placed }
    }
}

impl<'a> Trials<'a> {
    /// Runs the trials. `as_it_is` is the evaluation of the unchanged object.
    fn run(evaluator: Evaluator<'a>, as_it_is: Evaluation<'a>) -> Self {
        let Evaluator { arena, request, .. } = evaluator;
        let has_containers = |template: &&[&str]| {
            let containers = request.object.at(template).at(&["spec", "containers"]);
            !containers.items().is_empty()
        };
        let Some(template) = POD_TEMPLATES.into_iter().find(has_containers) else {
            return Trials::default();
        };
        let lists = CONTAINER_LISTS.map(|list| [template, &["spec", list]].concat());
        let mut emptied = request.object;
        let mut count = 0;
        for list in &lists {
            let length = request.object.at(list).items().len();
            if length > 0 {
                emptied = arena.with(emptied, list, Value::List(&[]));
                count += length;
            }
        }
        let policies = policies_to_try(as_it_is);
        let mut containers = Vec::new();
        for list in &lists {
            for (index, container) in request.object.at(list).items().iter().enumerate() {
                let counts = if count == 1 {
                    UnplacedCounts::new(as_it_is)
                } else {
                    evaluator.trial(
                        arena.with(emptied, list, arena.list(&[*container])),
                        &policies,
                    )
                };
                containers.push(ContainerTrial {
                    name: container.str_at(&["name"]),
                    path: arena.str(&format!("/{}/{index}/", list.join("/"))),
                    counts,
                });
            }
        }
        Trials {
            without_containers: evaluator.trial(emptied, &policies),
            containers,
        }
    }
}

/// The policies that trials must run: those that gave a violation without a field, and those that
/// changed what the others saw.
fn policies_to_try(as_it_is: Evaluation<'_>) -> Vec<&PolicyInfo> {
    let counts = UnplacedCounts::new(as_it_is);
    let rules = as_it_is.verdicts.iter().map(|verdict| verdict.rule);
    let relevant = rules.filter(|rule| rule.stage == Stage::Mutate || counts.has_any_of(rule));
    relevant.map(|rule| &*rule.policy).collect()
}

impl Evaluator<'_> {
    /// Runs some of the policies on `object`, in place of that of the request.
    fn trial(&self, object: Value<'_>, policies: &[&PolicyInfo]) -> UnplacedCounts {
        let is_wanted = |policy: &PolicyInfo| policies.iter().any(|it| std::ptr::eq(*it, policy));
        let mut request: Request<'_> = self.request;
        request.object = object;
        request.policy_filter = Some(&is_wanted);
        UnplacedCounts::new(self.policies.evaluate(self.arena, request))
    }
}

impl UnplacedCounts {
    fn new(evaluation: Evaluation<'_>) -> Self {
        let mut counts = FxHashMap::default();
        for verdict in evaluation.verdicts {
            if !matches!(verdict.outcome, Outcome::Fail | Outcome::Warn) {
                continue;
            }
            let violations = match verdict.violations {
                [] => &[Violation::default()],
                violations => violations,
            };
            let unplaced = violations.iter().filter(|it| it.path.is_empty());
            for &position in unplaced.flat_map(checks_of) {
                let rule = verdict.rule.index;
                *counts.entry(CheckId { rule, position }).or_default() += 1;
            }
        }
        UnplacedCounts(counts)
    }

    fn of(&self, check: CheckId) -> usize {
        self.0.get(&check).copied().unwrap_or(0)
    }

    fn has_any_of(&self, rule: &RuleInfo) -> bool {
        self.0.keys().any(|check| check.rule == rule.index)
    }
}

/// Turns a violation's path into the name of its field.
fn field_name(object: Value<'_>, pointer: &str) -> String {
    let steps = FieldPath::from_pointer(pointer).0;
    let template = POD_TEMPLATES
        .into_iter()
        .find(|template| leads_into(&steps, template));
    let Some(template) = template else {
        return WHOLE_OBJECT.into();
    };
    let mut value = object.at(template);
    let mut name = String::new();
    let mut separator = "";
    for step in &steps[template.len()..] {
        let parent = value;
        value = child(parent, step);
        match step {
            Step::Index(_) if parent.as_map().is_none() => {
                name += &format!("[{}]", item_name(value));
            }
            Step::Index(key) => name += &format!("{separator}{key}"),
            Step::Key(key) => name += &format!("{separator}{key}"),
        }
        // A path does not escape the slash in a key such as `example.com/team`.
        let is_within_key = matches!(step, Step::Key(key) if key.contains('.'));
        separator = if is_within_key { "/" } else { "." };
    }
    name
}

/// Whether a path starts with these keys, and goes on below them.
fn leads_into(steps: &[Step], keys: &[&str]) -> bool {
    let mut pairs = steps.iter().zip(keys);
    steps.len() > keys.len() && pairs.all(|(step, key)| matches!(step, Step::Key(it) if it == key))
}

/// The name of a list's item, which is empty if it has none.
fn item_name(item: Value<'_>) -> &str {
    match item.str_at(&["name"]) {
        name if name.starts_with(TOKEN_VOLUME) => TOKEN_VOLUME,
        name => name,
    }
}

/// Makes equal names differ, so that one more offence of the same name is a new one.
fn number_repeats(offences: &mut [Offence<'_>]) {
    let mut counts = FxHashMap::<String, usize>::default();
    for offence in offences {
        let count = counts.entry(offence.field.clone()).or_default();
        *count += 1;
        if *count > 1 {
            offence.field += &format!("#{count}");
        }
    }
}

/// The part of a field's name that names its container, such as `spec.containers[app`.
pub fn container_of(field: &str) -> Option<&str> {
    let (container, _) = field.split_once(']')?;
    let (list, _) = container.strip_prefix("spec.")?.split_once('[')?;
    CONTAINER_LISTS.contains(&list).then_some(container)
}

/// Whether a name is that of one field, and not of a whole container or the whole object.
pub fn is_single_field(field: &str) -> bool {
    let name = field.split_once(['@', '#']).map_or(field, |(name, _)| name);
    let is_container = container_of(name).is_some_and(|it| it.len() + 1 == name.len());
    !is_container && name != WHOLE_OBJECT
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Document;

    use super::*;

    #[test]
    fn a_name_has_no_index_and_no_template() {
        let job = Document::from_yaml(
            "spec: {jobTemplate: {spec: {template: {spec: {
               containers: [{name: a}, {name: b, ports: [{hostPort: 1}]}],
               volumes: [{name: kube-api-access-x7k2p}]}}}}}",
        )
        .unwrap();
        for (path, name) in [
            (
                "spec/containers/1/ports/0/hostPort/",
                "spec.containers[b].ports[].hostPort",
            ),
            (
                "spec/volumes/0/projected/",
                "spec.volumes[kube-api-access-].projected",
            ),
            (
                "metadata/labels/example.com/team/",
                "metadata.labels.example.com/team",
            ),
        ] {
            let pointer = format!("/spec/jobTemplate/spec/template/{path}");
            assert_eq!(field_name(job.value(), &pointer), name);
        }
        assert_eq!(field_name(job.value(), "/spec/schedule/"), "spec.schedule");
        assert_eq!(field_name(job.value(), ""), WHOLE_OBJECT);
    }
}
