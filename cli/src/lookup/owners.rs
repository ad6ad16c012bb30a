//! From an object to its top controller, whether or not the objects in between are scanned.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kyverno_engine::{Arena, ResourceType};
use rustc_hash::FxHashMap;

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
    ask: OwnerLookup,
    /// Why an owner may be missing.
    absence: &'static str,
    coverage: Coverage,
    /// Whether a failure to read owners is a gap, as it is when they are the keys of a baseline.
    are_essential: bool,
}

/// An owner's own controller, if it has one: its API version, kind, name and UID.
pub type Controller = Option<[String; 4]>;

/// Gives the controller of an owner that is named in a namespace, or none if that owner is missing.
pub type OwnerLookup =
    Box<dyn Fn(Owner<'_>, &str) -> Result<Option<Controller>, Gap> + Send + Sync>;

/// Lists the metadata of each kind that turns out to be an owner, once.
pub fn cluster_owner_lookup(cluster: &Cluster) -> OwnerLookup {
    ask(Live {
        cluster: cluster.clone(),
        kinds: Mutex::default(),
    })
}

fn ask(directory: impl Directory + 'static) -> OwnerLookup {
    Box::new(move |owner, namespace| {
        let objects = directory.of_kind(owner, namespace)?;
        Ok([namespace, ""]
            .iter()
            .find_map(|place| objects.0.get(*place)?.get(owner.name))
            .cloned())
    })
}

/// An object's top controller.
#[derive(Clone, Copy, Debug)]
pub struct Top<'a> {
    pub owner: Owner<'a>,
    /// 1 for the object's own controller.
    pub distance: usize,
}

trait Directory: Send + Sync {
    /// The objects of the owner's kind: those in the namespace at least.
    fn of_kind(&self, owner: Owner<'_>, namespace: &str) -> Result<Arc<Controllers>, Gap>;
}

/// By namespace and name, the controller of each object of one kind.
#[derive(Default)]
struct Controllers(FxHashMap<String, FxHashMap<String, Controller>>);

impl Owners {
    /// The owners in a cluster, live or saved.
    pub fn of_cluster(ask: OwnerLookup, are_essential: bool, coverage: &Coverage) -> Self {
        Owners {
            ask,
            absence: "no longer exist",
            coverage: coverage.clone(),
            are_essential,
        }
    }

    /// Reads a source to its end, ahead of the scan.
    pub fn among(batches: Batches, coverage: &Coverage) -> Self {
        let (mut arena, mut kinds) = (Arena::new(), FxHashMap::<_, Controllers>::default());
        for batch in batches {
            batch.for_each(&mut arena, &mut |_, object, _, _| {
                let resource = Resource::of(object);
                kinds
                    .entry(resource.as_owner().qualified_kind())
                    .or_default()
                    .add(&resource);
            });
        }
        let ask = ask(InMemory(
            kinds
                .into_iter()
                .map(|(kind, found)| (kind, Arc::new(found)))
                .collect(),
        ));
        Owners {
            ask,
            absence: "are not among the objects given",
            coverage: coverage.clone(),
            are_essential: false,
        }
    }

    /// None for an object that is its own top. An owner that cannot be read is taken to be the top.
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

    fn controller<'a>(
        &self,
        arena: &'a Arena,
        owner: Owner<'_>,
        namespace: &str,
    ) -> Option<Owner<'a>> {
        let kind = owner.kind;
        let Some(found) = (self.ask)(owner, namespace)
            .map_err(|gap| self.report(kind, gap))
            .ok()?
        else {
            let absence = self.absence;
            self.coverage.notice(format!(
                "some owners of kind {kind} {absence}, so they count as top owners"
            ));
            return None;
        };
        let [api_version, kind, name, uid] = found.as_ref()?.each_ref().map(|text| arena.str(text));
        Some(Owner {
            api_version,
            kind,
            name,
            uid,
        })
    }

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

/// A Node controls the mirrors of its static Pods, which have nothing else in common.
fn is_workload(owner: &Owner<'_>) -> bool {
    (owner.api_version, owner.kind) != ("v1", "Node")
        && !owner.kind.is_empty()
        && !owner.name.is_empty()
}

impl Controllers {
    fn add(&mut self, resource: &Resource<'_>) {
        let controller = resource
            .owner
            .map(|it| [it.api_version, it.kind, it.name, it.uid].map(str::to_owned));
        self.0
            .entry(resource.namespace.into())
            .or_default()
            .insert(resource.name.into(), controller);
    }
}

/// By qualified kind.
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

struct Live {
    cluster: Cluster,
    /// By qualified kind.
    kinds: Mutex<FxHashMap<String, Arc<LiveKind>>>,
}

#[derive(Default)]
struct LiveKind {
    /// None if the cluster does not serve it.
    resource_type: OnceLock<Result<Option<Arc<ResourceType>>, Gap>>,
    /// By namespace, which is empty for everywhere. Threads that need a list wait here while one fetches it.
    lists: Mutex<FxHashMap<String, Result<Arc<Controllers>, Gap>>>,
}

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
        let is_time_for_all = !resource_type.namespaced || lists.len() >= SINGLE_NAMESPACE_LISTS;
        let mut list = |place: &str| {
            lists
                .entry(place.into())
                .or_insert_with(|| self.list(&resource_type, place))
                .clone()
        };
        match is_time_for_all.then(|| list("")) {
            Some(everywhere) if everywhere.is_ok() || !resource_type.namespaced => everywhere,
            _ => list(namespace),
        }
    }
}

impl Live {
    /// Any version will do: an owner reference keeps the one that it was made with.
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

    fn list(
        &self,
        resource_type: &Arc<ResourceType>,
        namespace: &str,
    ) -> Result<Arc<Controllers>, Gap> {
        let list = List {
            metadata_only: true,
            ..List::new(resource_type, namespace)
        };
        let mut controllers = Controllers::default();
        let listed = self
            .cluster
            .each(&list, |object| controllers.add(&Resource::of(object)));
        listed.map_err(|failure| gap(resource_type, &failure))?;
        Ok(Arc::new(controllers))
    }
}

/// It names no namespace, so that a kind that is forbidden everywhere takes one line.
fn gap(resource_type: &Arc<ResourceType>, failure: &Failure) -> Gap {
    failure.gap("list", &Address::of(&List::new(resource_type, "").path()))
}
