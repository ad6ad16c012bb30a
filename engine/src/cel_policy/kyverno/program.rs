//! The steps that every family shares.

use std::sync::Arc;

use super::evaluation::{EvaluationMode, switch};
use super::exemption::Exemption;
use super::{Family, Job};
use crate::cel::{Dialect, Env, Error};
use crate::cel_policy::autogen::{self, Template};
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::exception::Exception;
use crate::cel_policy::matching::MatchResources;
use crate::cel_policy::subject::{NamespaceView, Subject};
use crate::cel_policy::{add_needs, ignores_errors, record};
use crate::inputs::Operation;
use crate::policy::{Attachment, Compiled, Node, Parsed, Program, Run};
use crate::{Compat, Map, Mode, Need, Outcome, PolicyInfo, RuleInfo, Stage, Value, Verdict};

/// A compiled policy of the family `F`, with its exceptions.
struct Policy<F> {
    /// The policy as written, then what autogen derived. It is empty if the mode is unsupported.
    variants: Vec<Variant<F>>,
    exceptions: Vec<Arc<Exception>>,
    namespaced: bool,
    mode: EvaluationMode,
    ignore_errors: bool,
    compat: Compat,
}

/// The policy compiled for one shape of object: as it was written, or for one Pod template.
struct Variant<F> {
    /// The objects that it is for. Without constraints it matches no Kubernetes object.
    constraints: Option<MatchResources>,
    env: Env,
    needs: Vec<Need>,
    family: F,
}

/// Compiles a policy of the family `F`. It gets three rules: its own, and `exception` and
/// `evaluation`, which match nothing. Kyverno reports exempt objects and errors under those two
/// names.
pub(in crate::cel_policy) fn compile<F: Family>(document: &Node<'_>) -> Parsed<Compiled> {
    let spec = document.field("spec");
    spec.expect_fields(&format!("matchConstraints variables {}", F::FIELDS))?;
    let namespaced = document.field("kind").str()?.starts_with("Namespaced");
    let info = Arc::new(PolicyInfo {
        // Reports show the namespace even of a cluster-wide policy.
        namespace: document
            .field("metadata")
            .field("namespace")
            .str()?
            .to_owned(),
        background: switch(&spec, "background")?.unwrap_or(true),
        ..PolicyInfo::read(
            document,
            if namespaced { "kyverno" } else { F::SOURCE },
            false,
        )?
    });
    let policy = Policy::<F>::read(&spec, namespaced)?;
    let constraints = || {
        policy
            .variants
            .iter()
            .filter_map(|variant| variant.constraints.as_ref())
    };
    let name = if F::NAMED_RULE {
        info.name.as_str()
    } else {
        ""
    };
    let mut own = RuleInfo::new(
        &info,
        name,
        F::STAGE,
        constraints().flat_map(MatchResources::targets).collect(),
    );
    own.admission_only = constraints().any(MatchResources::is_admission_only);
    for variant in &policy.variants {
        add_needs(&mut own, variant.needs.clone());
    }
    let name_only_rule = |name| RuleInfo::new(&info, name, F::STAGE, Vec::new());
    Ok(Compiled::Policy(
        vec![
            own,
            name_only_rule("exception"),
            name_only_rule("evaluation"),
        ],
        Box::new(policy),
    ))
}

impl<F: Family> Variant<F> {
    fn read(
        spec: &Node<'_>,
        namespaced: bool,
        constraints: Option<MatchResources>,
        template: Option<&'static Template>,
    ) -> Parsed<Self> {
        let mut compiler = Compiler::new(Dialect::Kyverno, F::GLOBALS, spec.compat);
        if namespaced {
            compiler.confine();
        }
        compiler.template = template;
        compiler.need(constraints.as_ref().and_then(MatchResources::needs));
        let family = F::read(spec, &mut compiler)?;
        let (env, needs) = compiler.finish();
        Ok(Variant {
            constraints,
            env,
            needs,
            family,
        })
    }
}

impl<F: Family> Policy<F> {
    fn read(spec: &Node<'_>, namespaced: bool) -> Parsed<Self> {
        let mode = match EvaluationMode::read(spec)? {
            EvaluationMode::Kubernetes if F::ALWAYS_TAKES_JSON => EvaluationMode::Json,
            mode => mode,
        };
        let variants = match mode {
            // The expressions of these modes use libraries that we lack.
            EvaluationMode::Unsupported(_) => {
                let message = "no Kubernetes object or JSON payload can test a policy in this mode";
                spec.field("evaluation").field("mode").warn(message);
                Vec::new()
            }
            _ => Self::read_variants(spec, namespaced, mode)?,
        };
        Ok(Policy {
            variants,
            exceptions: Vec::new(),
            namespaced,
            mode,
            ignore_errors: ignores_errors(spec)?,
            compat: spec.compat,
        })
    }

    /// Compiles the policy as it is written, and again for each Pod template of autogen.
    fn read_variants(
        spec: &Node<'_>,
        namespaced: bool,
        mode: EvaluationMode,
    ) -> Parsed<Vec<Variant<F>>> {
        let constraints = spec
            .optional("matchConstraints")
            .as_ref()
            .map(MatchResources::read)
            .transpose()?
            .map(F::constrain);
        let derived = match &constraints {
            Some(pods) if F::FIELDS.contains("autogen") => {
                autogen::controllers(&spec.field("autogen"), pods)?
            }
            None if mode == EvaluationMode::Kubernetes => {
                spec.field("matchConstraints")
                    .warn("without `matchConstraints` the policy matches nothing");
                Vec::new()
            }
            _ => Vec::new(),
        };
        let mut variants = vec![Variant::read(spec, namespaced, constraints, None)?];
        for (template, controllers) in derived {
            variants.push(Variant::read(
                spec,
                namespaced,
                Some(controllers),
                Some(template),
            )?);
        }
        Ok(variants)
    }

    /// Finds the variant whose constraints match the run's object. A JSON payload needs no match.
    fn variant_for<'a>(
        &self,
        info: &PolicyInfo,
        run: &Run<'a>,
        operation: Operation,
    ) -> Result<Option<&Variant<F>>, Error<'a>> {
        match (self.mode, run.request.mode) {
            (EvaluationMode::Unsupported(cause), _) => return Err(Error::Unchecked(cause)),
            (EvaluationMode::Kubernetes, Mode::Json) => return Ok(None),
            (EvaluationMode::Json, Mode::Json) => return Ok(self.variants.first()),
            (EvaluationMode::Json, Mode::Admission)
                if F::json_mode_judges_manifests(self.compat) =>
            {
                return Ok(self.variants.first());
            }
            _ => {}
        }
        if self.namespaced && !is_in_namespace_of(info, run) {
            return Ok(None);
        }
        for variant in &self.variants {
            if let Some(constraints) = &variant.constraints
                && constraints.matches(run, operation)?
            {
                return Ok(Some(variant));
            }
        }
        Ok(None)
    }

    /// The operation of the request. A policy that takes JSON has no request, and sees a CREATE.
    fn operation(&self, run: &Run<'_>) -> Operation {
        if self.mode == EvaluationMode::Kubernetes && self.compat.cel_policies_see_the_operation() {
            run.request.inputs.global_operation()
        } else {
            Operation::Create
        }
    }

    /// Builds what the expressions see.
    fn subject<'r, 'a>(&self, run: &'r Run<'a>, operation: Operation) -> Subject<'r, 'a> {
        let old_object = if operation.has_old_object() {
            run.object
        } else if F::EMPTY_OLD_OBJECT {
            Value::Map(Map::default())
        } else {
            Value::Null
        };
        Subject {
            operation,
            object: if operation.has_object() {
                run.object
            } else {
                Value::Null
            },
            old_object,
            request_has_objects: true,
            namespace_view: NamespaceView::KnownOrNull,
            confined_to: self.namespaced.then_some(run.namespace),
            ..Subject::new(run)
        }
    }

    /// Matches the object, applies the exceptions and evaluates the policy. `excepted` is the rule
    /// under which an exempt object is reported.
    fn verdict<'a>(
        &'a self,
        rule: &'a RuleInfo,
        excepted: &'a RuleInfo,
        run: &Run<'a>,
    ) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let operation = self.operation(run);
        let Some(variant) = self.variant_for(&rule.policy, run, operation)? else {
            return Ok(F::unmatched(rule, run, self.compat));
        };
        if !variant.family.runs_in(run.request.mode) {
            return Ok(None);
        }
        let mut job = Job {
            rule,
            env: &variant.env,
            subject: self.subject(run, operation),
            ignore_errors: self.ignore_errors,
        };
        let partial = F::partial_exceptions(self.compat);
        match Exemption::of(&job.subject, &self.exceptions, partial, self.ignore_errors)? {
            Exemption::Whole(matched) => Ok(Some(F::exempt(&job, excepted, matched))),
            Exemption::Partial { images, values } => {
                job.subject.allowed_images = images;
                job.subject.allowed_values = values;
                variant.family.evaluate(&job)
            }
        }
    }
}

/// Whether the run's object is in the namespace of a namespaced policy. A policy whose file names
/// no namespace may be installed in any.
fn is_in_namespace_of(policy: &PolicyInfo, run: &Run<'_>) -> bool {
    run.request.resource_type.namespaced
        && (policy.namespace.is_empty() || policy.namespace == run.namespace)
}

impl<F: Family> Program for Policy<F> {
    fn attach(&mut self, attachment: &Attachment, rules: &mut [RuleInfo]) {
        if let (Some(exception), Some(rule)) = (
            attachment.downcast_ref::<Arc<Exception>>(),
            rules.first_mut(),
        ) && exception.is_for(&rule.policy)
        {
            add_needs(rule, exception.needs.clone());
            self.exceptions.push(Arc::clone(exception));
        }
    }

    fn run<'a>(&'a self, _: Stage, rules: &'a [RuleInfo], run: &mut Run<'a>) {
        let [rule, excepted, evaluation] = rules else {
            return;
        };
        let verdict = match self.verdict(rule, excepted, run) {
            Ok(Some(verdict)) => verdict,
            Ok(None) => return,
            Err(Error::Unchecked(cause)) => Verdict::new(rule, Outcome::Unchecked, cause),
            Err(Error::Failed(cause)) => {
                let message = run.arena.format(format_args!("{}{cause}", F::ERROR_PREFIX));
                Verdict::new(
                    if F::NAMED_ERRORS { rule } else { evaluation },
                    Outcome::Error,
                    message,
                )
            }
        };
        record(run, verdict);
    }
}
