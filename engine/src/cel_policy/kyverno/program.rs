//! The steps that every family shares.

use std::sync::Arc;

use super::{Family, Job, switch};
use crate::cel::{Dialect, Env, Error};
use crate::cel_policy::autogen::{self, Template};
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::exception::Exception;
use crate::cel_policy::matching::MatchResources;
use crate::cel_policy::subject::{NamespaceView, Subject};
use crate::cel_policy::{add_needs, ignores_errors, record};
use crate::policy::{Attachment, Compiled, Node, Parsed, Program, Run};
use crate::{Map, Mode, Need, Outcome, PolicyInfo, RuleInfo, Stage, Value, Verdict};

/// A compiled policy of the family `F`, with its exceptions.
struct Policy<F> {
    /// The policy as written, then what autogen derived.
    variants: Vec<Variant<F>>,
    exceptions: Vec<Arc<Exception>>,
    namespaced: bool,
    takes_json: bool,
    ignore_errors: bool,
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
    let switches = "mode admission background mutateExisting generateExisting synchronize orphanDownstreamOnPolicyDelete";
    spec.field("evaluation").expect_fields(switches)?;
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
        let mut compiler = Compiler::new(Dialect::Kyverno, F::GLOBALS);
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
        let takes_json = F::takes_json(spec)?;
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
            None if !takes_json => {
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
        Ok(Policy {
            variants,
            exceptions: Vec::new(),
            namespaced,
            takes_json,
            ignore_errors: ignores_errors(spec)?,
        })
    }

    /// Finds the variant whose constraints match the run's object.
    fn variant_for<'a>(
        &self,
        info: &PolicyInfo,
        run: &Run<'a>,
    ) -> Result<Option<&Variant<F>>, Error<'a>> {
        if run.request.mode == Mode::Json {
            return Ok(self.variants.first().filter(|_| self.takes_json));
        }
        // A namespaced policy whose file names no namespace may be installed in any.
        let at_home = || {
            run.request.resource_type.namespaced
                && (info.namespace.is_empty() || info.namespace == run.namespace)
        };
        if self.namespaced && !at_home() {
            return Ok(None);
        }
        for variant in &self.variants {
            if let Some(constraints) = &variant.constraints
                && constraints.matches(run)?
            {
                return Ok(Some(variant));
            }
        }
        Ok(None)
    }

    /// Matches the object, applies the exceptions and evaluates the policy. `excepted` is the rule
    /// under which an exempt object is reported.
    fn verdict<'a>(
        &'a self,
        rule: &'a RuleInfo,
        excepted: &'a RuleInfo,
        run: &Run<'a>,
    ) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let Some(variant) = self.variant_for(&rule.policy, run)? else {
            return Ok(F::unmatched(rule, run));
        };
        if !variant.family.runs_in(run.request.mode) {
            return Ok(None);
        }
        let confined_to = self.namespaced.then_some(run.namespace);
        let old_object = if F::EMPTY_OLD_OBJECT {
            Value::Map(Map::default())
        } else {
            Value::Null
        };
        let subject = Subject {
            old_object,
            namespace_view: NamespaceView::KnownOrNull,
            confined_to,
            ..Subject::new(run)
        };
        let mut job = Job {
            rule,
            env: &variant.env,
            subject,
            ignore_errors: self.ignore_errors,
        };
        let mut matched = run.arena.vec();
        for exception in &self.exceptions {
            if exception.matches(&subject, self.ignore_errors)? {
                matched.push(exception.as_ref());
            }
        }
        if !matched.is_empty() {
            if !F::PARTIAL_EXCEPTIONS || !matched.iter().any(|exception| exception.is_partial()) {
                return Ok(Some(F::exempt(&job, excepted, &matched)));
            }
            let gather = |list: fn(&Exception) -> &[String]| {
                run.arena.collect(
                    matched
                        .iter()
                        .flat_map(|exception| list(exception))
                        .map(|text| Value::Str(text)),
                )
            };
            job.subject.allowed_images = gather(|exception| &exception.images);
            job.subject.allowed_values = gather(|exception| &exception.allowed_values);
        }
        variant.family.evaluate(&job)
    }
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
                    if F::NAMED_RULE { rule } else { evaluation },
                    Outcome::Error,
                    message,
                )
            }
        };
        record(run, verdict);
    }
}
