//! Judges the objects, to count the failures that each exception excuses.

use kyverno_engine::lint::{Diagnostic, ExceptionCounter};
use kyverno_engine::{Compat, Value};

use super::Surroundings;
use super::report::{ExceptionUse, Report, Subject};
use crate::base::error::Result;
use crate::load::{Files, PolicyDocument};
use crate::model::coverage::Gap;
use crate::model::finding::rule_name;
use crate::scan::serial::for_each_request;
use crate::setup::scan::open_streams;

/// Adds to `report` what each exception among `documents` excuses. `peers` are further policies.
pub fn count(
    documents: &[PolicyDocument],
    peers: &[PolicyDocument],
    surroundings: &Surroundings,
    files: &Files,
    compat: Compat,
    report: &mut Report,
) -> Result<()> {
    let all = documents.iter().chain(peers);
    let (exceptions, policies): (Vec<_>, Vec<_>) = all.partition(|it| it.is_exception());
    if exceptions.is_empty() {
        return Ok(());
    }
    let counter = ExceptionCounter::new(&values(&policies), &values(&exceptions), compat);
    let Surroundings { spec, source } = surroundings;
    let coverage = &source.coverage;
    let (inputs, streams) = open_streams(spec, source, counter.policies(), files);
    let mut excused = vec![0; exceptions.len()];
    for_each_request(streams, &inputs, &mut |context, arena, request, _| {
        let lacking = context.withheld.iter().flat_map(|withheld| {
            let verdicts = context.policies.evaluate(arena, request).verdicts;
            withheld.rules_needing_data(request.object, request.resource_type, verdicts)
        });
        let mut unchecked: Vec<String> = lacking.map(rule_name).collect();
        match counter.count(arena, request) {
            Ok(excusing) => {
                for index in excusing {
                    excused[index] += 1;
                }
            }
            Err(rule) => unchecked.push(rule_name(rule)),
        }
        for rule in unchecked {
            let cause =
                format!("the exceptions to {rule} were not counted, since it could not be checked");
            coverage.gap(Gap::new(cause, "`kyverno apply` says why"));
        }
    })?;
    for (index, exception) in exceptions.into_iter().enumerate() {
        // What does not compile has been reported, and has no count.
        if !counter.is_counted(index) {
            continue;
        }
        // After a gap, the objects that it excuses may be among those that were not judged.
        if excused[index] == 0 && coverage.is_complete() {
            report.add_problems(exception, Diagnostic::unused_exception(exception.value()));
        }
        report.exceptions.push(ExceptionUse {
            exception: Subject::of(exception),
            excused: excused[index],
        });
    }
    Ok(())
}

fn values<'d>(documents: &[&'d PolicyDocument]) -> Vec<Value<'d>> {
    documents.iter().map(|document| document.value()).collect()
}
