//! `kyverno convert`: converts classic policies to CEL, checks them, and writes those that agree.

mod args;
mod check;
mod folder;
mod paths;
mod sources;
mod suites;

pub use args::Args;

use kyverno_engine::convert::{Conversion, Converter};
use kyverno_engine::{Arena, Compat, Inputs, Lookup, NoLookup, Request, ResourceType, yaml};

use self::args::Target;
use self::check::{Check, Checked, EvenLookup};
use self::folder::Folder;
use self::sources::{Source, Sources};
use self::suites::{Suites, Written};
use super::status::Status;
use crate::base::destination::{Destination, Sink};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::parallel::map_in_parallel;
use crate::load::Files;
use crate::model::coverage::{Coverage, Gap};
use crate::scan::ObjectStream;
use crate::setup::clusters::ClusterSource;
use crate::setup::policy_filter::PolicyFilter;
use crate::setup::scan::{OwnerNeed, PreparedScan};
use crate::setup::spec::ScanSpec;

/// Runs the command. Gaps and notices are printed even if it ends in an error.
pub fn run(args: &Args) -> Result<Status> {
    let coverage = Coverage::default();
    let outcome = convert(args, &coverage);
    coverage.print_new();
    outcome?;
    Ok(Status::of_coverage(&coverage))
}

/// Everything that the flags name.
struct Loaded {
    files: Files,
    sources: Sources,
    compat: Compat,
    /// The types that the cluster serves.
    resource_types: Vec<ResourceType>,
    /// The user's own objects, to check the conversions on.
    streams: Vec<ObjectStream>,
    inputs: Inputs,
}

/// A policy that has a conversion, which has yet to be checked.
struct Candidate<'s> {
    source: &'s Source,
    conversion: Conversion,
    check: Check,
}

fn convert(args: &Args, coverage: &Coverage) -> Result<()> {
    let Loaded {
        files,
        sources,
        compat,
        resource_types,
        streams,
        inputs,
    } = load(args, coverage)?;
    let new_converter = || {
        let mut converter = Converter::new(compat).with_resource_types(resource_types.clone());
        if args.to == Target::Kubernetes {
            converter = converter.for_kubernetes();
        }
        if args.tests.is_empty() {
            converter
        } else {
            converter.keeping_rules_apart()
        }
    };
    let mut candidates = candidates(&sources, new_converter(), compat, coverage);
    let lookup = streams.first().map(|stream| stream.context.lookup.clone());
    for stream in streams {
        judge_objects(stream, &inputs, &mut candidates);
    }
    let lookup = EvenLookup(
        lookup
            .as_deref()
            .map_or(&NoLookup, |lookup| lookup as &dyn Lookup),
    );
    let checked = map_in_parallel(&candidates, |candidate| {
        candidate.check.search(&inputs, &lookup)
    });

    let mut folder = args.output.as_deref().map(Folder::new);
    let mut written = Vec::new();
    let mut agreed = 0;
    for (candidate, checked) in candidates.iter().zip(&checked) {
        if !agrees(candidate.source, checked, coverage) {
            continue;
        }
        agreed += 1;
        written.extend(write(candidate, checked, folder.as_mut(), coverage)?);
    }
    if let Some(folder) = folder.as_mut().filter(|_| !args.tests.is_empty()) {
        Suites {
            files: &files,
            compat,
            written: &written,
            new_converter: &new_converter,
        }
        .convert(&args.tests, folder)?;
    }
    report_unused_exceptions(&sources, coverage);
    coverage.print_new();
    log::notice(&format!(
        "converted {agreed} of {} policies for Kyverno {compat}; agreeing on these objects is a check, not a proof",
        sources.policies.len()
    ));
    Ok(())
}

fn load(args: &Args, coverage: &Coverage) -> Result<Loaded> {
    if args.policies.is_empty() && !args.has_cluster() {
        return Err(Error::usage(
            "no policy: name a file or a folder, or give --cluster to convert the cluster's",
        ));
    }
    let policies = args
        .scan
        .policy
        .sources(&args.policies, PolicyFilter::default(), &[]);
    let mut loaded = Loaded {
        files: policies.files(coverage),
        sources: Sources::default(),
        compat: policies.compat.unwrap_or_default(),
        resource_types: Vec::new(),
        streams: Vec::new(),
        inputs: Inputs::new(),
    };
    if args.has_cluster() || !args.scan.objects.resource.is_empty() {
        load_objects(args, &mut loaded, coverage)?;
    }
    loaded.sources.read(&loaded.files, &policies.named);
    loaded.sources.read(&loaded.files, &policies.exceptions);
    if loaded.sources.policies.is_empty() && coverage.is_complete() {
        coverage.gap(Gap::new(
            "there is no classic policy to convert",
            "name a ClusterPolicy, a Policy or a cleanup policy",
        ));
    }
    Ok(loaded)
}

/// Opens the cluster and the manifests, and takes what the cluster has installed.
fn load_objects(args: &Args, loaded: &mut Loaded, coverage: &Coverage) -> Result<()> {
    if args.policies.iter().any(|policy| policy == "-") {
        return Err(Error::usage(
            "to check on objects, give the policies as files and not on standard input",
        ));
    }
    let spec = ScanSpec::from_flags(
        &args.policies,
        PolicyFilter::default(),
        &args.scan,
        coverage,
    )?;
    let clusters = ClusterSource::open(&spec.cluster, coverage)?;
    let [cluster] = &clusters[..] else {
        return Err(Error::usage("convert reads one cluster at a time"));
    };
    if let Some((installed, _)) = cluster.installed(&spec) {
        loaded.sources.add_installed(&installed.documents, coverage);
    }
    if let Some(catalog) = cluster.catalog() {
        let whole = catalog
            .served
            .iter()
            .filter(|served| served.resource_type.subresource.is_empty());
        loaded.resource_types = whole
            .map(|served| (*served.resource_type).clone())
            .collect();
    }
    if args.policies.is_empty() && loaded.sources.policies.is_empty() {
        return Ok(());
    }
    let scan = PreparedScan::new(&spec, OwnerNeed::Helpful, coverage)?;
    if let Some(stream) = scan.streams.first() {
        loaded.compat = stream.context.policies.compat();
    }
    loaded.streams = scan.streams;
    loaded.inputs = scan.inputs;
    Ok(())
}

/// Converts each policy. One that is refused is a gap.
fn candidates<'s>(
    sources: &'s Sources,
    mut converter: Converter,
    compat: Compat,
    coverage: &Coverage,
) -> Vec<Candidate<'s>> {
    for exception in &sources.exceptions {
        converter.add_exception(exception.value());
    }
    let mut candidates = Vec::new();
    for source in &sources.policies {
        let refused = format!("{} is not converted", source.title());
        match converter.convert(source.value()) {
            Err(error) => coverage.fault(source.fault(Some(&error), format!("{refused}: {error}"))),
            Ok(conversion) => match Check::new(source, &sources.exceptions, &conversion, compat) {
                Ok(check) => candidates.push(Candidate {
                    source,
                    conversion,
                    check,
                }),
                Err(cause) => coverage.fault(source.fault(None, format!("{refused}: {cause}"))),
            },
        }
    }
    candidates
}

/// Compares each policy with its conversion on every object of `stream`.
fn judge_objects(stream: ObjectStream, inputs: &Inputs, candidates: &mut [Candidate<'_>]) {
    let lookup = EvenLookup(&*stream.context.lookup);
    let mut arena = Arena::new();
    for batch in stream.batches {
        batch.for_each(&mut arena, &mut |arena, object, resource_type, _| {
            let mut request = Request::new(object, resource_type);
            request.inputs = inputs;
            request.lookup = &lookup;
            for candidate in candidates.iter_mut() {
                candidate.check.judge(arena, request);
            }
        });
    }
}

/// Whether the check found no difference. One that it found is a gap, with the object that shows it.
fn agrees(source: &Source, checked: &Checked, coverage: &Coverage) -> bool {
    let Some(witness) = checked.outcome.witnesses.first() else {
        // The search leaves out some types if there are very many.
        if let Some(object) = &checked.given_differing {
            let message = format!(
                "{} is not converted: its conversion treats {object} differently; convert it by hand",
                source.title()
            );
            coverage.fault(source.fault(None, message));
        }
        return checked.given_differing.is_none();
    };
    let difference = &witness.difference;
    let message = format!(
        "{} is not converted: on this object it gives {}, and its conversion {}; convert it by hand",
        source.title(),
        difference.old,
        difference.new
    );
    let mut fault = source.fault(None, message);
    fault.excerpt = yaml::to_string(witness.object.value())
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    coverage.fault(fault);
    false
}

/// Writes a conversion to `folder`, or else to standard output, and says how it was checked.
fn write(
    candidate: &Candidate<'_>,
    checked: &Checked,
    folder: Option<&mut Folder>,
    coverage: &Coverage,
) -> Result<Option<Written>> {
    let Candidate {
        source, conversion, ..
    } = candidate;
    let title = source.title();
    let file = if let Some(folder) = folder {
        let name = folder.unused_name("", &source.key());
        if !conversion.exceptions.is_empty() {
            folder.write(&format!("exceptions/{name}.yaml"), &conversion.exceptions)?;
        }
        Some(folder.write(&format!("{name}.yaml"), &conversion.manifests)?)
    } else {
        let mut sink = Sink::open(Destination::Stdout)?;
        for stream in [&conversion.manifests, &conversion.exceptions]
            .into_iter()
            .filter(|stream| !stream.is_empty())
        {
            sink.write(|out| write!(out, "---\n{stream}"))?;
        }
        sink.close()?;
        None
    };
    let destination = file
        .as_ref()
        .map(|file| format!(" -> {}", file.display()))
        .unwrap_or_default();
    log::notice(&format!("{title}{destination}: {checked}"));
    for notice in &conversion.notices {
        coverage.notice(
            source
                .fault(Some(notice), format!("{title}: {}", notice.message))
                .message,
        );
    }
    coverage.print_notices();
    Ok(file.map(|file| Written {
        key: source.key(),
        file,
    }))
}

/// Says which exceptions name a policy that was not given, and so were not converted for it.
fn report_unused_exceptions(sources: &Sources, coverage: &Coverage) {
    for exception in &sources.exceptions {
        for entry in exception.value().at(&["spec", "exceptions"]).items() {
            let policy = entry.str_at(&["policyName"]);
            if !sources.policies.iter().any(|source| source.key() == policy) {
                coverage.notice(format!(
                    "{} is not converted for {policy}, which is not among the policies",
                    exception.title()
                ));
            }
        }
    }
}
