//! Loading policies, exceptions and bindings.

use std::collections::hash_map::Entry::{Occupied, Vacant};

use kyverno_engine::{Added, Arena, Compat, Document, PolicyError, PolicySetBuilder, Value};
use rustc_hash::FxHashMap;

use super::{Files, Manifest};
use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::model::coverage::Gap;

const POLICY_GROUPS: [&str; 3] = [
    "kyverno.io",
    "policies.kyverno.io",
    "admissionregistration.k8s.io",
];
/// How the other kinds of those groups end. Any further one is taken for a misspelt policy.
const OTHER_KINDS: [&str; 4] = ["Report", "Request", "Entry", "Configuration"];
/// A notice names this many files, and counts the rest.
const FILES_NAMED: usize = 3;

/// What a document is, going by its kind.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A policy or a binding.
    Policy,
    Exception,
    Other,
}

impl Role {
    fn of(object: Value<'_>) -> Self {
        let kind = object.str_at(&["kind"]);
        let group = object
            .str_at(&["apiVersion"])
            .split('/')
            .next()
            .unwrap_or_default();
        // One with a damaged header is still meant as a policy, and must not be passed over.
        let has_rules = !object.at(&["spec", "rules"]).is_null();
        let ours = POLICY_GROUPS.contains(&group);
        match kind {
            "PolicyException" if ours || group.is_empty() => Role::Exception,
            _ if ours
                && (kind.ends_with("Policy") || kind.ends_with("PolicyBinding") || has_rules) =>
            {
                Role::Policy
            }
            "ClusterPolicy" if has_rules => Role::Policy,
            "Policy" if has_rules && group.is_empty() => Role::Policy,
            "ValidatingPolicy" | "MutatingPolicy" | "ValidatingAdmissionPolicy" => Role::Policy,
            _ if ours
                && !OTHER_KINDS.iter().any(|end| kind.ends_with(end))
                && object.get("spec").is_some() =>
            {
                Role::Policy
            }
            _ if has_policy_body(object.at(&["spec"])) => Role::Policy,
            _ => Role::Other,
        }
    }
}

fn has_policy_body(spec: Value<'_>) -> bool {
    let has_any = |value: Value<'_>, keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let is_rule = |rule: &Value<'_>| {
        has_any(*rule, &["match"]) && has_any(*rule, &["validate", "mutate", "generate"])
    };
    spec.at(&["rules"]).items().iter().any(is_rule)
        || has_any(spec, &["matchConstraints"])
            && has_any(spec, &["validations", "mutations", "generate"])
}

/// Compiles what the arguments name. Whatever is unreadable or invalid is a gap, and is left out.
pub struct PolicyLoader {
    files: Files,
    builder: PolicySetBuilder,
    /// By kind, namespace and name.
    loaded: FxHashMap<String, Document>,
    /// Those whose kind, namespace and name an earlier one has.
    namesakes: Vec<Document>,
    policies: usize,
    exceptions: usize,
}

impl PolicyLoader {
    pub fn new(files: &Files, compat: Compat) -> Self {
        let builder = PolicySetBuilder::with_compat(compat);
        PolicyLoader {
            files: files.clone(),
            builder,
            loaded: FxHashMap::default(),
            namesakes: Vec::new(),
            policies: 0,
            exceptions: 0,
        }
    }

    /// Loads policies and bindings from files, folders, `-`, URLs and `builtin:NAME`.
    pub fn policies(&mut self, arguments: &[String]) {
        let without = self.load(arguments, Role::Policy);
        self.notice_of("no policy in", &without);
    }

    /// Loads the exceptions of files that are meant to hold some.
    pub fn exceptions(&mut self, arguments: &[String]) {
        let without = self.load(arguments, Role::Exception);
        self.notice_of("no PolicyException in", &without);
    }

    /// Loads the exceptions that stand among other resources.
    pub fn exceptions_among(&mut self, arguments: &[String]) {
        self.load(arguments, Role::Exception);
    }

    /// Loads a policy, binding or exception that comes from a cluster.
    pub fn installed(&mut self, object: Value<'_>) {
        let (added, warnings) = self.add(object);
        let describe = |error: &PolicyError| format!("the cluster's {}: {error}", title(object));
        warnings
            .iter()
            .for_each(|warning| self.files.coverage.notice(describe(warning)));
        if let Err(error) = added {
            self.files
                .coverage
                .gap(scoped_to(Gap::new(describe(&error), ""), object));
        }
    }

    pub fn policy_count(&self) -> usize {
        self.policies
    }

    pub fn exception_count(&self) -> usize {
        self.exceptions
    }

    /// The documents as they were given, in no order.
    pub fn sources(&self) -> impl Iterator<Item = &Document> {
        self.loaded.values()
    }

    /// The documents as they were given, in no order, beside what was made of them.
    pub fn finish_with_sources(self) -> (PolicySetBuilder, Vec<Document>) {
        (
            self.builder,
            self.loaded.into_values().chain(self.namesakes).collect(),
        )
    }

    pub fn finish(self) -> PolicySetBuilder {
        self.builder
    }

    /// Gives the names of the files that are readable, but hold nothing in that role.
    fn load(&mut self, arguments: &[String], role: Role) -> Vec<String> {
        let files = self.files.clone();
        let texts = files
            .manifests(arguments)
            .into_iter()
            .filter_map(|entry| files.text(&entry));
        texts
            .filter(|text| !self.load_text(text, role))
            .map(|text| text.name.clone())
            .collect()
    }

    /// Whether the text holds anything in that role, or a fault that may hide it.
    fn load_text(&mut self, text: &Text, role: Role) -> bool {
        let (mut arena, mut found) = (Arena::new(), false);
        for document in kyverno_engine::yaml::documents(&text.content) {
            arena.reset();
            match Manifest::read_checking_keys(&arena, text, document) {
                Ok((document, repeated_key)) => {
                    found |= self.load_document(&arena, &document, repeated_key, role)
                }
                Err(fault) => {
                    self.files.report(fault);
                    found = true;
                }
            }
        }
        found
    }

    fn load_document<'a>(
        &mut self,
        arena: &'a Arena,
        document: &Manifest<'a>,
        repeated_key: Option<Fault>,
        role: Role,
    ) -> bool {
        let mut wanted = Vec::new();
        document.flatten(arena, &mut |manifest| match Role::of(manifest.value) {
            found if found == role => wanted.push(manifest),
            Role::Exception => self.files.coverage.notice(format!(
                "the PolicyException in {} counts only if the file is also given to --exception",
                manifest.text.name
            )),
            _ => {}
        });
        if wanted.is_empty() {
            return false;
        }
        match repeated_key {
            None => wanted
                .iter()
                .for_each(|manifest| self.load_manifest(manifest)),
            Some(fault) => self.files.report(fault),
        }
        true
    }

    fn load_manifest(&mut self, manifest: &Manifest<'_>) {
        let object = manifest.value;
        let locate = |error: &PolicyError| {
            manifest.fault_in(
                &error.path,
                error.offset,
                format_args!("{}: {error}", title(object)),
            )
        };
        let (added, warnings) = self.add(object);
        warnings
            .iter()
            .for_each(|warning| self.files.coverage.notice(locate(warning).message));
        let fault = match added {
            Ok(Added::Nothing) => manifest.fault(
                "apiVersion",
                "not a known type of policy; check apiVersion and kind",
            ),
            Ok(_) => return,
            Err(error) => locate(&error),
        };
        self.files.coverage.gap(scoped_to(fault.into(), object));
    }

    /// An exact copy of an earlier object is left out. Another of the same name counts too, as in Kyverno.
    fn add(&mut self, object: Value<'_>) -> (Result<Added, PolicyError>, Vec<PolicyError>) {
        match self.loaded.entry(title(object)) {
            Vacant(free) => _ = free.insert(Document::new(object)),
            Occupied(earlier) if earlier.get().value() == object => {
                return (Ok(Added::Policy), Vec::new());
            }
            Occupied(earlier) => {
                self.files
                    .coverage
                    .notice(format!("{} is defined twice; both count", earlier.key()));
                self.namesakes.push(Document::new(object));
            }
        }
        let added = self.builder.add(object);
        self.policies += usize::from(matches!(added, Ok(Added::Policy)));
        self.exceptions += usize::from(matches!(added, Ok(Added::Exception)));
        (added, self.builder.take_warnings())
    }

    fn notice_of(&self, what: &str, names: &[String]) {
        let more = match names.len().saturating_sub(FILES_NAMED) {
            _ if names.is_empty() => return,
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        self.files.coverage.notice(format!(
            "{what} {}{more}",
            names[..names.len().min(FILES_NAMED)].join(", ")
        ));
    }
}

fn title(object: Value<'_>) -> String {
    let (kind, name) = (
        object.str_at(&["kind"]),
        object.str_at(&["metadata", "name"]),
    );
    match object.str_at(&["metadata", "namespace"]) {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

/// A faulty policy hides only its own results. A faulty exception or binding may change any policy's.
fn scoped_to(mut gap: Gap, object: Value<'_>) -> Gap {
    if object.str_at(&["kind"]).ends_with("Policy") {
        gap.scope.policy = object.str_at(&["metadata", "name"]).to_owned();
    }
    gap
}
