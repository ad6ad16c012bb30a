//! `kyverno snapshot`: a live scan that keeps what it reads, in place of its results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kyverno_engine::{Mode, RuleInfo};

use super::status::Status;
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::log::{self, Level};
use crate::cluster::{Cluster, ClusterArgs, ObjectQuery};
use crate::lookup::owners::cluster_owner_lookup;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::rule_name;
use crate::model::tally::Tally;
use crate::scan::{ObjectStream, Policies, Scan, ScanConfig, StreamContext};
use crate::setup::args::PolicyArgs;
use crate::setup::clusters::{Access, ClusterSource};
use crate::setup::policy_filter::PolicyFilter;
use crate::setup::scan::rules_to_list_for;
use crate::setup::spec::{ClusterChoice, ScanSpec};
use crate::setup::stand_ins::StandInSources;
use crate::snapshot::{Recorder, Withheld};
use crate::triage::Triage;

const EXAMPLES: &str = "\
Examples:
  Save what a folder of policies needs, and scan it elsewhere
    kyverno snapshot policies/ --output prod.snapshot
    kyverno apply policies/ --snapshot prod.snapshot

  Save every kind in one namespace, for policies that are yet to be written
    kyverno snapshot -n shop --output shop.snapshot

Exit statuses:
  0  Everything was saved
  2  A usage error, or something could not be saved";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Save what these need [default: the cluster's policies, and every listable kind but Events]
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,

    /// The file to write, which only its owner may read; - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Save the data of Secrets too
    #[arg(long)]
    include_secret_data: bool,

    /// Exit 0 even if something could not be saved
    #[arg(long)]
    allow_incomplete: bool,

    /// Has no effect: a snapshot is always of a cluster
    #[arg(short = 'c', long = "cluster", hide = true)]
    _cluster: bool,

    /// Save only these objects: NAME or KIND/NAME, which may be globs
    #[arg(
        short,
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Cluster filters"
    )]
    resource: Vec<String>,

    #[command(flatten)]
    source: ClusterArgs,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    stand_ins: StandInSources,
}

impl Args {
    /// Describes the scan whose reads are saved.
    fn spec(&self) -> ScanSpec {
        ScanSpec {
            policies: self
                .policy
                .sources(&self.policies, PolicyFilter::default(), &[]),
            cluster: ClusterChoice::Live(Box::new(self.source.connection.clone())),
            scope: self.source.scope(&self.resource),
            manifests: Vec::new(),
            json_files: Vec::new(),
            stand_ins: self.stand_ins.clone(),
            allow_http: self.policy.allow_http,
            allow_registries: self.policy.registry,
        }
    }
}

/// Takes a snapshot, and says what was saved.
pub fn run(args: &Args) -> Result<Status> {
    if args.source.connection.has_several() {
        return Err(Error::Usage(
            "a snapshot is of one cluster: take one for each --context".into(),
        ));
    }
    interrupt::handle_signals();
    let destination = match &args.output {
        path if path == Path::new("-") => Destination::Stdout,
        path => Destination::OwnersFile(path.clone()),
    };
    let spec = args.spec();
    let recorder = Recorder::create(destination, &spec.scope, args.include_secret_data)?;
    let coverage = Coverage::default();
    let saved = match Cluster::connect(&args.source.connection, &coverage) {
        Ok(cluster) => take(&spec, args, cluster, &recorder, &coverage),
        Err(gap) => {
            coverage.gap(gap);
            Ok(None)
        }
    };
    recorder.abandon();
    coverage.print_new();
    let Some(Saved { objects, bytes }) = saved? else {
        log::error("no snapshot was written");
        return Ok(Status::Incomplete);
    };
    let size = indicatif::HumanBytes(bytes);
    log::write(
        Level::Info,
        &format!(
            "saved {objects} object(s) in {} ({size})",
            args.output.display()
        ),
        "",
    );
    Ok(if coverage.is_complete() || args.allow_incomplete {
        Status::Clean
    } else {
        Status::Incomplete
    })
}

/// The size of a finished snapshot.
struct Saved {
    objects: u64,
    bytes: u64,
}

/// Runs the scan that `spec` describes through `recorder`, and finishes the file. Returns `None`,
/// after recording a gap, if there is nothing worth keeping.
fn take(
    spec: &ScanSpec,
    args: &Args,
    cluster: Cluster,
    recorder: &Recorder,
    coverage: &Coverage,
) -> Result<Option<Saved>> {
    let cluster_source = ClusterSource::only(Access::Live(cluster.clone()), coverage);
    let files = spec.policies.files(coverage);
    let sources = cluster_source.policy_sources(spec);
    let installed = cluster_source.installed_and_saved(spec, |installed, wanted| {
        recorder.installed(installed, wanted);
    });
    let loaded = sources.load(&files, installed.as_ref(), coverage);
    let every_kind = spec.policies.named.is_empty();
    let mut policies = Policies::default();
    let set = policies.add(loaded.set);
    if cluster_source.catalog().is_none() || (set.rules().is_empty() && !every_kind) {
        return Ok(None);
    }
    recorder.kyverno(cluster_source.kyverno(), spec.policies.compat);
    recorder.namespaces(&cluster, &spec.scope);

    let live = recorder.lookup(cluster_source.lookup(spec), coverage);
    let stand_ins = spec.stand_ins.load(&files, live)?;
    let rules = rules_to_list_for(&set, spec);
    // Only what goes wrong with the objects is stored: a later scan has policies of its own.
    let source = Coverage::default();
    let query = ObjectQuery {
        every_kind,
        ..spec.scope.query(&rules)
    };
    let stream = ObjectStream {
        batches: recorder.batches(
            query.fetch(Arc::new(cluster.clone()), &source),
            cluster_owner_lookup(&cluster),
            coverage,
        ),
        context: StreamContext {
            mode: Mode::Live,
            background: false,
            policies: Arc::clone(&set),
            lookup: stand_ins.lookup,
            withheld: (!args.include_secret_data).then(|| Arc::new(Withheld::new(set.rules()))),
            cluster: String::new(),
            owners: None,
        },
    };
    // Going on past the first violation records the lookups that --all-violations will need.
    let triage = Triage {
        all_violations: true,
        ..Triage::default()
    };
    let config = Arc::new(ScanConfig {
        policies,
        inputs: stand_ins.inputs,
        audit_warn: false,
        lookups_at_once: args.source.connection.concurrent.get() as usize,
        triage,
    });
    let tally = Scan {
        config: &config,
        coverage: &source,
        outputs: &mut [],
        keep_going: true,
    }
    .run(vec![stream])?;
    for gap in source.gaps() {
        coverage.gap(gap);
    }
    for notice in source.notices() {
        coverage.notice(notice);
    }
    if tally.interrupted {
        coverage.gap(Gap::new("interrupted", ""));
        return Ok(None);
    }
    report_unchecked(set.rules(), &tally, coverage);
    let Some(catalog) = cluster_source.catalog() else {
        return Ok(None);
    };
    Ok(Some(Saved {
        objects: tally.objects,
        bytes: recorder.finish(&catalog, set.rules(), &source)?,
    }))
}

/// Gives a notice for each rule that a scan of this snapshot will not be able to check, while the
/// user can still take a better one.
fn report_unchecked(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        for cause in counted.causes.iter() {
            coverage.notice(format!(
                "a scan of this snapshot will not check {}: {cause}",
                rule_name(rule)
            ));
        }
    }
}
