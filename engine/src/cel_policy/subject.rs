//! What expressions see: the object, and the admission request that it would arrive in.

use std::cell::RefCell;

use crate::cel::{Error, Global, Host};
use crate::explain::ReasonLog;
use crate::inputs::Operation;
use crate::policy::Run;
use crate::{Arena, Compat, Effect, LookupError, Mode, Query, User, Value};

/// The name, id and group of the user who stands in for one that is not given.
const STAND_IN_USER: &str = "system:kyverno:background-scan";

/// What `namespaceObject` holds for a namespaced object.
#[derive(Clone, Copy)]
pub(super) enum NamespaceView {
    /// The Namespace, or null if it cannot be found.
    KnownOrNull,
    /// The Namespace, or a stand-in with only its name if it cannot be found.
    KnownOrStandIn,
    /// Always null.
    Null,
}

/// The top-level variables of one evaluation. Those that are costly are built only when an
/// expression reads them.
#[derive(Clone, Copy)]
pub(super) struct Subject<'r, 'a> {
    pub(super) run: &'r Run<'a>,
    pub(super) operation: Operation,
    pub(super) object: Value<'a>,
    pub(super) old_object: Value<'a>,
    /// Whether `request` holds the object and the old object too, as in Kyverno's own policies.
    pub(super) request_has_objects: bool,
    /// Whether [`STAND_IN_USER`] fills the parts of `request.userInfo` that are not given.
    pub(super) has_stand_in_user: bool,
    pub(super) params: Value<'a>,
    pub(super) allowed_images: &'a [Value<'a>],
    pub(super) allowed_values: &'a [Value<'a>],
    pub(super) namespace_view: NamespaceView,
    /// The only namespace that a namespaced policy may look up objects in.
    pub(super) confined_to: Option<&'a str>,
    /// Collects the objects that `generator.Apply` creates.
    pub(super) generated: Option<&'r Generated<'a>>,
}

/// The objects that a GeneratingPolicy has made so far.
pub(super) struct Generated<'a> {
    pub(super) effects: RefCell<Vec<Effect<'a>>>,
    pub(super) compat: Compat,
}

impl<'r, 'a> Subject<'r, 'a> {
    /// Describes a CREATE of the run's object.
    pub(super) fn new(run: &'r Run<'a>) -> Self {
        Subject {
            run,
            operation: Operation::Create,
            object: run.object,
            old_object: Value::Null,
            request_has_objects: false,
            has_stand_in_user: false,
            params: Value::Null,
            allowed_images: &[],
            allowed_values: &[],
            namespace_view: NamespaceView::KnownOrStandIn,
            confined_to: None,
            generated: None,
        }
    }

    /// Hides the Namespace, as Kubernetes does from match conditions.
    pub(super) fn for_matching(self) -> Self {
        Subject {
            namespace_view: NamespaceView::Null,
            ..self
        }
    }

    fn namespace_object(&self) -> Result<Value<'a>, Error<'a>> {
        let run = self.run;
        match self.namespace_view {
            _ if run.namespace.is_empty() || !run.request.resource_type.namespaced => {
                Ok(Value::Null)
            }
            NamespaceView::KnownOrNull => run.namespace_object().map_err(Error::Unchecked),
            NamespaceView::KnownOrStandIn => namespace_or_stand_in(run, run.namespace),
            NamespaceView::Null => Ok(Value::Null),
        }
    }

    /// Builds the `request` variable: an AdmissionRequest, without the fields that Go leaves out
    /// when they are empty.
    fn request(&self) -> Value<'a> {
        let Run {
            arena,
            request,
            name,
            namespace,
            ..
        } = *self.run;
        let of = request.resource_type;
        let group = ("group", Value::Str(&of.group));
        let version = ("version", Value::Str(&of.version));
        let kind = arena.map(&[group, version, ("kind", Value::Str(&of.kind))]);
        let resource = arena.map(&[group, version, ("resource", Value::Str(&of.plural))]);
        let mut fields = arena.vec();
        fields.extend([
            ("uid", Value::Str("")),
            ("kind", kind),
            ("resource", resource),
            ("requestKind", kind),
            ("requestResource", resource),
            ("operation", Value::Str(self.operation.as_str())),
            ("userInfo", self.user_info()),
            ("object", self.request_object(self.operation.has_object())),
            (
                "oldObject",
                self.request_object(self.operation.has_old_object()),
            ),
            ("dryRun", Value::Bool(false)),
            ("options", Value::Null),
        ]);
        let subresource = of.subresource.as_str();
        let optional = [
            ("name", name),
            ("namespace", namespace),
            ("subResource", subresource),
            ("requestSubResource", subresource),
        ];
        fields.extend(
            optional
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(key, text)| (key, Value::Str(text))),
        );
        arena.map(&fields)
    }

    /// The value of `request.object` or `request.oldObject`, given whether the operation has one.
    fn request_object(&self, exists: bool) -> Value<'a> {
        if exists && self.request_has_objects {
            self.run.object
        } else {
            Value::Null
        }
    }

    /// Builds `request.userInfo`.
    fn user_info(&self) -> Value<'a> {
        let arena = self.run.arena;
        let given = match &self.run.request.inputs.user {
            Some(user) => given_user(arena, user),
            None => arena.map(&[]),
        };
        if !self.has_stand_in_user {
            return given;
        }
        let name = Value::Str(STAND_IN_USER);
        let stand_in = [
            ("username", name),
            ("uid", name),
            ("groups", arena.list(&[name])),
        ];
        // Of two entries with one key, the later stands.
        arena.map(&[&stand_in, given.entries()].concat())
    }
}

impl<'a> Host<'a> for Subject<'_, 'a> {
    fn global(&self, global: Global) -> Result<Value<'a>, Error<'a>> {
        Ok(match global {
            Global::Object => self.object,
            Global::OldObject => self.old_object,
            Global::Params => self.params,
            Global::Request | Global::Authorizer => self.request(),
            Global::NamespaceObject => self.namespace_object()?,
            Global::Exceptions => self.run.arena.map(&[
                ("allowedImages", Value::List(self.allowed_images)),
                ("allowedValues", Value::List(self.allowed_values)),
            ]),
            Global::Generator => Value::Null,
            Global::Images | Global::Attestors | Global::Attestations | Global::ImageReference => {
                return Err(Error::Failed(
                    "this expression cannot read the variables of images",
                ));
            }
        })
    }

    fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        self.run.fetch(query)
    }

    fn generate(&self, namespace: &'a str, objects: &'a [Value<'a>]) {
        let Some(generated) = self.generated else {
            return;
        };
        // What `resource.List` gives stands for its items.
        let objects = objects.iter().flat_map(|object| match object.get("items") {
            Some(Value::List(items)) => items,
            _ => std::slice::from_ref(object),
        });
        for object in objects {
            let moved = in_namespace(self.run, *object, namespace, generated.compat);
            generated.effects.borrow_mut().push(Effect::Generate(moved));
        }
    }

    fn reasons(&self) -> Option<&'a ReasonLog> {
        self.run.request.reasons
    }

    fn namespace(&self) -> Option<&'a str> {
        self.confined_to
    }
}

/// Moves a generated object into `namespace`. A copy of a live object also loses the fields that
/// the server gave the original, and a copy in another namespace its owners.
fn in_namespace<'a>(
    run: &Run<'a>,
    object: Value<'a>,
    namespace: &'a str,
    compat: Compat,
) -> Value<'a> {
    const SERVER_FIELDS: [&str; 5] = [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "managedFields",
        "generation",
    ];
    let origin = object.str_at(&["metadata", "namespace"]);
    let leaves_owners =
        compat.cel_clones_leave_their_owners() && !origin.is_empty() && origin != namespace;
    let stays = |key: &str| match key {
        "namespace" => false,
        "ownerReferences" => !leaves_owners,
        _ => run.request.mode != Mode::Live || !SERVER_FIELDS.contains(&key),
    };
    let kept = object
        .at(&["metadata"])
        .entries()
        .iter()
        .copied()
        .filter(|(key, _)| stays(key));
    let namespace_field = (!namespace.is_empty()).then_some(("namespace", Value::Str(namespace)));
    run.arena.with(
        object,
        &["metadata"],
        run.arena
            .map(run.arena.collect(kept.chain(namespace_field))),
    )
}

/// Converts a user to JSON, without the fields that are empty.
fn given_user<'a>(arena: &'a Arena, user: &'a User) -> Value<'a> {
    let strings =
        |list: &'a [String]| Value::List(arena.collect(list.iter().map(|text| Value::Str(text))));
    let extra = arena.collect(
        user.extra
            .iter()
            .map(|(key, values)| (key.as_str(), strings(values))),
    );
    let fields = [
        (!user.username.is_empty()).then_some(("username", Value::Str(&user.username))),
        (!user.uid.is_empty()).then_some(("uid", Value::Str(&user.uid))),
        (!user.groups.is_empty()).then(|| ("groups", strings(&user.groups))),
        (!extra.is_empty()).then(|| ("extra", arena.map(extra))),
    ];
    arena.map(arena.collect(fields.into_iter().flatten()))
}

/// Fetches a Namespace. If it is unknown, makes one with what every Namespace has: its name, also
/// as a label.
pub(super) fn namespace_or_stand_in<'a>(
    run: &Run<'a>,
    name: &'a str,
) -> Result<Value<'a>, Error<'a>> {
    if let Some(namespace) = fetch_if_present(run, &Query::namespace(name))? {
        return Ok(namespace);
    }
    let arena = run.arena;
    let name = Value::Str(name);
    let metadata = arena.map(&[
        ("name", name),
        (
            "labels",
            arena.map(&[("kubernetes.io/metadata.name", name)]),
        ),
    ]);
    Ok(arena.map(&[
        ("apiVersion", Value::Str("v1")),
        ("kind", Value::Str("Namespace")),
        ("metadata", metadata),
    ]))
}

/// Makes a lookup. Returns `None` when neither a cluster nor a file has the thing.
pub(super) fn fetch_if_present<'a>(
    run: &Run<'a>,
    query: &Query<'_>,
) -> Result<Option<Value<'a>>, Error<'a>> {
    match run.fetch(query) {
        Ok(answer) => Ok(Some(answer)),
        Err(LookupError::NotFound(_) | LookupError::Offline) => Ok(None),
        Err(LookupError::Rejected(cause)) => Err(Error::Failed(run.arena.str(&cause))),
        Err(LookupError::Unavailable(cause)) => Err(Error::Unchecked(run.arena.str(&cause))),
    }
}
