//! The variables that are visible at one point of a rule, and what they become in CEL.

use std::cell::RefCell;

use super::expr::{EMPTY_MAP, Expr, TRUE, Var, choose, equal, is_in, name, text, texts};
use super::kinds::Kind;
use super::term::{Case, Term};
use super::types::{Class, Type};
use super::{Converter, Dialect, Unsupported};
use crate::Compat;
use crate::schema::pod_template;

pub(super) const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

pub(super) fn request_operation() -> Expr {
    name("request").field("operation")
}

/// One entry of a policy's `variables`.
#[derive(Clone)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: Expr,
}

/// The objects that a rule sees.
#[derive(Clone, Default)]
pub(super) struct Subject {
    pub(super) kinds: Vec<Kind>,
    pub(super) operations: Vec<&'static str>,
    /// Whether the rule is written for Pods, and stands for autogen's rules for controllers too.
    pub(super) has_autogen: bool,
    /// The namespace of a namespaced policy.
    pub(super) home: Option<String>,
    pub(super) role: Role,
}

/// What the CEL variable `object` is to a rule.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// The object of an admission request.
    #[default]
    Admitted,
    /// A stored object that a cleanup policy calls `target`. There is no request.
    Stored,
    /// A target of a mutation. The object that triggered the rule is out of reach.
    Target,
}

/// What the conversion of one rule works from, and what it gathers.
pub(super) struct RuleState<'c> {
    pub(super) converter: &'c Converter,
    pub(super) subject: Subject,
    pub(super) variables: RefCell<Vec<Variable>>,
    pub(super) notices: RefCell<Vec<String>>,
}

impl<'c> RuleState<'c> {
    pub(super) fn new(converter: &'c Converter, subject: Subject) -> Self {
        RuleState {
            converter,
            subject,
            variables: RefCell::default(),
            notices: RefCell::default(),
        }
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        Scope {
            state: self,
            bindings: Vec::new(),
            loops: Vec::new(),
            is_for_message: false,
        }
    }
}

/// The variables in reach.
#[derive(Clone)]
pub(super) struct Scope<'r> {
    pub(super) state: &'r RuleState<'r>,
    /// Context entries and elements, the newest last.
    bindings: Vec<(String, Term)>,
    /// The `foreach` loops around this point, the innermost last.
    pub(super) loops: Vec<Element>,
    /// Whether the text is only shown, so that an absent field is blank and not an error.
    pub(super) is_for_message: bool,
}

/// The variables of one `foreach` loop.
#[derive(Clone)]
pub(super) struct Element {
    pub(super) list: Case,
    /// Whether the list has a value, and is no error.
    pub(super) has_list: Expr,
    pub(super) item: Var,
    pub(super) index: Var,
}

impl Element {
    pub(super) fn value(&self) -> Case {
        Case::new(self.item.read(), self.list.of.item())
    }
}

impl<'r> Scope<'r> {
    pub(super) fn compat(&self) -> Compat {
        self.state.converter.compat
    }

    pub(super) fn subject(&self) -> &Subject {
        &self.state.subject
    }

    /// Records something that the policy's owner should know.
    pub(super) fn notice(&self, notice: impl Into<String>) {
        self.state.notices.borrow_mut().push(notice.into());
    }

    /// Refuses `feature` if the output is for Kubernetes, which has none of Kyverno's functions.
    pub(super) fn needs_kyverno(&self, feature: &str) -> Result<(), Unsupported> {
        match self.state.converter.dialect {
            Dialect::Kyverno => Ok(()),
            Dialect::Kubernetes => Err(Unsupported::needs_kyverno(feature)),
        }
    }

    /// Gives `value` a name among the policy's variables, unless it depends on a loop.
    pub(super) fn define(&self, wanted: &str, value: Expr) -> Expr {
        if value.has_free_variable() {
            return value;
        }
        let mut variables = self.state.variables.borrow_mut();
        let stem = identifier(wanted);
        let mut chosen = stem.clone();
        for number in 2.. {
            match variables.iter().find(|known| known.name == chosen) {
                Some(known) if known.value.is_like(&value) => break,
                Some(_) => chosen = format!("{stem}{number}"),
                None => {
                    variables.push(Variable {
                        name: chosen.clone(),
                        value,
                    });
                    break;
                }
            }
        }
        name("variables").field(&chosen)
    }

    pub(super) fn bind(&self, variable: &str, term: Term) -> Scope<'r> {
        let mut scope = self.clone();
        scope.bindings.push((variable.to_owned(), term));
        scope
    }

    /// The value of a context entry or of a loop's variable.
    pub(super) fn bound(&self, variable: &str) -> Option<&Term> {
        let mut newest_first = self.bindings.iter().rev();
        newest_first
            .find(|(known, _)| known == variable)
            .map(|(_, term)| term)
    }

    /// The scope inside a loop over `list`, and the loop's variables.
    pub(super) fn enter_loop(&self, list: Case, has_list: Expr) -> (Scope<'r>, Element) {
        let element = Element {
            item: list.value.item_variable(),
            index: Var::new("index"),
            list,
            has_list,
        };
        let mut scope = self.clone();
        for suffix in [self.loops.len().to_string(), String::new()] {
            scope = scope.bind(&format!("element{suffix}"), element.value().into());
            scope = scope.bind(
                &format!("elementIndex{suffix}"),
                Term::new(element.index.read(), Class::Number),
            );
        }
        scope.loops.push(element.clone());
        (scope, element)
    }

    /// The judged object. On a DELETE that is the old one.
    pub(super) fn object(&self) -> Case {
        let value = match &self.subject().operations[..] {
            ["DELETE"] => name("oldObject"),
            some if some.contains(&"DELETE") => self.define("resource", either_object()),
            _ => name("object"),
        };
        Case::new(value, self.object_type())
    }

    pub(super) fn object_type(&self) -> Type {
        Type::resource(self.subject().kinds.iter().map(Kind::schema).collect())
    }

    /// Picks one of several values by the object's kind, given the keys to each kind's Pod template.
    pub(super) fn by_template(&self, object: &Expr, value_for: impl Fn(&[&str]) -> Expr) -> Expr {
        let mut groups: Vec<(Expr, Vec<&str>)> = Vec::new();
        for kind in &self.subject().kinds {
            let value = value_for(pod_template(&kind.name).unwrap_or_default());
            match groups.iter_mut().find(|(known, _)| *known == value) {
                Some((_, kinds)) if kinds.contains(&kind.name.as_str()) => {}
                Some((_, kinds)) => kinds.push(&kind.name),
                None => groups.push((value, vec![&kind.name])),
            }
        }
        groups.sort_by_key(|(_, kinds)| kinds.len());
        let last = groups.pop().map_or(Expr::Null, |(value, _)| value);
        groups
            .into_iter()
            .rev()
            .fold(last, |otherwise, (value, kinds)| {
                choose(
                    is_in(object.clone().field("kind"), texts(kinds)),
                    value,
                    otherwise,
                )
            })
    }

    /// The Pod that the judged object is, or its template for Pods.
    pub(super) fn pod(&self) -> Case {
        self.pod_of(self.object().value, "pod")
    }

    pub(super) fn pod_of(&self, object: Expr, variable: &str) -> Case {
        let value = self.by_template(&object, |keys| {
            keys.iter()
                .fold(object.clone(), |value, key| value.field(key))
        });
        let value = if matches!(value, Expr::If(..)) {
            self.define(variable, value)
        } else {
            value
        };
        Case::new(value, Type::pod_template())
    }

    /// What a rule's patterns and patches describe: the Pod template where autogen moves them there.
    pub(super) fn root(&self) -> Case {
        if self.subject().has_autogen {
            self.pod()
        } else {
            self.object()
        }
    }

    /// Whether every kind that the rule sees is a Pod or has a template for them.
    pub(super) fn has_pods(&self) -> bool {
        self.subject()
            .kinds
            .iter()
            .all(|kind| kind.name == "Pod" || pod_template(&kind.name).is_some())
    }
}

impl Subject {
    /// The namespace of the request, or the empty string.
    pub(super) fn namespace(&self) -> Expr {
        let owner = if self.role == Role::Admitted {
            name("request")
        } else {
            name("object").field("metadata")
        };
        if self.kinds.iter().all(Kind::is_surely_namespaced) {
            return owner.field("namespace");
        }
        optional_text(owner, "namespace").or_else(text(""))
    }
}

/// The new object, or on a DELETE the old one.
pub(super) fn either_object() -> Expr {
    choose(
        equal(request_operation(), text("DELETE")),
        name("oldObject"),
        name("object"),
    )
}

pub(super) fn optional_text(parent: Expr, key: &str) -> Case {
    let value = parent.optional(text(key), Class::Text);
    Case {
        when: super::expr::has(value.clone()),
        value,
        of: Type::name(),
    }
}

pub(super) fn username() -> Case {
    optional_text(name("request").field("userInfo"), "username")
}

pub(super) fn groups() -> Case {
    let value = name("request")
        .field("userInfo")
        .optional(text("groups"), Class::List);
    Case {
        when: super::expr::has(value.clone()),
        value,
        of: Type::list_of(Type::name()),
    }
}

/// The labels of the object's Namespace.
pub(super) fn namespace_labels(kind: &Kind) -> Case {
    let labels = name("namespaceObject")
        .optional(text("metadata"), Class::Map)
        .optional(text("labels"), Class::Map);
    let value = if kind.is_cluster_scoped() {
        EMPTY_MAP
    } else {
        super::expr::or_value(labels, EMPTY_MAP)
    };
    Case {
        when: TRUE,
        value,
        of: Class::Map.into(),
    }
}

/// A name as a CEL identifier: `allowed-roles` becomes `allowedRoles`.
pub(super) fn identifier(wanted: &str) -> String {
    let mut result = String::new();
    for word in wanted
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
    {
        let (first, rest) = word.split_at(1);
        result += &if result.is_empty() {
            first.to_owned()
        } else {
            first.to_uppercase()
        };
        result += rest;
    }
    let is_keyword = matches!(
        result.as_str(),
        "in" | "true" | "false" | "null" | "namespace"
    );
    if is_keyword || !result.starts_with(|c: char| c.is_ascii_alphabetic()) {
        result.insert_str(0, "the_");
    }
    result
}
