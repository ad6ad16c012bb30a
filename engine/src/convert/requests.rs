//! Which admission requests a rule applies to: its kinds, its operations and its conditions.

use super::exception::RuleName;
use super::expr::{Expr, FALSE, and, not, text};
use super::kinds::Kind;
use super::manifest::Yaml;
use super::resource_rules::{Match, joint_test, resource_rules};
use super::scope::{OPERATIONS, Role, RuleState, Subject, request_operation};
use super::selection::{Block, Candidate, Selectors};
use super::{Converter, condition};
use crate::Value;
use crate::classic::loops_of;
use crate::policy::{Node, Parsed};

/// A rule as it is written, with the controllers that autogen extends it to.
pub(super) struct Rule<'a> {
    pub(super) node: Node<'a>,
    /// Autogen's rules, where they differ from this one only in their kinds.
    pub(super) derived: Vec<RuleName>,
}

/// The requests that a rule applies to.
pub(super) struct Requests {
    pub(super) subject: Subject,
    /// The policy's `matchConstraints`.
    pub(super) constraints: Yaml,
    /// What `matchConstraints` cannot say, each with a name.
    pub(super) conditions: Vec<Condition>,
}

/// One match condition.
#[derive(Clone)]
pub(super) struct Condition {
    pub(super) name: String,
    pub(super) test: Expr,
}

impl Condition {
    /// One condition for each operand of `&&`, numbered if there are several.
    pub(super) fn split(name: &str, test: Expr) -> Vec<Condition> {
        let tests = test.simplified().conjuncts();
        let is_single = tests.len() == 1;
        let named = |(number, test)| Condition {
            name: if is_single {
                name.to_owned()
            } else {
                format!("{name}-{number}")
            },
            test,
        };
        (1..).zip(tests).map(named).collect()
    }
}

impl Rule<'_> {
    /// The requests that the rule applies to, or `None` if there are none.
    pub(super) fn requests(
        &self,
        home: Option<&str>,
        role: Role,
        converter: &Converter,
    ) -> Parsed<Option<Requests>> {
        let included = Block::read(&self.node.field("match"))?;
        let excluded = Block::read(&self.node.field("exclude"))?;
        let written = included.kinds(converter)?;
        let controllers: Vec<_> = self
            .derived
            .iter()
            .flat_map(|rule| rule.kinds.clone())
            .collect();
        let mut subject = Subject {
            kinds: [
                written.clone(),
                self.ephemeral_containers(&written),
                controllers.clone(),
            ]
            .concat(),
            operations: vec!["CREATE"],
            has_autogen: !controllers.is_empty(),
            home: home.map(str::to_owned),
            role,
        };
        if role == Role::Admitted {
            subject.operations = self.operations(&included, &subject, converter)?;
        }
        let selectors = included.shared_selectors(&subject.kinds);
        // A first round finds the operations, on which the expressions of the second depend.
        let mut matches = Vec::new();
        for _ in 0..2 {
            matches.clear();
            for kind in &subject.kinds {
                // Autogen's rules test a controller as the written rule tests a Pod.
                let tested = written
                    .first()
                    .filter(|_| controllers.contains(kind))
                    .unwrap_or(kind);
                for &operation in subject
                    .operations
                    .iter()
                    .filter(|operation| kind.takes(operation))
                {
                    let is_named = self.node.optional("mutate").is_none()
                        && self.node.optional("verifyImages").is_none();
                    let candidate = Candidate {
                        subject: &subject,
                        kind: tested,
                        operation: Some(operation),
                        is_named,
                    };
                    let included = included.includes(candidate, &selectors)?;
                    let not_excluded = not(excluded.covers(candidate)?);
                    if included != FALSE && not_excluded != FALSE {
                        matches.push(Match {
                            kind: kind.clone(),
                            operation,
                            included,
                            not_excluded,
                        });
                    }
                }
            }
            subject
                .operations
                .retain(|operation| matches.iter().any(|each| each.operation == *operation));
            subject
                .kinds
                .retain(|kind| matches.iter().any(|each| each.kind == *kind));
        }
        if matches.is_empty() {
            return Ok(None);
        }
        let conditions = [
            Condition::split("match", joint_test(&matches, |each| &each.included, role)),
            Condition::split(
                "exclude",
                joint_test(&matches, |each| &each.not_excluded, role),
            ),
        ];
        Ok(Some(Requests {
            subject,
            constraints: constraints(&matches, selectors, role),
            conditions: conditions.concat(),
        }))
    }

    /// A rule for Pods also sees the request that adds an ephemeral container. That matters if it
    /// validates them.
    fn ephemeral_containers(&self, written: &[Kind]) -> Vec<Kind> {
        let validate = self.node.field("validate").value().to_string();
        let has_images = !self.node.value().at(&["verifyImages"]).items().is_empty();
        let reads_them = has_images
            || ["ephemeralContainers", "podSecurity"]
                .iter()
                .any(|word| validate.contains(word));
        let pods = written
            .iter()
            .filter(|kind| reads_them && kind.name == "Pod" && kind.subresource.is_empty());
        let subresources = pods.map(|pod| pod.with_subresource("ephemeralcontainers"));
        subresources
            .filter(|kind| !written.contains(kind))
            .collect()
    }

    /// The operations on which the rule can do something.
    fn operations(
        &self,
        included: &Block<'_>,
        subject: &Subject,
        converter: &Converter,
    ) -> Parsed<Vec<&'static str>> {
        let state = RuleState::new(converter, subject.clone());
        let scope = state.scope().with_context(&self.node.field("context"))?;
        let preconditions = condition::block(&self.node.field("preconditions"), &scope)?.holds;
        let judges_deletes = self.judges_deletes(included)?;
        let is_possible = |operation: &&str| {
            let is_met = preconditions.replace(&request_operation(), &text(*operation)) != FALSE;
            is_met && (*operation != "DELETE" || judges_deletes)
        };
        Ok(OPERATIONS.into_iter().filter(is_possible).collect())
    }

    /// Whether the rule does anything on a DELETE. Patterns and patches need a new object.
    fn judges_deletes(&self, included: &Block<'_>) -> Parsed<bool> {
        let validate = self.node.field("validate");
        let reads_old_object = |part: Value<'_>| {
            ["oldObject", "request.operation"]
                .iter()
                .any(|word| part.to_string().contains(word))
        };
        let has = |parent: &Node<'_>, key| !parent.value().at(&[key]).entries().is_empty();
        let loops = loops_of(&validate)?;
        Ok(if has(&validate, "cel") {
            included.lists("DELETE") || reads_old_object(self.node.value())
        } else if validate.optional("deny").is_some() {
            true
        } else if !loops.is_empty() {
            loops
                .iter()
                .any(|each| !each.value().str_at(&["list"]).contains("request.object"))
        } else {
            let makes_others = has(&self.node, "generate")
                || self.node.field("mutate").optional("targets").is_some();
            makes_others && included.lists("DELETE")
        })
    }
}

/// `test` without its questions about the operation, if all of `operations` answer them alike.
pub(super) fn for_operations(test: Expr, operations: &[&str]) -> Expr {
    let for_each = |test: Expr| {
        let mut each = operations
            .iter()
            .map(|operation| test.replace(&request_operation(), &text(*operation)));
        each.next()
            .filter(|first| each.all(|other| other == *first))
            .unwrap_or_else(|| test.clone())
    };
    and(test.conjuncts().into_iter().map(for_each))
}

fn constraints(matches: &[Match], selectors: Selectors, role: Role) -> Yaml {
    let mut constraints = Yaml::entry(
        "resourceRules",
        resource_rules(matches, role == Role::Admitted),
    );
    constraints.set_some("namespaceSelector", selectors.namespace);
    constraints.set_some("objectSelector", selectors.object);
    constraints
}
