//! Assembles a scan from a [`ScanSpec`]: opens its clusters, loads its policies and starts its sources.
//!
//! What goes wrong here is a gap, so that even a scan that cannot start ends in a report that says
//! why. Only an unreadable snapshot is an error.

use std::sync::Arc;

use kyverno_engine::{Inputs, Mode, PolicySet, RuleInfo};

use super::clusters::{Access, ClusterSource};
use super::policies::LoadedPolicies;
use super::spec::{ClusterChoice, ScanSpec};
use super::stand_ins::StandIns;
use super::user_filters;
use crate::base::error::Result;
use crate::base::parallel::map_in_parallel;
use crate::load::{Files, Types, batches};
use crate::lookup::owners::Owners;
use crate::model::batch::Batches;
use crate::model::coverage::Coverage;
use crate::scan::{ObjectStream, Policies, StreamContext};
use crate::snapshot::Withheld;

/// A scan whose policies are compiled and whose sources are open.
pub struct PreparedScan {
    /// The rules of every cluster, in one numbering.
    pub policies: Policies,
    /// The variables and the user that the flags and files give.
    pub inputs: Inputs,
    pub streams: Vec<ObjectStream>,
    /// How many policy exceptions were loaded.
    pub exceptions: usize,
    /// The clusters that could be opened.
    pub sources: Vec<ClusterSource>,
}

/// How much a command depends on the top owners of objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnerNeed {
    /// They are not looked for.
    Unneeded,
    /// They group the output. A failure to read them is a notice.
    Helpful,
    /// They decide the outcome, as the keys of a baseline do. A failure to read them is a gap.
    Essential,
}

/// One cluster, with all that its objects are judged by.
struct PreparedCluster<'a> {
    source: &'a ClusterSource,
    policies: Arc<PolicySet>,
    withheld: Option<Arc<Withheld>>,
    stand_ins: StandIns,
    /// Whether to report as Kyverno's background scan does.
    background: bool,
}

impl PreparedScan {
    /// Prepares the scan that `spec` describes. Objects start to download before this returns.
    pub fn new(spec: &ScanSpec, owners: OwnerNeed, coverage: &Coverage) -> Result<Self> {
        PreparedScan::with_files(spec, owners, &spec.policies.files(coverage), coverage)
    }

    /// Like [`new`](Self::new), for a caller that reads the same `files` itself.
    pub fn with_files(
        spec: &ScanSpec,
        owners: OwnerNeed,
        files: &Files,
        coverage: &Coverage,
    ) -> Result<Self> {
        // Connecting comes first, so that discovery runs while the policies compile.
        let sources = ClusterSource::open(&spec.cluster, coverage)?;
        let mut scan = PreparedScan {
            policies: Policies::default(),
            inputs: Inputs::new(),
            streams: Vec::new(),
            exceptions: 0,
            sources: Vec::new(),
        };
        let policies = scan.load_policies(spec, &sources, files, coverage);
        let mut clusters = Vec::new();
        for (source, policies) in sources.iter().zip(policies) {
            clusters.extend(PreparedCluster::new(spec, source, policies, files));
        }
        let streams = map_in_parallel(&clusters, |cluster| cluster.streams(spec, owners, files));
        scan.streams = streams.into_iter().flatten().collect();
        // The inputs come from the same files for every cluster.
        if let Some(first) = clusters.into_iter().next() {
            scan.inputs = first.stand_ins.inputs;
        }
        scan.sources = sources;
        Ok(scan)
    }

    /// Returns the policies for each of `sources`. They share one set, unless what the clusters
    /// have installed is wanted, or they run different releases of Kyverno.
    fn load_policies(
        &mut self,
        spec: &ScanSpec,
        sources: &[ClusterSource],
        files: &Files,
        coverage: &Coverage,
    ) -> Vec<Arc<PolicySet>> {
        let wanted = map_in_parallel(sources, |source| {
            (source.policy_sources(spec), source.installed(spec))
        });
        let first = wanted.first().map_or(&spec.policies, |(first, _)| first);
        let can_share = wanted
            .iter()
            .all(|(policies, installed)| installed.is_none() && policies.compat == first.compat);
        if can_share {
            let shared = self.add(first.load(files, None, coverage));
            return vec![shared; sources.len()];
        }
        let mut each = Vec::new();
        for (source, (policies, installed)) in sources.iter().zip(&wanted) {
            let loaded = policies.load(files, installed.as_ref(), &source.coverage);
            each.push(self.add(loaded));
        }
        each
    }

    fn add(&mut self, loaded: LoadedPolicies) -> Arc<PolicySet> {
        self.exceptions += loaded.exceptions;
        self.policies.add(loaded.set)
    }
}

impl<'a> PreparedCluster<'a> {
    /// Returns `None` if there is no rule to run, or if a stand-in file is faulty: judging without
    /// the values that were asked for would give wrong verdicts. A gap says which it was.
    fn new(
        spec: &ScanSpec,
        source: &'a ClusterSource,
        policies: Arc<PolicySet>,
        files: &Files,
    ) -> Option<Self> {
        let files = files.clone().with_compat(policies.compat());
        let stand_ins = spec.stand_ins.load(&files, source.lookup(spec));
        let mut stand_ins = stand_ins.map_err(|fault| files.report(fault)).ok()?;
        let rules = policies.rules();
        if rules.is_empty() {
            return None;
        }
        if matches!(spec.cluster, ClusterChoice::None) {
            stand_ins.answer_from_manifests(&files, &spec.manifests, &policies);
        }
        if spec.stand_ins.userinfo.is_none() {
            user_filters::notice_of_ignored(rules, &files.coverage);
        }
        let lacks_secret_data =
            matches!(&source.access, Access::Saved(snapshot) if !snapshot.has_secret_data());
        let withheld =
            (lacks_secret_data && spec.judges_cluster()).then(|| Arc::new(Withheld::new(rules)));
        Some(PreparedCluster {
            source,
            policies,
            withheld,
            stand_ins,
            background: spec.policies.background_only,
        })
    }

    /// Opens the Kubernetes objects, and then the JSON files.
    fn streams(&self, spec: &ScanSpec, owners: OwnerNeed, files: &Files) -> [ObjectStream; 2] {
        let objects = if spec.judges_cluster() {
            self.cluster_objects(spec, owners)
        } else {
            self.manifest_objects(spec, owners, files)
        };
        let payloads = self.stream(
            batches::open_json(files, &spec.json_files),
            Mode::Json,
            None,
        );
        [objects, payloads]
    }

    fn cluster_objects(&self, spec: &ScanSpec, need: OwnerNeed) -> ObjectStream {
        let rules = rules_to_list_for(&self.policies, spec);
        let owners = match need {
            OwnerNeed::Unneeded => None,
            OwnerNeed::Helpful => self.source.owners(false),
            OwnerNeed::Essential => self.source.owners(true),
        };
        self.stream(
            self.source.batches(spec.scope.query(&rules)),
            Mode::Live,
            owners,
        )
    }

    fn manifest_objects(&self, spec: &ScanSpec, need: OwnerNeed, files: &Files) -> ObjectStream {
        let files = &files.clone().with_compat(self.policies.compat());
        let types = self.types();
        let owners = (need != OwnerNeed::Unneeded).then(|| {
            let first_pass = batches::open(files, &spec.manifests, Arc::clone(&types));
            Owners::among(first_pass, &self.source.coverage)
        });
        self.stream(
            batches::open(files, &spec.manifests, types),
            Mode::Admission,
            owners,
        )
    }

    fn stream(&self, batches: Batches, mode: Mode, owners: Option<Owners>) -> ObjectStream {
        let context = StreamContext {
            mode,
            background: self.background,
            policies: Arc::clone(&self.policies),
            lookup: self.stand_ins.lookup.clone(),
            withheld: self.withheld.clone(),
            cluster: self.source.name.clone(),
            owners,
        };
        ObjectStream { batches, context }
    }

    /// Returns the plurals and scopes of kinds: what the files say, and what the cluster says if there is one.
    fn types(&self) -> Arc<Types> {
        let mut types = Arc::clone(&self.stand_ins.types);
        let Some(catalog) = self.source.catalog() else {
            return types;
        };
        for served in &catalog.served {
            let served = &*served.resource_type;
            Arc::make_mut(&mut types).insert(&served.api_version(), &served.kind, served.clone());
        }
        types
    }
}

/// Opens the objects of one cluster, or the files, for policies that the caller has compiled.
pub fn open_streams(
    spec: &ScanSpec,
    source: &ClusterSource,
    policies: Arc<PolicySet>,
    files: &Files,
) -> (Inputs, Vec<ObjectStream>) {
    let Some(cluster) = PreparedCluster::new(spec, source, policies, files) else {
        return (Inputs::new(), Vec::new());
    };
    let streams = cluster.streams(spec, OwnerNeed::Unneeded, files);
    (cluster.stand_ins.inputs, streams.into())
}

/// Returns the rules whose kinds are worth listing. A rule that applies only during admission is
/// left out, unless the user gives values that may stand in for the request.
pub fn rules_to_list_for<'p>(policies: &'p PolicySet, spec: &ScanSpec) -> Vec<&'p RuleInfo> {
    let has_request = spec.stand_ins.may_describe_request();
    policies
        .rules()
        .iter()
        .filter(|rule| has_request || !rule.admission_only)
        .collect()
}
