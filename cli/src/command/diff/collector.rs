//! Compares the two sides' verdicts on each object, and gathers the differences by top owner.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{Arena, Inputs, Lookup};

use super::admission::Admission;
use super::report::{Entry, TopOwner};
use super::seeds::Seeds;
use crate::compare::{Change, Difference, Search, SearchOutcome, Sides};
use crate::lookup::owners::Owners;
use crate::model::finding::Judged;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::{Renderer, Spool};
use crate::scan::ObjectStream;
use crate::setup::clusters::ClusterSource;

/// The output of the scan. It writes nothing: the command asks for what it has gathered.
pub struct Collector {
    /// By the cluster's name, since clusters may have different policies installed.
    clusters: BTreeMap<String, ClusterSides>,
    entries: Mutex<BTreeMap<EntryKey, RankedEntry>>,
}

/// What one cluster's objects are judged with.
struct ClusterSides {
    sides: Sides,
    admission: Admission,
    lookup: Arc<dyn Lookup + Send>,
    /// Taken over from the scan, which would look up the owner of every object. Here only an object
    /// with a difference needs one.
    owners: Option<Owners>,
    /// `None` without `--vary`.
    seeds: Option<Seeds>,
}

/// Objects whose differences are shown as one. The order of the fields is that of the report.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EntryKey {
    policy: String,
    change: Change,
    owner: TopOwner,
}

/// An entry, and which of its objects it quotes.
struct RankedEntry {
    entry: Entry,
    /// The object with the lowest rank is quoted, so the output does not depend on thread order.
    rank: Rank,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The top owner itself goes first.
    is_owned: bool,
    object: String,
    difference: Difference,
}

impl Collector {
    /// Prepares for the objects of `streams`, which come from `sources`. If it `keeps_seeds`,
    /// [`search`](Self::search) can follow the scan.
    pub fn new(
        sources: Vec<ClusterSource>,
        streams: &mut [ObjectStream],
        keeps_seeds: bool,
    ) -> Self {
        let mut clusters = BTreeMap::new();
        for source in sources {
            let mut contexts = streams.iter_mut().map(|stream| &mut stream.context);
            let Some(context) = contexts.find(|context| context.cluster == source.name) else {
                continue;
            };
            let cluster = ClusterSides {
                sides: Sides::of_joined(Arc::clone(&context.policies)),
                admission: Admission::of(source),
                lookup: Arc::clone(&context.lookup),
                owners: context.owners.take(),
                seeds: keeps_seeds.then(Seeds::default),
            };
            clusters.insert(context.cluster.clone(), cluster);
        }
        Collector {
            clusters,
            entries: Mutex::default(),
        }
    }

    /// Returns the differences, by policy, kind of change and top owner.
    pub fn take_entries(&self) -> Vec<Entry> {
        mem::take(&mut *self.entries())
            .into_values()
            .map(|ranked| ranked.entry)
            .collect()
    }

    /// Judges variants of the objects that were kept. Each outcome comes with its cluster's name.
    pub fn search(&self, inputs: &Inputs) -> Vec<(&str, SearchOutcome)> {
        let mut outcomes = Vec::new();
        for (name, cluster) in &self.clusters {
            let seeds = cluster.seeds.as_ref().map(Seeds::take).unwrap_or_default();
            let found = Search::new(&cluster.sides, inputs, &*cluster.lookup).run(&seeds);
            outcomes.extend(found.into_iter().map(|outcome| (name.as_str(), outcome)));
        }
        outcomes
    }

    /// Records one difference on an object, which the new side may have `refused`.
    fn add(
        &self,
        cluster: &ClusterSides,
        judged: &Judged<'_>,
        difference: Difference,
        refused: bool,
    ) {
        let arena = Arena::new();
        let top = cluster
            .owners
            .as_ref()
            .and_then(|owners| owners.top(&arena, &judged.resource));
        let entry = Entry {
            difference: difference.clone(),
            owner: TopOwner::of(judged, top.map(|top| top.owner)),
            objects: 1,
            file: Some(wording::file(judged))
                .filter(|file| !file.is_empty())
                .map(str::to_owned),
            refused,
        };
        let key = EntryKey {
            policy: difference.policy.clone(),
            change: difference.change,
            owner: entry.owner.clone(),
        };
        let rank = Rank {
            is_owned: top.is_some(),
            object: judged.path(),
            difference,
        };
        let added = RankedEntry { entry, rank };
        match self.entries().entry(key) {
            Vacant(free) => _ = free.insert(added),
            Occupied(mut earlier) => earlier.get_mut().merge(added),
        }
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<EntryKey, RankedEntry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RankedEntry {
    fn merge(&mut self, other: RankedEntry) {
        let objects = self.entry.objects + other.entry.objects;
        let refused = self.entry.refused || other.entry.refused;
        if other.rank < self.rank {
            *self = other;
        }
        self.entry.objects = objects;
        self.entry.refused = refused;
    }
}

impl Renderer for Collector {
    fn object(&self, judged: &Judged<'_>, _body: &mut Vec<u8>) {
        let Some(cluster) = self.clusters.get(judged.cluster) else {
            return;
        };
        if let Some(seeds) = &cluster.seeds {
            seeds.offer(judged);
        }
        for pair in cluster.sides.conclude(judged.unmasked.verdicts) {
            // A rule that went unchecked is a gap already, and its pair cannot be compared.
            if pair.unchecked().is_none() {
                for change in Change::between(&pair.old, &pair.new) {
                    let difference = Difference::new(change, &pair.old, &pair.new, judged.secrets);
                    let starts_to_fail = matches!(
                        change,
                        Change::NewlyFailing | Change::NewlyEnforced | Change::ErrorGone
                    );
                    let refused = starts_to_fail && cluster.admission.refuses(judged, &pair.new);
                    self.add(cluster, judged, difference, refused);
                }
            }
        }
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}
