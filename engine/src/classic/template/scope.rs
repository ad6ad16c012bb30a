//! The variables that are visible at one point of a rule.

use std::cell::Cell;

use super::Query;
use super::context::Entry;
use crate::classic::confinement::Confinement;
use crate::classic::error::{Attempt, RuleError};
use crate::inputs::Operation;
use crate::policy::Run;
use crate::{Arena, LookupError, Request, RuleInfo, User, Value, image, jmespath};

/// How many bytes substitution may produce or rescan for one rule on one object.
const SUBSTITUTION_BUDGET: usize = 64 << 20;
/// How much memory one rule may take on one object. Nothing that a loop's elements allocate is
/// freed before the end.
const MAX_RULE_BYTES: usize = 256 << 20;

/// The variables in reach, as a chain of bindings, newest first. Extending it leaves the original
/// as it was.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    shared: &'a Shared<'a>,
    newest: Option<&'a Binding<'a>>,
}

/// How the error for a key that an expression does not find begins.
const UNKNOWN_KEY: &str = "JMESPath query failed: Unknown key";

/// Whether an error's message says that an expression did not find a key, whatever step it was in.
pub(crate) fn is_unknown_key(message: &str) -> bool {
    message.contains(UNKNOWN_KEY)
}

/// What is the same throughout one policy's evaluation of one object.
struct Shared<'a> {
    arena: &'a Arena,
    request: Request<'a>,
    operation: Operation,
    object: Value<'a>,
    images: Cell<Option<Option<Value<'a>>>>,
    budget: Cell<usize>,
    /// The arena's size when the rule began.
    bytes_before: Cell<usize>,
    missing_variable: Cell<&'a str>,
    confinement: Cell<Option<&'a Confinement>>,
}

/// One variable, linked to those that were bound before it.
struct Binding<'a> {
    /// The first part of the name. `state` holds the whole of what is under it.
    root: &'a str,
    state: Cell<State<'a>>,
    older: Option<&'a Binding<'a>>,
}

/// A variable's value, or why it has none yet.
#[derive(Clone, Copy)]
enum State<'a> {
    Ready(Value<'a>),
    /// A context entry that nothing has asked for yet.
    Pending(&'a Entry),
    /// A context entry that needs a cluster, where there is none.
    Offline,
}

impl<'a> Scope<'a> {
    /// Makes the scope that every rule starts from, with `request`, `images` and the user.
    pub(crate) fn new(run: &Run<'a>, operation: Operation) -> Self {
        let arena = run.arena;
        let object = run.object;
        let shared = arena.bump().alloc(Shared {
            arena,
            request: run.request,
            operation,
            object,
            images: Cell::new(None),
            budget: Cell::new(SUBSTITUTION_BUDGET),
            bytes_before: Cell::new(arena.used_bytes()),
            missing_variable: Cell::new(""),
            confinement: Cell::new(None),
        });
        let name = Value::Str(operation.as_str());
        let namespace = ("namespace", Value::Str(run.namespace));
        let operation_entry = ("operation", name);
        let request = match operation {
            Operation::Update => arena.map(&[
                ("object", object),
                ("oldObject", object),
                operation_entry,
                namespace,
            ]),
            Operation::Delete => arena.map(&[("oldObject", object), operation_entry, namespace]),
            _ => arena.map(&[("object", object), operation_entry, namespace]),
        };
        let scope = Scope {
            shared,
            newest: None,
        }
        .push("request", State::Ready(request));
        run.request
            .inputs
            .user
            .as_ref()
            .map_or(scope, |user| scope.with_user(user))
    }

    /// Keeps context entries inside a Policy's namespace. `None` is for a ClusterPolicy.
    pub(in crate::classic) fn confined_by(self, confinement: Option<&'a Confinement>) -> Self {
        self.shared.confinement.set(confinement);
        self
    }

    /// Chooses the namespace of a `configMap` entry that names this one, or none if it is empty.
    pub(super) fn config_map_namespace(self, named: &'a str) -> Result<&'a str, LookupError> {
        match self.shared.confinement.get() {
            Some(confinement) => confinement
                .config_map_namespace(named)
                .map_err(|error| LookupError::Rejected(error.to_string())),
            None => Ok(named),
        }
    }

    /// Returns the `urlPath` of an `apiCall`, if the policy may read it.
    pub(super) fn permitted_path(self, url_path: &'a str) -> Attempt<'a, &'a str> {
        if let Some(confinement) = self.shared.confinement.get() {
            confinement
                .check_api_path(url_path)
                .map_err(|error| RuleError::error(self.arena(), error))?;
        }
        Ok(url_path)
    }

    /// Binds the variables that describe who makes the request.
    fn with_user(self, user: &'a User) -> Self {
        let arena = self.arena();
        let list = |items: &'a [String]| {
            Value::List(arena.collect(items.iter().map(|item| Value::Str(item))))
        };
        let extra = arena.map(
            arena.collect(
                user.extra
                    .iter()
                    .map(|(key, values)| (key.as_str(), list(values))),
            ),
        );
        let fields = [
            ("request.userInfo.username", Value::Str(&user.username)),
            ("request.userInfo.uid", Value::Str(&user.uid)),
            ("request.userInfo.groups", list(&user.groups)),
            ("request.userInfo.extra", extra),
            ("request.roles", list(&user.roles)),
            ("request.clusterRoles", list(&user.cluster_roles)),
        ];
        let is_given = |value: Value<'_>| {
            value
                .as_str()
                .map_or(value.items().len() + value.entries().len(), str::len)
                > 0
        };
        let account = user
            .username
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'));
        let (namespace, name) = account.unwrap_or_default();
        let mut scope = self.bind("request.userInfo", arena.map(&[]));
        for (key, value) in fields {
            if is_given(value) {
                scope = scope.bind(key, value);
            }
        }
        scope
            .bind("serviceAccountName", Value::Str(name))
            .bind("serviceAccountNamespace", Value::Str(namespace))
    }

    pub(crate) fn arena(self) -> &'a Arena {
        self.shared.arena
    }

    pub(crate) fn request(self) -> &'a Request<'a> {
        &self.shared.request
    }

    pub(crate) fn operation(self) -> Operation {
        self.shared.operation
    }

    pub(crate) fn is_delete(self) -> bool {
        self.shared.operation == Operation::Delete
    }

    /// The object to judge, with any fields that supplied values replaced.
    pub(crate) fn object(self) -> Value<'a> {
        let request = self.find("request").unwrap_or_default();
        request.at(&[if self.is_delete() {
            "oldObject"
        } else {
            "object"
        }])
    }

    /// The scope of an UPDATE, as it was when the old object was created.
    pub(crate) fn before_update(self) -> Self {
        let old = self.find("request").unwrap_or_default().at(&["oldObject"]);
        let scope = self
            .bind("request.object", old)
            .bind("request.oldObject", Value::Null);
        scope.bind("request.operation", Value::Str(Operation::Create.as_str()))
    }

    fn push(self, root: &'a str, state: State<'a>) -> Self {
        let binding = self.arena().bump().alloc(Binding {
            root,
            state: Cell::new(state),
            older: self.newest,
        });
        Scope {
            newest: Some(binding),
            ..self
        }
    }

    /// Gives a value to a name, which may have dots in it.
    pub(crate) fn bind(self, name: &'a str, value: Value<'a>) -> Self {
        let (root, value) = self.nest(name, value);
        self.push(root, State::Ready(value))
    }

    /// Changes a name where it was bound, so that context entries that are yet to load see the
    /// change.
    pub(crate) fn rebind(self, name: &'a str, value: Value<'a>) -> Self {
        let (root, value) = self.nest(name, value);
        let bindings = self.arena().collect(self.bindings());
        bindings.iter().rev().fold(
            Scope {
                newest: None,
                ..self
            },
            |scope, binding| match binding.state.get() {
                State::Ready(_) if binding.root == root => scope.push(root, State::Ready(value)),
                state => scope.push(binding.root, state),
            },
        )
    }

    /// Binds values that the user supplied. A map adds to the map that is there.
    pub(crate) fn supply(self, values: impl Iterator<Item = (&'a str, Value<'a>)>) -> Self {
        values.fold(self, |scope, (name, value)| {
            let keys = split_name(scope.arena(), name);
            let Some((root, rest)) = keys.split_first() else {
                return scope;
            };
            let existing = scope.find(root).unwrap_or_default().at(rest);
            scope.bind(name, merge(scope.arena(), existing, value))
        })
    }

    /// Binds `element` and `elementIndex`, also under the names that carry the depth of the loop.
    pub(crate) fn with_element(self, element: Value<'a>, index: usize, depth: usize) -> Self {
        let element = State::Ready(element);
        let index = State::Ready(Value::Int(index as i64));
        let (element_name, index_name) = match depth {
            0 => ("element0", "elementIndex0"),
            _ => (
                self.arena().format(format_args!("element{depth}")),
                self.arena().format(format_args!("elementIndex{depth}")),
            ),
        };
        self.push(index_name, index)
            .push("elementIndex", index)
            .push(element_name, element)
            .push("element", element)
    }

    /// Binds a context entry, which is loaded when an expression first mentions it.
    pub(super) fn defer(self, entry: &'a Entry) -> Self {
        self.push(
            split_name(self.arena(), &entry.name)
                .first()
                .copied()
                .unwrap_or_default(),
            State::Pending(entry),
        )
    }

    /// The root of a dotted name, and what that root holds once the name has `value`.
    fn nest(self, name: &'a str, value: Value<'a>) -> (&'a str, Value<'a>) {
        match split_name(self.arena(), name) {
            [root, rest @ ..] if !rest.is_empty() => (
                root,
                self.arena()
                    .with(self.find(root).unwrap_or_default(), rest, value),
            ),
            _ => (name.trim_matches('"'), value),
        }
    }

    fn bindings(self) -> impl Iterator<Item = &'a Binding<'a>> {
        std::iter::successors(self.newest, |binding| binding.older)
    }

    fn find(self, root: &str) -> Option<Value<'a>> {
        self.bindings()
            .find_map(|binding| match binding.state.get() {
                State::Ready(value) if binding.root == root => Some(value),
                _ => None,
            })
    }

    /// Whether a variable of this name has a value.
    pub(crate) fn has(self, root: &str) -> bool {
        self.find(root).is_some()
    }

    /// Compiles an expression that was put together at run time.
    pub(crate) fn compile(self, text: &str) -> Attempt<'a, &'a std::sync::Arc<Query>> {
        let incorrect = |cause: &str| {
            RuleError::error(
                self.arena(),
                format_args!("incorrect query {text}: SyntaxError: {cause}"),
            )
        };
        let query = Query::compile(text).map_err(|error| incorrect(&error.message))?;
        self.arena()
            .keep(query)
            .ok_or_else(|| incorrect("it could not be stored"))
    }

    /// Evaluates an expression, after loading the context entries that it mentions.
    pub(crate) fn query(self, query: &'a Query) -> Attempt<'a, Value<'a>> {
        self.check_memory()?;
        self.load_entries_of(query)?;
        match query.expression.search_in(self.arena(), &self) {
            Ok(value) => Ok(value),
            Err(jmespath::Error::UnknownKey(key)) => self.explain_unknown(query, &key),
            Err(jmespath::Error::Unsupported(cause)) => {
                Err(RuleError::Unchecked(self.arena().str(&cause)))
            }
            Err(jmespath::Error::Scope(cause)) => Err(RuleError::error(self.arena(), cause)),
            Err(error) => Err(RuleError::error(
                self.arena(),
                format_args!("JMESPath query failed: {error}"),
            )),
        }
    }

    /// Loads the context entries that `query` mentions. Each sees only what was bound before it.
    fn load_entries_of(self, query: &Query) -> Attempt<'a, ()> {
        let is_wanted = |binding: &&Binding<'a>| {
            matches!(binding.state.get(), State::Pending(_)) && query.mentions(binding.root)
        };
        // Oldest first, so that a dotted name adds to its siblings.
        while let Some(binding) = self.bindings().filter(is_wanted).last() {
            let State::Pending(entry) = binding.state.get() else {
                break;
            };
            let older = Scope {
                newest: binding.older,
                ..self
            };
            let loaded = entry.load(older)?;
            if loaded.is_none() && !older.has(binding.root) {
                self.shared.missing_variable.set(&entry.name);
            }
            binding
                .state
                .set(match loaded.map(|value| older.nest(&entry.name, value)) {
                    None => State::Offline,
                    Some((root, value)) if root == entry.name => State::Ready(value),
                    // A dotted name wraps its value, and sets it beside those of its siblings.
                    Some((_, value)) => State::Ready(self.measured(value)?),
                });
        }
        Ok(())
    }

    /// Handles a key that an expression did not find. A few have a value here although they have
    /// none in Kyverno; the rest are errors.
    fn explain_unknown(self, query: &'a Query, key: &str) -> Attempt<'a, Value<'a>> {
        let missing = &self.shared.missing_variable;
        match *split_name(self.arena(), query.text.trim()) {
            ["request", "type"] => return Ok(Value::Str(self.operation().as_str())),
            ["images", list, container, ..]
                if image::is_container_list(list) && (key == list || key == container) =>
            {
                return Ok(Value::Null);
            }
            [
                "request",
                field @ ("userInfo" | "roles" | "clusterRoles"),
                ..,
            ] if key == field => missing.set("request.userInfo"),
            ["request", field, ..] if key == field => missing.set(&query.text),
            [root, ..] if key == root => missing.set(root),
            _ => {}
        }
        Err(RuleError::error(
            self.arena(),
            format_args!("{UNKNOWN_KEY} \"{key}\" in path"),
        ))
    }

    /// Counts `bytes` of substitution against the rule's budget.
    pub(super) fn spend(self, bytes: usize) -> Attempt<'a, ()> {
        let left = self.shared.budget.get().checked_sub(bytes);
        self.shared.budget.set(left.unwrap_or_default());
        if left.is_some() {
            return Ok(());
        }
        let cause = format_args!(
            "variables expand to more than {} MiB",
            SUBSTITUTION_BUDGET >> 20
        );
        Err(RuleError::Unchecked(self.arena().format(cause)))
    }

    /// Stops a rule that has taken more memory than its limit.
    pub(crate) fn check_memory(self) -> Attempt<'a, ()> {
        if self
            .arena()
            .used_bytes()
            .saturating_sub(self.shared.bytes_before.get())
            <= MAX_RULE_BYTES
        {
            return Ok(());
        }
        let cause = format_args!(
            "the rule takes more than the limit of {} MiB; narrow its lists",
            MAX_RULE_BYTES >> 20
        );
        Err(RuleError::Unchecked(self.arena().format(cause)))
    }

    /// Checks the size of a value that is to become a variable. A chain of variables could
    /// otherwise double it at each step.
    pub(super) fn measured(self, value: Value<'a>) -> Attempt<'a, Value<'a>> {
        if jmespath::is_within_limit(self.arena(), value) {
            return Ok(value);
        }
        let mib = jmespath::MAX_BUILT_BYTES >> 20;
        let levels = jmespath::MAX_VALUE_DEPTH;
        let cause =
            format_args!("a variable is larger than the limit of {mib} MiB or {levels} levels");
        Err(RuleError::Unchecked(self.arena().format(cause)))
    }

    /// Evaluates an expression whose value is to become a variable, and checks its size.
    pub(crate) fn query_variable(self, query: &'a Query) -> Attempt<'a, Value<'a>> {
        let value = self.query(query)?;
        if query.expression.may_repeat() {
            self.measured(value)
        } else {
            Ok(value)
        }
    }

    /// Ends a rule: restores its limits, and notes the variable that the rule lacked, if any.
    pub(crate) fn finish_rule(self, rule: &'a RuleInfo, run: &mut Run<'a>) {
        self.shared.budget.set(SUBSTITUTION_BUDGET);
        self.shared.bytes_before.set(self.arena().used_bytes());
        let missing = Some(self.shared.missing_variable.take()).filter(|name| !name.is_empty());
        run.missing_variables
            .extend(missing.map(|name| (rule, name)));
    }

    /// The `images` variable, which is computed on first use.
    fn images(self) -> Result<Option<Value<'a>>, jmespath::Error> {
        if let Some(known) = self.shared.images.get() {
            return Ok(known);
        }
        let images = image::images_variable(self.arena(), self.shared.object)
            .map_err(|cause| jmespath::Error::Scope(cause.to_owned()))?;
        self.shared.images.set(Some(images));
        Ok(images)
    }
}

impl<'a> jmespath::Scope<'a> for Scope<'a> {
    fn get(&self, name: &str) -> Result<Option<Value<'a>>, jmespath::Error> {
        match (self.find(name), name) {
            (None, "images") => self.images(),
            (found, _) => Ok(found),
        }
    }

    fn whole(&self) -> Value<'a> {
        let known = self
            .bindings()
            .filter_map(|binding| Some((binding.root, self.find(binding.root)?)));
        self.arena().map(self.arena().collect(known))
    }
}

/// The parts of a dotted name. Quotes protect dots, as in `labels."example.com/team"`.
fn split_name<'a>(arena: &'a Arena, name: &'a str) -> &'a [&'a str] {
    let mut quoted = false;
    let parts = name.split(|c| {
        quoted ^= c == '"';
        c == '.' && !quoted
    });
    arena.collect(parts.map(|part| part.trim_matches('"')))
}

/// Merges the map `over` into `base`. Any other value replaces it.
fn merge<'a>(arena: &'a Arena, base: Value<'a>, over: Value<'a>) -> Value<'a> {
    match (base, over) {
        (Value::Map(_), Value::Map(additions)) => {
            additions
                .entries()
                .iter()
                .fold(base, |merged, (key, value)| {
                    arena.with(merged, &[key], merge(arena, base.at(&[key]), *value))
                })
        }
        _ => over,
    }
}
