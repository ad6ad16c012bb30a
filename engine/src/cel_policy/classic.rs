//! `validate.cel` and `celPreconditions` in a classic rule.

use super::compiler::{Compiler, prefixed};
use super::conditions::Conditions;
use super::params::{ParamKind, ParamRef};
use super::subject::Subject;
use super::validation::Validations;
use crate::cel::{Dialect, Env, Error, Global, Scope};
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run};
use crate::{Need, Outcome, RuleInfo, Value, Verdict};

/// The compiled `validate.cel` and `celPreconditions` of one classic rule.
pub(crate) struct ClassicCel {
    env: Env,
    preconditions: Conditions,
    validations: Validations,
    params: Option<(ParamKind, ParamRef)>,
    needs: Vec<Need>,
}

impl ClassicCel {
    /// Reads a rule that has `validate.cel`.
    pub(crate) fn read(rule: &Node<'_>) -> Parsed<Self> {
        let validate = rule.field("validate");
        let cel = validate.field("cel");
        cel.expect_fields("expressions variables auditAnnotations paramKind paramRef generate")?;
        let params = match (ParamKind::read(&cel)?, ParamRef::read(&cel)?) {
            (Some(_), None) => {
                return Err(cel
                    .field("paramRef")
                    .error("`paramKind` needs a `paramRef`"));
            }
            (kind, reference) => kind.zip(reference),
        };
        let globals: &[_] = if params.is_some() {
            &[Global::Authorizer, Global::Params]
        } else {
            &[Global::Authorizer]
        };
        let mut compiler = Compiler::new(Dialect::Kubernetes, globals, rule.compat);
        compiler.need(params.iter().map(|(kind, reference)| kind.need(reference)));
        compiler.define_variables(&cel.field("variables"))?;
        let preconditions = Conditions::read(
            &rule.field("celPreconditions"),
            &mut compiler,
            Dialect::Kubernetes,
        )?;
        let message = validate.field("message").str()?;
        let validations = Validations::read(
            &cel.field("expressions"),
            &mut compiler,
            Dialect::Kubernetes,
            message,
        )?;
        let (env, needs) = compiler.finish();
        Ok(ClassicCel {
            env,
            preconditions,
            validations,
            params,
            needs,
        })
    }

    pub(crate) fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// Judges the run's object once for each parameter. The first result other than a pass is the
    /// verdict.
    pub(crate) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
        operation: Operation,
    ) -> Verdict<'a> {
        let all_params = match self.params(run) {
            Ok(all_params) => all_params,
            Err(Error::Failed(cause)) => return Verdict::new(rule, Outcome::Error, cause),
            Err(Error::Unchecked(cause)) => return Verdict::new(rule, Outcome::Unchecked, cause),
        };
        let subject = subject(rule, run, operation);
        let objection = all_params.iter().find_map(|&params| {
            match self.first_objection(rule, &Subject { params, ..subject }) {
                Ok(objection) => objection,
                // Kubernetes' validator refuses what it cannot evaluate, and Kyverno reports that
                // as a failure.
                Err(Error::Failed(cause)) => Some(Verdict::new(rule, Outcome::Fail, cause)),
                Err(Error::Unchecked(cause)) => Some(Verdict::new(rule, Outcome::Unchecked, cause)),
            }
        });
        objection.unwrap_or_else(|| {
            Verdict::new(
                rule,
                Outcome::Pass,
                run.arena
                    .format(format_args!("Validation rule '{}' passed.", rule.name)),
            )
        })
    }

    /// Judges the object with one parameter. Returns `None` if it passes.
    fn first_objection<'a>(
        &'a self,
        rule: &'a RuleInfo,
        subject: &Subject<'_, 'a>,
    ) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let run = subject.run;
        if !self.preconditions.hold(
            run.arena,
            &Scope::new(&self.env, run.arena, &subject.for_matching()),
            false,
        )? {
            return Ok(Some(Verdict::new(
                rule,
                Outcome::Skip,
                "cel preconditions not met",
            )));
        }
        Ok(self
            .validations
            .check(run, &Scope::new(&self.env, run.arena, subject))?
            .map(|failure| failure.verdict(rule)))
    }

    /// Fetches the rule's parameters. A rule that takes none is evaluated once, with null.
    fn params<'a>(&self, run: &Run<'a>) -> Result<&'a [Value<'a>], Error<'a>> {
        let Some((kind, reference)) = &self.params else {
            return Ok(&[Value::Null]);
        };
        // Kyverno heeds `parameterNotFoundAction` only for a selector.
        let found = kind.fetch(reference, run).and_then(|found| match found {
            [] if reference.required || reference.is_by_name() => {
                Err(Error::Failed(run.arena.str(&kind.absence(reference))))
            }
            found => Ok(found),
        });
        found.map_err(|error| prefixed(run.arena, "error in parameterized resource", error))
    }
}

/// Builds what the expressions see. Supplied values under `request.object` and `request.oldObject`
/// are laid over the object.
pub(super) fn subject<'r, 'a>(
    rule: &'a RuleInfo,
    run: &'r Run<'a>,
    operation: Operation,
) -> Subject<'r, 'a> {
    let with_supplied_values = |root: &str| {
        let supplied = run.request.inputs.for_resource(&rule.policy.name, run.name);
        supplied.fold(run.object, |object, (name, value)| {
            match name.strip_prefix(root) {
                Some("") => value,
                Some(path) if path.starts_with('.') => {
                    run.arena
                        .with(object, run.arena.collect(path.split('.').skip(1)), value)
                }
                _ => object,
            }
        })
    };
    Subject {
        operation,
        object: if operation.has_object() {
            with_supplied_values("request.object")
        } else {
            Value::Null
        },
        old_object: if operation.has_old_object() {
            with_supplied_values("request.oldObject")
        } else {
            Value::Null
        },
        ..Subject::new(run)
    }
}
