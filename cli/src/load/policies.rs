//! Loading policies, exceptions and bindings.

use std::collections::hash_map::Entry::{Occupied, Vacant};

use kyverno_engine::{Added, Arena, Compat, Document, PolicyError, PolicySetBuilder, Value};
use rustc_hash::FxHashMap;

use super::enforce::Enforcer;
use super::{Entry, Files, Manifest};
use crate::base::fault::Fault;
use crate::base::phrases::{did_you_mean, first_and_count};
use crate::base::text::Text;
use crate::model::coverage::Gap;

const POLICY_GROUPS: [&str; 3] = [
    "kyverno.io",
    "policies.kyverno.io",
    "admissionregistration.k8s.io",
];
/// The endings of the kinds in those groups that are no policies. Any other kind there is taken for
/// a misspelt policy.
const OTHER_KINDS: [&str; 4] = ["Report", "Request", "Entry", "Configuration"];
/// A notice names this many files, and counts the rest.
const FILES_NAMED: usize = 3;

/// What a document is meant to be, going by its kind and its fields.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A policy or a binding.
    Policy,
    Exception,
    Other,
}

impl Role {
    pub(super) fn of(object: Value<'_>) -> Self {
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

/// Whether a `spec` is unmistakably that of a policy, classic or CEL.
fn has_policy_body(spec: Value<'_>) -> bool {
    let is_cel_policy = has_any(spec, &["matchConstraints"])
        && has_any(spec, &["validations", "mutations", "generate"]);
    is_cel_policy || spec.at(&["rules"]).items().iter().copied().any(is_rule)
}

fn is_rule(value: Value<'_>) -> bool {
    has_any(value, &["match"]) && has_any(value, &["validate", "mutate", "generate"])
}

fn has_any(value: Value<'_>, keys: &[&str]) -> bool {
    keys.iter().any(|key| value.get(key).is_some())
}

/// Compiles what the arguments name. Whatever is unreadable or invalid is a gap, and is left out.
pub struct PolicyLoader {
    files: Files,
    builder: PolicySetBuilder,
    enforcer: Enforcer,
    /// The documents that have been loaded, by kind, namespace and name.
    loaded: FxHashMap<String, Document>,
    /// Further documents, which have the kind, namespace and name of one in `loaded`.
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
            enforcer: Enforcer::default(),
            loaded: FxHashMap::default(),
            namesakes: Vec::new(),
            policies: 0,
            exceptions: 0,
        }
    }

    /// Switches the policies that match `globs` to Enforce as they are loaded.
    pub fn enforce(&mut self, globs: &[String]) {
        self.enforcer = Enforcer::new(globs);
    }

    /// Records a gap for each glob given to [`enforce`](Self::enforce) that switched nothing.
    pub fn report_unenforced(&self) {
        for glob in self.enforcer.unmatched() {
            let names = self
                .sources()
                .map(|document| document.value().str_at(&["metadata", "name"]));
            let remedy = did_you_mean(glob, names).unwrap_or_default();
            let cause = format!("no validating policy or binding matches --enforce {glob}");
            self.files.coverage.gap(Gap::new(cause, remedy));
        }
    }

    /// Loads policies and bindings from files, folders, `-`, URLs and `builtin:NAME`. An exception
    /// among them gets a notice, unless it has been loaded before.
    pub fn policies(&mut self, arguments: &[String]) {
        let without = self.load(&self.files.manifests(arguments), Role::Policy);
        self.notice_of("no policy in", &without);
    }

    /// Loads the exceptions of files that are meant to hold some.
    pub fn exceptions(&mut self, arguments: &[String]) {
        let without = self.load(&self.files.manifests(arguments), Role::Exception);
        self.notice_of("no PolicyException in", &without);
    }

    /// Loads the exceptions that stand among other resources.
    pub fn exceptions_among(&mut self, arguments: &[String]) {
        self.load(&self.files.object_files(arguments), Role::Exception);
    }

    /// Loads a policy, binding or exception that comes from a cluster.
    pub fn installed(&mut self, object: Value<'_>) {
        let (added, warnings) = self.add(object);
        let describe = |error: &PolicyError| format!("the cluster's {}: {error}", title(object));
        for warning in &warnings {
            self.files.coverage.notice(describe(warning));
        }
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

    /// Returns the loaded documents as they were given, in no order.
    pub fn sources(&self) -> impl Iterator<Item = &Document> {
        self.loaded.values()
    }

    /// Returns the compiled policies, and the documents that they were made of, in no order.
    pub fn finish_with_sources(self) -> (PolicySetBuilder, Vec<Document>) {
        (
            self.builder,
            self.loaded.into_values().chain(self.namesakes).collect(),
        )
    }

    pub fn finish(self) -> PolicySetBuilder {
        self.builder
    }

    /// Loads the documents of one role. Returns the names of the files that are readable, but have
    /// no such document.
    fn load(&mut self, entries: &[Entry], role: Role) -> Vec<String> {
        let mut without = Vec::new();
        for entry in entries {
            if let Some(text) = self.files.text(entry)
                && !self.load_text(entry, &text, role)
            {
                without.push(text.name.clone());
            }
        }
        without
    }

    /// Loads one file. Returns whether it has anything in that role, or a fault that may hide it.
    fn load_text(&mut self, entry: &Entry, text: &Text, role: Role) -> bool {
        let mut arena = Arena::new();
        let mut found = false;
        for document in kyverno_engine::yaml::documents(&text.content) {
            arena.reset();
            match Manifest::read_checking_keys(&arena, text, document) {
                Ok((document, repeated_key)) => {
                    found |= self.load_document(&arena, &document, repeated_key, role)
                }
                Err(fault) => {
                    self.files.report_in(entry, text, fault);
                    found = true;
                }
            }
        }
        found
    }

    /// Loads a document, or the items of a List. Returns whether it has anything in that role.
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
            Role::Exception if self.loaded.contains_key(&title(manifest.value)) => {}
            Role::Exception => self.files.coverage.notice(format!(
                "the PolicyException in {} counts only if the file is also given to --exception, \
                 or with --exceptions-within-policies",
                manifest.text.name
            )),
            _ => {}
        });
        if wanted.is_empty() {
            return false;
        }
        if let Some(fault) = repeated_key {
            self.files.report(fault);
            return true;
        }
        for manifest in &wanted {
            self.load_manifest(manifest);
        }
        true
    }

    fn load_manifest(&mut self, manifest: &Manifest<'_>) {
        let object = manifest.value;
        let (added, warnings) = self.add(object);
        for warning in &warnings {
            self.files
                .coverage
                .notice(locate(manifest, warning).message);
        }
        let fault = match added {
            Ok(Added::Nothing) => manifest.fault(
                "apiVersion",
                "not a known type of policy; check apiVersion and kind",
            ),
            Ok(_) => return,
            Err(error) => locate(manifest, &error),
        };
        self.files.coverage.gap(scoped_to(fault.into(), object));
    }

    /// Compiles an object, and returns the outcome with the warnings. An exact copy of an earlier
    /// object is left out. Another of the same name counts too, as in Kyverno.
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
        let arena = Arena::new();
        let added = self.builder.add(self.enforcer.apply(&arena, object));
        self.policies += usize::from(matches!(added, Ok(Added::Policy)));
        self.exceptions += usize::from(matches!(added, Ok(Added::Exception)));
        (added, self.builder.take_warnings())
    }

    /// Gives one notice for all the files, if there are any.
    fn notice_of(&self, what: &str, files: &[String]) {
        if !files.is_empty() {
            let files = first_and_count(files, FILES_NAMED);
            self.files.coverage.notice(format!("{what} {files}"));
        }
    }
}

/// Turns the engine's error about a manifest into a fault with its line.
fn locate(manifest: &Manifest<'_>, error: &PolicyError) -> Fault {
    let message = format!("{}: {error}", title(manifest.value));
    manifest.fault_in(&error.path, error.offset, message)
}

/// Names an object in a message, as in `Policy shop/require-team`.
pub(super) fn title(object: Value<'_>) -> String {
    let kind = object.str_at(&["kind"]);
    let name = object.str_at(&["metadata", "name"]);
    match object.str_at(&["metadata", "namespace"]) {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

/// Narrows the gap of a faulty policy to that policy's results. A faulty exception or binding may
/// change those of any policy, so its gap stays as it is.
fn scoped_to(mut gap: Gap, object: Value<'_>) -> Gap {
    if object.str_at(&["kind"]).ends_with("Policy") {
        gap.scope.policy = object.str_at(&["metadata", "name"]).to_owned();
    }
    gap
}
