//! Says which clause of an expression decided: in a log of reasons, or as violations.

use super::compiler::Code;
use crate::cel::{Cause, Clause, Scope};
use crate::explain::{Entry, Observation, ReasonLog};
use crate::policy::Run;
use crate::select::ElementPath;
use crate::{Value, Violation};

impl Code {
    /// Finds the clauses that gave the expression its value. It is taken apart on the first call.
    fn causes<'a>(&'a self, scope: &Scope<'_, 'a>) -> Vec<Cause<'a>> {
        let clause = self
            .clause
            .get_or_init(|| Clause::new(scope.env(), &self.source).map(Box::new));
        clause.as_ref().map_or_else(Vec::new, |it| scope.causes(it))
    }

    /// Logs that the expression `holds` or not, with the clauses that decided and what they saw.
    #[cold]
    pub(super) fn log<'a>(&'a self, log: &ReasonLog, scope: &Scope<'_, 'a>, holds: Option<bool>) {
        for cause in self.causes(scope) {
            let mut seen = Vec::from_iter(cause.element.map(describe_element));
            let operands = cause.operands.iter();
            seen.extend(operands.map(|(text, value)| Observation::new(*text, *value)));
            log.add(Entry {
                path: self.path.clone(),
                text: Some(cause.text),
                holds,
                seen,
                ..Entry::default()
            });
        }
    }

    /// The violations of a validation that is false: one for each false clause and its element.
    pub(super) fn violations<'a>(
        &'a self,
        run: &Run<'a>,
        scope: &Scope<'_, 'a>,
        message: &'a str,
    ) -> Vec<Violation<'a>> {
        let mut violations = Vec::new();
        // That `false` is false is no news.
        for cause in self.causes(scope).iter().filter(|it| it.text != "false") {
            let location = cause
                .element
                .map(|(_, element)| ElementPath::of(run.object, element));
            let location = location.unwrap_or_default();
            violations.push(Violation {
                path: location.pointer_to(run.arena, ""),
                container: location.container,
                expected: run
                    .arena
                    .format(format_args!("{message} (`{}` is false)", cause.text)),
                ..Violation::default()
            });
        }
        if violations.is_empty() {
            violations.push(Violation {
                expected: message,
                ..Violation::default()
            });
        }
        violations
    }
}

/// Names the element that a loop's `variable` held, by its `name` if it has one.
fn describe_element((variable, element): (&str, Value<'_>)) -> Observation {
    match element.get("name") {
        Some(name @ Value::Str(_)) => Observation::new(format!("{variable}.name"), Some(name)),
        _ => Observation::new(variable, Some(element)),
    }
}
