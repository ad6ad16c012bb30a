//! `kyverno explain`: says what each rule makes of an object, and which check decided.

mod args;
mod explainer;
mod locator;
mod report;
mod text;

use std::io::{self, Write};

use serde_json::json;

pub use self::args::Args;
use self::args::Format;
use self::explainer::Explainer;
use self::locator::Locator;
use self::report::ObjectReport;
use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::printable;
use crate::model::coverage::{Coverage, Gap};
use crate::output::style::Paint;
use crate::scan::serial::for_each_request;
use crate::setup::scan::{OwnerNeed, PreparedScan};
use crate::setup::spec::ScanSpec;

pub fn run(args: &Args) -> Result<Status> {
    let coverage = Coverage::default();
    let outcome = explain(args, &coverage);
    coverage.print_new();
    outcome?;
    Ok(Status::of_coverage(&coverage))
}

fn explain(args: &Args, coverage: &Coverage) -> Result<()> {
    let spec = ScanSpec::from_flags(
        &args.policies,
        args.policy_filter.clone(),
        &args.scan,
        coverage,
    )?;
    let files = spec.policies.files(coverage);
    let scan = PreparedScan::with_files(&spec, OwnerNeed::Unneeded, &files, coverage)?;
    coverage.print_notices();
    let mut explainer = Explainer::new(Locator::new(&files, &spec.policies), coverage);
    let paint = Paint::for_stdout(args.remove_color);
    let mut count = 0;
    let mut kept = Vec::new();
    let mut written = Ok(());
    for_each_request(
        scan.streams,
        &scan.inputs,
        &mut |context, arena, request, _| {
            if written.is_err() {
                return;
            }
            count += 1;
            let report = explainer.explain(context, arena, request);
            match args.output_format {
                Format::Text => written = text::write(&report, paint, &mut io::stdout().lock()),
                Format::Json => kept.push(report),
            }
        },
    )?;
    written.map_err(Error::stdout)?;
    if count == 0 && coverage.is_complete() {
        coverage.gap(Gap::new(
            "there is no object to explain",
            "check the names and filters; in a cluster, only the kinds that a rule matches are read",
        ));
    }
    if args.output_format == Format::Json {
        write_json(&kept, coverage).map_err(Error::stdout)?;
    }
    Ok(())
}

fn write_json(objects: &[ObjectReport], coverage: &Coverage) -> io::Result<()> {
    let gaps: Vec<_> = coverage.gaps().iter().map(ToString::to_string).collect();
    let report = json!({"complete": coverage.is_complete(), "objects": objects, "gaps": gaps});
    writeln!(io::stdout(), "{}", printable::json(&format!("{report:#}")))
}
