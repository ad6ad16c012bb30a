//! Finds the mistakes in policies and exceptions without running them.
//!
//! ```
//! use kyverno_engine::{Compat, Document, lint::Linter};
//!
//! let policy = Document::from_yaml(
//!     "
//! apiVersion: policies.kyverno.io/v1
//! kind: ValidatingPolicy
//! metadata: {name: no-host-network}
//! spec:
//!   matchConstraints:
//!     resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
//!   validations: [{expression: '!has(object.spec.hostNetwrok)'}]
//! ",
//! )?;
//! let problems = Linter::new(Compat::default()).check(policy.value());
//! assert_eq!(problems[0].code.name(), "unknown-field");
//! assert_eq!(problems[0].remedy, "did you mean `hostNetwork`?");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod code;
mod compile;
mod coverage;
mod exceptions;
mod fields;
mod matching;
mod oddities;
mod report;
mod rule;
#[cfg(test)]
mod tests;
mod usage;

use std::cell::RefCell;

pub use code::{Code, CodeError, Level};
pub use report::Diagnostic;
pub use usage::ExceptionCounter;

use self::exceptions::KnownPolicy;
use self::report::Report;
use self::rule::Rule;
use crate::policy::Node;
use crate::schema::Schemas;
use crate::{Arena, Compat, Document, Family, FieldPath, ResourceType, RuleInfo, Value};

/// The annotation that lists, with commas, the codes that are not reported for its document.
const IGNORE_ANNOTATION: &str = "kyverno-rs/lint-ignore";

/// Checks documents against what it has been told of a cluster and of the other documents.
pub struct Linter {
    compat: Compat,
    schemas: Schemas,
    /// The types that exist, without their subresources.
    types: Vec<ResourceType>,
    /// Whether `types` are all that the cluster has.
    knows_all_types: bool,
    namespaces: Option<Vec<String>>,
    policies: Vec<KnownPolicy>,
    bindings: Vec<Document>,
}

impl Linter {
    /// Makes a linter that knows only Kubernetes' own kinds.
    pub fn new(compat: Compat) -> Self {
        Linter {
            compat,
            schemas: Schemas::default(),
            types: Schemas::built_in_types(),
            knows_all_types: false,
            namespaces: None,
            policies: Vec::new(),
            bindings: Vec::new(),
        }
    }

    /// Adds types that a cluster serves. If they `are_all`, they replace those known so far, and
    /// any other kind is a mistake.
    pub fn add_served_types(&mut self, types: Vec<ResourceType>, are_all: bool) {
        if are_all {
            self.types.clear();
            self.knows_all_types = true;
        }
        self.types.extend(types);
    }

    /// Adds the type and the schema that a CustomResourceDefinition defines.
    pub fn add_crd(&mut self, definition: Value<'_>) {
        self.types.extend(ResourceType::defined_by(definition));
        self.schemas.add_crd(definition);
    }

    /// Adds the schemas of an OpenAPI v3 document.
    pub fn add_openapi(&mut self, document: Document) {
        self.schemas.add_openapi(document);
    }

    /// Gives the names of all the cluster's namespaces. Without them no namespace is unknown.
    pub fn set_namespaces(&mut self, names: Vec<String>) {
        self.namespaces = Some(names);
    }

    /// Makes a policy or a binding known, so that other documents may name it. It ignores the rest.
    pub fn add_peer(&mut self, document: Value<'_>) {
        let kind = document.str_at(&["kind"]);
        if kind.ends_with("Binding") {
            self.bindings.push(Document::new(document));
        } else if kind.ends_with("Policy") {
            self.policies.push(KnownPolicy::new(document, self.compat));
        }
    }

    /// The known types that a document names. These are the ones whose schemas it needs.
    pub fn types_named_by(&self, document: Value<'_>) -> Vec<&ResourceType> {
        let arena = Arena::new();
        let warnings = RefCell::default();
        let corrected = compile::compile(&arena, document, self.compat).corrected;
        let rules = Rule::all_of(&Node::root(corrected, &warnings), self);
        let targets = rules.iter().flat_map(|rule| &rule.targets);
        let named = targets.filter(|target| !matching::is_wildcard(target));
        named.flat_map(|target| self.types_of(target)).collect()
    }

    /// Returns every problem of a policy, an exception or a binding, but for the codes that its
    /// `kyverno-rs/lint-ignore` annotation lists.
    pub fn check(&self, document: Value<'_>) -> Vec<Diagnostic> {
        let arena = Arena::new();
        let compilation = compile::compile(&arena, document, self.compat);
        let warnings = RefCell::default();
        let root = Node::root(compilation.corrected, &warnings).with_compat(self.compat);
        let report = Report::new(compilation.corrected);
        self.run_checks(&root, &compilation.rules, &report);

        // Each field gets what is most telling: a compiler's error, then ours, then its warning.
        let mut diagnostics = compilation.errors.clone();
        let mut found = report.into_diagnostics();
        found.retain(|it| !is_reported(&diagnostics, it));
        diagnostics.extend(found);
        let mut remarks = compilation.warnings.clone();
        remarks.retain(|it| it.code.level() == Level::Error || !is_reported(&diagnostics, it));
        diagnostics.extend(remarks);

        diagnostics.retain(|it| !is_ignored(document, it.code));
        for diagnostic in &mut diagnostics {
            diagnostic.path = compilation.as_written(diagnostic.path.clone());
        }
        diagnostics
    }

    fn run_checks(&self, document: &Node<'_>, compiled: &[RuleInfo], report: &Report<'_>) {
        check_ignored_codes(document, report);
        let Some(family) = Family::of(document.value()) else {
            return;
        };
        let rules = Rule::all_of(document, self);
        admission::check(document, family, self, report);
        oddities::check_document(document, family, report);
        exceptions::check(document, family, &rules, self, report);
        for rule in &rules {
            let is_extended = rule.is_extended_by_autogen(compiled);
            matching::check(rule, self, report);
            fields::check(rule, is_extended, self, report);
            oddities::check_rule(document, rule, is_extended, report);
            if !is_extended && !compiled.is_empty() {
                coverage::check_autogen(document, rule, &rules, report);
            }
        }
        coverage::check_init_containers(&rules, report);
    }
}

impl Diagnostic {
    /// Makes the diagnostic for a document that is no valid YAML.
    pub fn invalid_yaml(message: &str) -> Self {
        let (message, remedy) = message
            .split_once("; ")
            .unwrap_or((message, "correct the YAML"));
        Diagnostic {
            code: code::INVALID_POLICY,
            path: FieldPath::default(),
            offset: None,
            message: message.to_owned(),
            remedy: remedy.to_owned(),
        }
    }

    /// Makes the diagnostic for an exception that excused nothing, unless its annotation ignores that.
    pub fn unused_exception(exception: Value<'_>) -> Option<Self> {
        (!is_ignored(exception, code::UNUSED_EXCEPTION)).then(|| Diagnostic {
            code: code::UNUSED_EXCEPTION,
            path: FieldPath::from_pointer("metadata/name"),
            offset: None,
            message: "the exception excuses no failure of the objects that were judged".to_owned(),
            remedy: "delete it, unless it is for objects that are yet to come".to_owned(),
        })
    }
}

fn is_reported(diagnostics: &[Diagnostic], candidate: &Diagnostic) -> bool {
    diagnostics.iter().any(|known| known.path == candidate.path)
}

fn ignored_names(document: Value<'_>) -> impl Iterator<Item = &str> {
    let list = document.str_at(&["metadata", "annotations", IGNORE_ANNOTATION]);
    list.split([',', ' ', '\n']).filter(|name| !name.is_empty())
}

fn is_ignored(document: Value<'_>, code: Code) -> bool {
    ignored_names(document).any(|name| name == code.name())
}

/// Reports the names in the annotation that are no codes.
fn check_ignored_codes(document: &Node<'_>, report: &Report<'_>) {
    let annotations = document.field("metadata").field("annotations");
    let path = annotations.field(IGNORE_ANNOTATION).path();
    for name in ignored_names(document.value()) {
        if let Err(error) = name.parse::<Code>() {
            let message = format!("there is no code `{name}`");
            report.add_at_word(
                code::IGNORED_FIELD,
                &path,
                Some(name),
                message,
                error.remedy,
            );
        }
    }
}
