//! From the rules of a classic policy to drafts of CEL policies, joined where they can be.

use std::collections::BTreeSet;

use super::exception::RuleName;
use super::expr::{Expr, name};
use super::kinds::Kind;
use super::manifest::Yaml;
use super::requests::{Condition, Rule};
use super::scope::Variable;
use super::{Converter, Unsupported, rule};
use crate::classic::autogen;
use crate::policy::{Node, Parsed};
use crate::select::{parse_kind, resource_filters};
use crate::{Arena, PolicyError, Value};

/// The classic policy that is being converted.
pub(super) struct Source<'a> {
    pub(super) converter: &'a Converter,
    pub(super) document: Node<'a>,
    pub(super) spec: Node<'a>,
    pub(super) name: String,
    /// The namespace of a namespaced policy.
    pub(super) home: Option<String>,
    /// `namespace/name`, or the name alone, as reports and exceptions give it.
    pub(super) key: String,
    pub(super) exceptions: Vec<Node<'a>>,
    pub(super) has_several_mutations: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Validating,
    ImageValidating,
    Mutating,
    Generating,
    Deleting,
}

impl Family {
    /// Whether its policies can deny or change a request, and so have autogen and a failure policy.
    pub(super) fn judges_requests(self) -> bool {
        !matches!(self, Family::Generating | Family::Deleting)
    }
}

/// A CEL policy before it is named and written.
#[derive(Clone)]
pub(super) struct Draft {
    pub(super) family: Family,
    /// The name of its first rule.
    pub(super) name: String,
    /// What tells it from the other drafts of that rule.
    pub(super) suffix: Option<String>,
    /// The classic rules that it stands for, autogen's included.
    pub(super) rules: Vec<String>,
    pub(super) constraints: Yaml,
    pub(super) conditions: Vec<Condition>,
    /// Whether it names only Pods, so that CEL's autogen has to be turned off.
    pub(super) is_for_pods_alone: bool,
    pub(super) variables: Vec<Variable>,
    /// Other fields of `spec`.
    pub(super) settings: Yaml,
    /// Fields of `spec.evaluation`.
    pub(super) switches: Yaml,
    /// Its validations, mutations or generators.
    pub(super) body: Vec<Yaml>,
    /// Each exception's index in the source, with its test.
    pub(super) exceptions: Vec<(usize, Expr)>,
    pub(super) notices: Vec<PolicyError>,
}

impl Draft {
    pub(super) fn new(family: Family, name: &str, constraints: Yaml) -> Self {
        Draft {
            family,
            name: name.to_owned(),
            suffix: None,
            rules: Vec::new(),
            constraints,
            conditions: Vec::new(),
            is_for_pods_alone: false,
            variables: Vec::new(),
            settings: Yaml::map(),
            switches: Yaml::map(),
            body: Vec::new(),
            exceptions: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Whether the two apply to the same requests in the same way, and so can be one policy.
    fn can_join(&self, other: &Draft) -> bool {
        let tests = |draft: &Draft| {
            let conditions = draft
                .conditions
                .iter()
                .map(|condition| condition.test.to_string());
            let exceptions = draft
                .exceptions
                .iter()
                .map(|(index, test)| format!("{index} {test}"));
            conditions.chain(exceptions).collect::<BTreeSet<_>>()
        };
        let agrees = |own: &Variable| {
            other
                .variables
                .iter()
                .all(|theirs| theirs.name != own.name || theirs.value.is_like(&own.value))
        };
        self.family == other.family
            && self.family != Family::ImageValidating
            && self.constraints == other.constraints
            && self.settings == other.settings
            && self.switches == other.switches
            && tests(self) == tests(other)
            && self.variables.iter().all(agrees)
    }

    fn join(&mut self, other: Draft) {
        for variable in other.variables {
            if !self.variables.iter().any(|own| own.name == variable.name) {
                self.variables.push(variable);
            }
        }
        self.rules.extend(other.rules);
        self.body.extend(other.body);
        self.notices.extend(other.notices);
    }
}

/// The drafts for a ClusterPolicy or a Policy.
pub(super) fn drafts(source: &Source<'_>) -> Parsed<Vec<Draft>> {
    let arena = Arena::new();
    let rules = rules(&arena, source)?;
    if source.spec.field("applyRules").str()? == "One"
        && source.spec.field("rules").items()?.len() > 1
    {
        let remedy = "give the rules preconditions that exclude each other";
        return Err(Unsupported::new(
            "CEL policies do not stop at the first rule that applies",
            remedy,
        )
        .at(&source.spec.field("applyRules")));
    }
    let mut drafts: Vec<Draft> = Vec::new();
    for rule in &rules {
        for draft in rule::convert(rule, source)? {
            // Mutations keep their order, so one joins only the mutation before it.
            let is_mutation = draft.family == Family::Mutating;
            let mut earlier = drafts
                .iter_mut()
                .rev()
                .filter(|earlier| earlier.family == draft.family)
                .take(if is_mutation { 1 } else { usize::MAX });
            let may_join = is_mutation || !source.converter.keeps_rules_apart;
            match earlier.find(|earlier| may_join && earlier.can_join(&draft)) {
                Some(earlier) => earlier.join(draft),
                None => drafts.push(draft),
            }
        }
    }
    if let [_, .., last] = &mut drafts
        .iter_mut()
        .filter(|draft| draft.family == Family::Mutating)
        .collect::<Vec<_>>()[..]
    {
        let notice = "the mutations match different requests, and so became several policies, which Kyverno runs in no set order";
        last.notices.push(source.spec.field("rules").error(notice));
    }
    if drafts.is_empty() {
        return Err(
            Unsupported::new("no request can match any rule of this policy", "remove it")
                .at(&source.spec.field("rules")),
        );
    }
    Ok(drafts)
}

/// The rules to convert. Those of autogen go with the written rule if that names only Pods.
fn rules<'a>(arena: &'a Arena, source: &Source<'a>) -> Parsed<Vec<Rule<'a>>> {
    let compat = source.converter.compat;
    let families: Vec<_> = autogen::families(source.document.value())
        .into_iter()
        .map(|family| family.with_compat(compat))
        .collect();
    let mut rules = Vec::new();
    let mut has_derived = false;
    for node in source.spec.field("rules").items()? {
        let mut rule = Rule {
            node: node.clone(),
            derived: Vec::new(),
        };
        let mut apart = Vec::new();
        for family in &families {
            let Some(derived) = family.derive(arena, node.value()) else {
                continue;
            };
            has_derived = true;
            let kinds = family
                .kinds
                .iter()
                .map(|kind| Kind::controller(kind, source.converter));
            match kinds
                .collect::<Option<Vec<_>>>()
                .filter(|_| names_only_pods(node.value()))
            {
                Some(kinds) => rule.derived.push(RuleName {
                    name: derived.str_at(&["name"]).to_owned(),
                    kinds,
                }),
                None => apart.push(Rule {
                    node: node.with_value(derived),
                    derived: Vec::new(),
                }),
            }
        }
        rules.push((autogen::is_derived(node.value().str_at(&["name"])), rule));
        rules.extend(apart.into_iter().map(|rule| (false, rule)));
    }
    // Old releases of Kyverno wrote autogen's rules into the policy, and it derives them anew.
    rules.retain(|(is_stale, _)| !(has_derived && *is_stale));
    Ok(rules.into_iter().map(|(_, rule)| rule).collect())
}

fn names_only_pods(rule: Value<'_>) -> bool {
    let filters = ["match", "exclude"]
        .into_iter()
        .flat_map(|key| resource_filters(rule.at(&[key])));
    let mut kinds = filters.flat_map(|filter| filter.at(&["kinds"]).items());
    kinds.all(|kind| {
        kind.as_str()
            .and_then(parse_kind)
            .is_some_and(|kind| kind.kind == "Pod" && kind.subresource.is_empty())
    })
}

/// The variables that the CEL in `code` reads, directly or through others, in their order.
pub(super) fn used_variables(variables: &[Variable], code: &str) -> Vec<Variable> {
    let mut code = code.to_owned();
    let mut used = Vec::new();
    for variable in variables.iter().rev() {
        let read = format!("variables.{}", variable.name);
        let is_whole_name = |(at, _): (usize, &str)| {
            !code[at + read.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
        };
        if code.match_indices(&read).any(is_whole_name) {
            code += &format!(" {}", variable.value);
            used.insert(0, variable.clone());
        }
    }
    used
}

/// `code` with each variable's expression in its place, for where there are no variables.
pub(super) fn with_variables_inline(code: Expr, variables: &[Variable]) -> Expr {
    variables.iter().rev().fold(code, |code, variable| {
        code.replace(&name("variables").field(&variable.name), &variable.value)
    })
}
