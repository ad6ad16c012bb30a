//! From an object to its top controller, whether or not the objects in between are scanned.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kyverno_engine::{Arena, ResourceType};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::cluster::api::address::Address;
use crate::cluster::api::failure::Failure;
use crate::cluster::pager::List;
use crate::cluster::{Cluster, discovery_gap};
use crate::model::batch::Batches;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{Owner, Resource};

/// A longer chain of owners is taken to be a circle.
const DEPTH_LIMIT: usize = 16;
/// After this many lists of one kind in single namespaces, one list fetches the rest.
const SINGLE_NAMESPACE_LISTS: usize = 3;

/// Finds top owners among the objects of one source.
pub struct Owners {
    lookup: OwnerLookup,
    /// The words of a notice for owners that are missing, such as "no longer exist".
    absence: &'static str,
    coverage: Coverage,
    /// Whether a failure to read owners is a gap, as it is when they are the keys of a baseline.
    are_essential: bool,
}

/// An owner's own controller, if it has one.
pub type Controller = Option<ControllerReference>;

/// An [`Owner`] that outlives the object which names it. Snapshots store it as a list.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "[String; 4]", into = "[String; 4]")]
pub struct ControllerReference {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

impl From<[String; 4]> for ControllerReference {
    fn from([api_version, kind, name, uid]: [String; 4]) -> Self {
        ControllerReference {
            api_version,
            kind,
            name,
            uid,
        }
    }
}

impl From<ControllerReference> for [String; 4] {
    fn from(owner: ControllerReference) -> Self {
        [owner.api_version, owner.kind, owner.name, owner.uid]
    }
}

/// Looks up an owner that an object in the given namespace names, and returns that owner's own
/// controller. It returns `None` if the owner does not exist.
pub type OwnerLookup =
    Box<dyn Fn(Owner<'_>, &str) -> Result<Option<Controller>, Gap> + Send + Sync>;

/// Makes the lookup for a live cluster. It lists the metadata of each kind that turns out to be an
/// owner, once.
pub fn cluster_owner_lookup(cluster: &Cluster) -> OwnerLookup {
    lookup_in(Live {
        cluster: cluster.clone(),
        kinds: Mutex::default(),
    })
}

fn lookup_in(directory: impl Directory + 'static) -> OwnerLookup {
    Box::new(move |owner, namespace| {
        let objects = directory.of_kind(owner, namespace)?;
        let namespaced = objects.get(namespace, owner.name);
        Ok(namespaced.or_else(|| objects.get("", owner.name)).cloned())
    })
}

/// An object's top controller.
#[derive(Clone, Copy, Debug)]
pub struct Top<'a> {
    pub owner: Owner<'a>,
    /// How many steps it is above the object: 1 for the object's own controller.
    pub distance: usize,
}

/// Where owners are looked up: a cluster, or the objects of files.
trait Directory: Send + Sync {
    /// Returns the objects of the owner's kind. They include at least those in `namespace`.
    fn of_kind(&self, owner: Owner<'_>, namespace: &str) -> Result<Arc<Controllers>, Gap>;
}

/// The controller of each object of one kind, by namespace and name. The namespace of a
/// cluster-scoped object is empty.
#[derive(Default)]
struct Controllers(FxHashMap<String, FxHashMap<String, Controller>>);

impl Owners {
    /// Finds owners in a cluster, live or saved.
    pub fn of_cluster(lookup: OwnerLookup, are_essential: bool, coverage: &Coverage) -> Self {
        Owners {
            lookup,
            absence: "no longer exist",
            coverage: coverage.clone(),
            are_essential,
        }
    }

    /// Finds owners among the objects of `batches`, which it reads to their end at once.
    pub fn among(batches: Batches, coverage: &Coverage) -> Self {
        let mut arena = Arena::new();
        let mut kinds = FxHashMap::<_, Controllers>::default();
        for batch in batches {
            batch.for_each(&mut arena, &mut |_, object, _, _| {
                let resource = Resource::of(object);
                kinds
                    .entry(resource.as_owner().qualified_kind())
                    .or_default()
                    .add(&resource);
            });
        }
        let lookup = lookup_in(InMemory(
            kinds
                .into_iter()
                .map(|(kind, found)| (kind, Arc::new(found)))
                .collect(),
        ));
        Owners {
            lookup,
            absence: "are not among the objects given",
            coverage: coverage.clone(),
            are_essential: false,
        }
    }

    /// Follows an object's controllers to the top. Returns `None` for an object that has none.
    /// An owner that cannot be read is taken to be the top.
    pub fn top<'a>(&self, arena: &'a Arena, resource: &Resource<'a>) -> Option<Top<'a>> {
        let mut owner = resource.owner.filter(is_workload)?;
        for distance in 1..=DEPTH_LIMIT {
            match self
                .controller(arena, owner, resource.namespace)
                .filter(is_workload)
            {
                Some(next) => owner = next,
                None => return Some(Top { owner, distance }),
            }
        }
        self.coverage.notice(format!(
            "the owners of some {} objects never end, so each stands alone",
            resource.kind
        ));
        None
    }

    /// Returns the controller of `owner`, if it has one and can be read.
    fn controller<'a>(
        &self,
        arena: &'a Arena,
        owner: Owner<'_>,
        namespace: &str,
    ) -> Option<Owner<'a>> {
        let kind = owner.kind;
        match (self.lookup)(owner, namespace) {
            Ok(Some(controller)) => controller.map(|found| Owner {
                api_version: arena.str(&found.api_version),
                kind: arena.str(&found.kind),
                name: arena.str(&found.name),
                uid: arena.str(&found.uid),
            }),
            Ok(None) => {
                let absence = self.absence;
                self.coverage.notice(format!(
                    "some owners of kind {kind} {absence}, so they count as top owners"
                ));
                None
            }
            Err(gap) => {
                self.report(kind, gap);
                None
            }
        }
    }

    /// Records that the owners of a kind cannot be read, as a gap or as a notice.
    fn report(&self, kind: &str, gap: Gap) {
        let gap = Gap::new(
            format!("owners of kind {kind} count as top owners: {}", gap.cause),
            gap.remedy,
        );
        if self.are_essential {
            self.coverage.gap(gap)
        } else {
            self.coverage.notice(gap.to_string())
        }
    }
}

/// Whether an owner groups the objects below it. A Node does not: it controls the mirrors of its
/// static Pods, which have nothing else in common.
fn is_workload(owner: &Owner<'_>) -> bool {
    (owner.api_version, owner.kind) != ("v1", "Node")
        && !owner.kind.is_empty()
        && !owner.name.is_empty()
}

impl Controllers {
    fn get(&self, namespace: &str, name: &str) -> Option<&Controller> {
        self.0.get(namespace)?.get(name)
    }

    fn add(&mut self, resource: &Resource<'_>) {
        let controller = resource.owner.map(|owner| ControllerReference {
            api_version: owner.api_version.into(),
            kind: owner.kind.into(),
            name: owner.name.into(),
            uid: owner.uid.into(),
        });
        self.0
            .entry(resource.namespace.into())
            .or_default()
            .insert(resource.name.into(), controller);
    }
}

/// The objects of files, by qualified kind.
struct InMemory(FxHashMap<String, Arc<Controllers>>);

impl Directory for InMemory {
    fn of_kind(&self, owner: Owner<'_>, _: &str) -> Result<Arc<Controllers>, Gap> {
        Ok(self
            .0
            .get(&owner.qualified_kind())
            .cloned()
            .unwrap_or_default())
    }
}

/// The objects of a live cluster, listed as they are needed.
struct Live {
    cluster: Cluster,
    /// What has been fetched, by qualified kind.
    kinds: Mutex<FxHashMap<String, Arc<LiveKind>>>,
}

/// What has been fetched of one kind.
#[derive(Default)]
struct LiveKind {
    /// Its type, or `None` if the cluster does not serve it.
    resource_type: OnceLock<Result<Option<Arc<ResourceType>>, Gap>>,
    /// Its lists by namespace, where `None` is the whole cluster. Threads that need a list wait
    /// here while one of them fetches it.
    lists: Mutex<FxHashMap<Option<String>, ListResult>>,
}

type ListResult = Result<Arc<Controllers>, Gap>;

impl Directory for Live {
    fn of_kind(&self, owner: Owner<'_>, namespace: &str) -> Result<Arc<Controllers>, Gap> {
        let mut kinds = self.kinds.lock().unwrap_or_else(PoisonError::into_inner);
        let kind = Arc::clone(kinds.entry(owner.qualified_kind()).or_default());
        drop(kinds);
        let Some(resource_type) = kind
            .resource_type
            .get_or_init(|| self.resolve(owner))
            .clone()?
        else {
            return Ok(Arc::default());
        };
        let mut lists = kind.lists.lock().unwrap_or_else(PoisonError::into_inner);
        let list_all = !resource_type.namespaced || lists.len() >= SINGLE_NAMESPACE_LISTS;
        if list_all {
            let everywhere = lists
                .entry(None)
                .or_insert_with(|| self.list(&resource_type, None));
            // Someone who may not list the whole cluster may still list single namespaces.
            if everywhere.is_ok() || !resource_type.namespaced {
                return everywhere.clone();
            }
        }
        let namespace = Some(namespace).filter(|name| !name.is_empty());
        lists
            .entry(namespace.map(str::to_owned))
            .or_insert_with(|| self.list(&resource_type, namespace))
            .clone()
    }
}

impl Live {
    /// Finds the type of an owner in discovery. Any version will do, since an owner reference keeps
    /// the one that it was made with.
    fn resolve(&self, owner: Owner<'_>) -> Result<Option<Arc<ResourceType>>, Gap> {
        let catalog = self
            .cluster
            .catalog(|_, other| other.group == owner.group());
        let catalog = catalog.map_err(|failure| discovery_gap(&failure))?;
        let mut types = catalog.served.iter().map(|served| &served.resource_type);
        let found = types.find(|known| known.kind == owner.kind && known.group == owner.group());
        match catalog
            .unavailable
            .iter()
            .find(|other| other.group == owner.group())
        {
            Some(group) if found.is_none() => Err(group.gap()),
            _ => Ok(found.cloned()),
        }
    }

    fn list(&self, resource_type: &Arc<ResourceType>, namespace: Option<&str>) -> ListResult {
        let list = List::of(resource_type)
            .in_namespace(namespace)
            .only_metadata();
        let mut controllers = Controllers::default();
        let listed = self
            .cluster
            .each(&list, |object| controllers.add(&Resource::of(object)));
        listed.map_err(|failure| gap(resource_type, &failure))?;
        Ok(Arc::new(controllers))
    }
}

/// The gap for a list that failed. It names no namespace, so that a kind that is forbidden
/// everywhere takes one line.
fn gap(resource_type: &Arc<ResourceType>, failure: &Failure) -> Gap {
    failure.gap("list", &Address::of(&List::of(resource_type).path()))
}
