//! `kyverno snapshot`: a live scan that keeps what it reads, in place of its results.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kyverno_engine::{Mode, RuleInfo};

use super::choice::{Choice, Chosen, rules_to_list_for};
use crate::args::PolicyArgs;
use crate::coverage::{Coverage, Gap};
use crate::error::{Error, Result};
use crate::finding::rule_name;
use crate::interrupt;
use crate::load::StandInArgs;
use crate::log::{self, Level};
use crate::output::Destination;
use crate::scan::{Feed, Judge, Policies, Scan, Setting, Tally};
use crate::site::{Access, Site};
use crate::snapshot::{Recorder, Withheld};
use crate::source::cluster::{Cluster, ClusterArgs, Order};
use crate::status::Status;
use crate::triage::{Triage, ask_cluster};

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
    stand_ins: StandInArgs,
}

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
    let recorder = Recorder::create(
        destination,
        &args.source,
        &args.resource,
        args.include_secret_data,
    )?;
    let coverage = Coverage::default();
    let saved = match Cluster::connect(&args.source.connection) {
        Ok(cluster) => take(args, cluster, &recorder, &coverage),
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

struct Saved {
    objects: u64,
    bytes: u64,
}

/// `None` if there is nothing worth keeping, and a gap says why.
fn take(
    args: &Args,
    cluster: Cluster,
    recorder: &Recorder,
    coverage: &Coverage,
) -> Result<Option<Saved>> {
    let site = Site::new(Access::Live(cluster.clone()), coverage);
    let choice = Choice::new(&args.policies, &args.policy, &[], coverage);
    let installed = site.installed(&args.policies, &args.source);
    installed
        .iter()
        .for_each(|(installed, wanted)| recorder.installed(installed, *wanted));
    let Chosen {
        policies: set,
        sources,
        ..
    } = choice.load(installed.as_ref(), coverage);
    let (mut policies, every_kind) = (Policies::default(), args.policies.is_empty());
    let set = policies.add(set);
    if site.catalog().is_none() || (set.rules().is_empty() && !every_kind) {
        return Ok(None);
    }
    recorder.namespaces(&cluster, &args.source);

    let live = recorder.lookup(site.lookup(args.policy.allow_http), coverage);
    let stand_ins = args.stand_ins.load(&choice.files, live)?;
    let rules = rules_to_list_for(&set, &args.stand_ins);
    // Only what goes wrong with the objects is stored: a later scan has policies of its own.
    let source = Coverage::default();
    let order = Order {
        args: &args.source.filter,
        names: &args.resource,
        rules: &rules,
        every_kind,
    };
    let feed = Feed {
        batches: recorder.batches(
            order.place(Arc::new(cluster.clone()), &source),
            ask_cluster(&cluster),
            coverage,
        ),
        setting: Setting {
            mode: Mode::Live,
            policies: Arc::clone(&set),
            lookup: stand_ins.lookup,
            withheld: (!args.include_secret_data)
                .then(|| Arc::new(Withheld::new(set.rules(), &sources))),
            cluster: String::new(),
            owners: None,
        },
    };
    // Going on past the first violation makes the lookups that --all-violations will need.
    let triage = Triage {
        all_violations: true,
        ..Triage::default()
    };
    let judge = Arc::new(Judge {
        policies,
        inputs: stand_ins.inputs,
        audit_warn: false,
        triage,
    });
    let tally = Scan {
        judge: &judge,
        coverage: &source,
        outputs: &mut [],
        keep_going: true,
    }
    .run(vec![feed])?;
    source.gaps().into_iter().for_each(|gap| coverage.gap(gap));
    source
        .notices()
        .into_iter()
        .for_each(|notice| coverage.notice(notice));
    if tally.interrupted {
        coverage.gap(Gap::new("interrupted", ""));
        return Ok(None);
    }
    report_unchecked(set.rules(), &tally, coverage);
    let Some(catalog) = site.catalog() else {
        return Ok(None);
    };
    Ok(Some(Saved {
        objects: tally.objects,
        bytes: recorder.finish(&catalog, set.rules(), &source)?,
    }))
}

/// Better to learn it now than when the cluster is out of reach.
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
