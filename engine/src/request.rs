//! What the engine is asked to judge.

use crate::explain::ReasonLog;
use crate::schema::kinds;
use crate::{Inputs, Lookup, NoLookup, PolicyInfo, Value, split_api_version};

/// A type of API object, as discovery describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct ResourceType {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `Deployment`. For a subresource, its parent's kind.
    pub kind: String,
    /// Such as `deployments`. For a subresource, its parent's plural.
    pub plural: String,
    /// Such as `scale`, or empty.
    pub subresource: String,
    /// Whether objects of this type live in namespaces.
    pub namespaced: bool,
}

impl ResourceType {
    /// Makes a type whose plural and scope are known.
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (group, version) = split_api_version(api_version);
        ResourceType {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
            subresource: String::new(),
            namespaced,
        }
    }

    /// Makes a type without the help of discovery. The plural follows the rules of English. The
    /// scope is right for the kinds built into Kubernetes, and any other kind is taken to be
    /// namespaced.
    pub fn guess(api_version: &str, kind: &str) -> Self {
        let (group, _) = split_api_version(api_version);
        let namespaced = !kinds::is_cluster_scoped(group, kind);
        ResourceType::new(api_version, kind, &kinds::guess_plural(kind), namespaced)
    }

    /// The type's `apiVersion`, such as `v1` or `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }
}

/// What mutation means for the rules that follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The object is on its way into a cluster: it is mutated first, then validated.
    #[default]
    Admission,
    /// The object is in a cluster: it is validated as it is, and mutations are a preview.
    Live,
    /// The object is any JSON, and only policies written for that apply.
    Json,
}

/// One object to judge, with everything that the verdicts may depend on.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The object, with its `apiVersion` and `kind`.
    pub object: Value<'a>,
    /// The object's type.
    pub resource_type: &'a ResourceType,
    /// Where the object comes from.
    pub mode: Mode,
    /// The user and variables that stand in for an admission request.
    pub inputs: &'a Inputs,
    /// Where policies read other objects.
    pub lookup: &'a dyn Lookup,
    /// Where each step says what it decided, while the request is being explained.
    pub(crate) reasons: Option<&'a ReasonLog>,
    /// Whether to fill in [`Verdict::violations`](crate::Verdict::violations), which costs time.
    pub all_violations: bool,
    /// Chooses the policies to run. With `None`, all of them run.
    pub policy_filter: Option<&'a (dyn Fn(&PolicyInfo) -> bool + Sync)>,
}

impl<'a> Request<'a> {
    /// Makes a request to CREATE `object`, with no user and no cluster.
    pub fn new(object: Value<'a>, resource_type: &'a ResourceType) -> Self {
        static NO_INPUTS: Inputs = Inputs::new();
        Request {
            object,
            resource_type,
            mode: Mode::default(),
            inputs: &NO_INPUTS,
            lookup: &NoLookup,
            reasons: None,
            all_violations: false,
            policy_filter: None,
        }
    }
}
