//! `kyverno lint`: reads policies and exceptions, has the engine check them, and reports.

mod args;
mod cluster;
mod exceptions;
mod report;
mod sarif;
mod text;

use std::io::{self, Write};

use kyverno_engine::lint::{Code, Diagnostic, Level, Linter};
use kyverno_engine::{Added, Compat, PolicySetBuilder};

pub use self::args::Args;
use self::args::Format;
use self::report::{Problem, Report, level_name};
use super::status::Status;
use crate::base::error::{Error, Result};
use crate::load::{Files, PolicyDocument};
use crate::model::coverage::{Coverage, Gap};
use crate::output::style::Paint;
use crate::setup::clusters::ClusterSource;
use crate::setup::policy_filter::PolicyFilter;
use crate::setup::spec::ScanSpec;

/// The cluster and the objects that the flags name.
struct Surroundings {
    spec: ScanSpec,
    source: ClusterSource,
}

pub fn run(args: &Args) -> Result<Status> {
    if args.list_codes {
        return list_codes();
    }
    let coverage = Coverage::default();
    let status = lint(args, &coverage);
    coverage.print_new();
    status
}

fn list_codes() -> Result<Status> {
    for code in Code::all() {
        let level = level_name(code.level());
        writeln!(
            io::stdout(),
            "{:<19} {level:<10} {}",
            code.name(),
            code.summary()
        )
        .map_err(Error::stdout)?;
    }
    Ok(Status::Clean)
}

fn lint(args: &Args, coverage: &Coverage) -> Result<Status> {
    let report = check(args, coverage)?;
    let mut out = io::stdout().lock();
    match args.output_format {
        Format::Text => text::write(&report, Paint::for_stdout(args.remove_color), &mut out),
        Format::Json => report.write_json(coverage, &mut out),
        Format::Sarif => sarif::write(&report, coverage, &mut out),
    }
    .map_err(Error::stdout)?;
    Ok(if !report.is_complete(coverage) {
        Status::Incomplete
    } else if report.count(Level::Error) > 0 || (args.strict && report.count(Level::Warning) > 0) {
        Status::Failed
    } else {
        Status::Clean
    })
}

fn check(args: &Args, coverage: &Coverage) -> Result<Report> {
    let surroundings = Surroundings::open(args, coverage)?;
    let sources = args
        .scan
        .policy
        .sources(&args.policies, PolicyFilter::default(), &[]);
    let files = sources.files(coverage);
    let compat = match &surroundings {
        Some(Surroundings { spec, source }) => source.policy_sources(spec).compat,
        None => sources.compat,
    };
    let compat = compat.unwrap_or_default();
    let mut report = Report::default();
    let mut documents = read_files(args, &files, &mut report);
    let mut linter = Linter::new(compat);

    // What is installed is linted if nothing is named, and otherwise only there to be named.
    let mut peers = Vec::new();
    if let Some(surroundings) = &surroundings {
        if args.policies.is_empty() {
            documents.extend(cluster::installed(surroundings));
        } else if documents.iter().any(cluster::names_others) {
            peers = cluster::installed_beside(&documents, surroundings);
        }
        cluster::describe_types(surroundings, &mut linter);
    }
    for definition in files.resources(&args.scan.stand_ins.crd_paths) {
        linter.add_crd(definition.value());
    }
    for document in documents.iter().chain(&peers) {
        linter.add_peer(document.value());
    }
    if let Some(surroundings) = &surroundings {
        cluster::describe_fields(&documents, surroundings, &mut linter);
        cluster::describe_namespaces(&documents, surroundings, &mut linter);
    }
    if documents.is_empty() && report.problems.is_empty() && coverage.is_complete() {
        coverage.gap(Gap::new(
            "there is no policy to check",
            "name a file or a folder that has one",
        ));
    }

    for document in chosen(&documents, &args.policy_filter, compat, coverage) {
        report.add_document(document, linter.check(document.value()));
    }
    if let Some(surroundings) = &surroundings {
        exceptions::count(
            &documents,
            &peers,
            surroundings,
            &files,
            compat,
            &mut report,
        )?;
    }
    report
        .problems
        .retain(|problem| !args.ignore.contains(&problem.diagnostic.code));
    report.problems.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(report)
}

impl Surroundings {
    /// Returns `None` if the flags name neither a cluster nor objects, or, after recording a gap,
    /// if the cluster cannot be reached.
    fn open(args: &Args, coverage: &Coverage) -> Result<Option<Self>> {
        let objects = &args.scan.objects;
        let has_cluster = objects.cluster || objects.snapshot.is_some();
        if !has_cluster && args.policies.is_empty() {
            return Err(Error::usage(
                "no policy: name a file or a folder, or give --cluster to check the cluster's",
            ));
        }
        if args.scan.cluster.connection.has_several() {
            return Err(Error::usage("lint reads one cluster: give one --context"));
        }
        if !has_cluster && objects.resource.is_empty() && objects.json.is_empty() {
            return Ok(None);
        }
        let spec = ScanSpec::from_flags(
            &args.policies,
            PolicyFilter::default(),
            &args.scan,
            coverage,
        )?;
        let source = ClusterSource::open(&spec.cluster, coverage)?.pop();
        Ok(source.map(|source| Surroundings { spec, source }))
    }
}

/// Reads the documents of the named files, and reports those that are no valid YAML.
fn read_files(args: &Args, files: &Files, report: &mut Report) -> Vec<PolicyDocument> {
    let arguments = [&args.policies[..], &args.scan.policy.exception].concat();
    let (documents, faults) = files.policy_documents(&arguments);
    report
        .problems
        .extend(faults.into_iter().map(|fault| Problem {
            subject: None,
            location: Some(fault.location),
            diagnostic: Diagnostic::invalid_yaml(&fault.message),
        }));
    documents
}

/// Leaves out the policies that compile, and that `--policy` or `--severity` does not choose.
fn chosen<'d>(
    documents: &'d [PolicyDocument],
    filter: &PolicyFilter,
    compat: Compat,
    coverage: &Coverage,
) -> Vec<&'d PolicyDocument> {
    if filter.is_everything() {
        return documents.iter().collect();
    }
    let mut builder = PolicySetBuilder::with_compat(compat);
    let compiles: Vec<bool> = documents
        .iter()
        .map(|document| matches!(builder.add(document.value()), Ok(Added::Policy)))
        .collect();
    filter.report(&filter.retain(&mut builder), coverage);
    let kept = builder.build();
    let is_kept = |document: &PolicyDocument| {
        kept.rules()
            .iter()
            .any(|rule| rule.policy.document() == document.value())
    };
    let paired = documents.iter().zip(compiles);
    paired
        .filter(|(document, compiles)| !compiles || is_kept(document))
        .map(|(document, _)| document)
        .collect()
}
