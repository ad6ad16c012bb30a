//! ClusterPolicy and Policy.

use std::sync::Arc;

use super::autogen;
use super::confinement::Confinement;
use super::error::{Attempt, RuleError};
use super::exception::Exception;
use super::mutate::MutationExtras;
use super::rule::Rule;
use super::template::Scope;
use crate::cel_policy::WebhookConditions;
use crate::policy::{Attachment, Compiled, Node, Parsed, Program, Run, Work};
use crate::select::Candidate;
use crate::{Arena, Effect, Mode, Need, Outcome, PolicyInfo, RuleInfo, Stage, Verdict, cel};

const SPEC_FIELDS: &str = "rules applyRules admission background emitWarning failurePolicy generateExisting
    generateExistingOnPolicyUpdate mutateExistingOnPolicyUpdate schemaValidation useServerSideApply
    validationFailureAction validationFailureActionOverrides webhookConfiguration webhookTimeoutSeconds";

/// A compiled ClusterPolicy or Policy.
struct Policy {
    info: Arc<PolicyInfo>,
    /// The one namespace that a `Policy` applies in.
    home: Option<String>,
    /// What keeps the context entries of a `Policy` in that namespace.
    confinement: Option<Confinement>,
    webhook_conditions: Option<WebhookConditions>,
    rules: Vec<Rule>,
    /// Whether the first rule that passes or fails is the last to run (`applyRules: One`).
    stops_at_first: bool,
}

pub(super) fn compile(document: &Node<'_>, namespaced: bool) -> Parsed<Compiled> {
    document.expect_fields("apiVersion kind metadata spec status")?;
    let spec = document.field("spec");
    spec.expect_fields(SPEC_FIELDS)?;
    let background = spec.field("background").bool()?.unwrap_or(true);
    let info = Arc::new(PolicyInfo {
        background,
        ..PolicyInfo::read(document, "kyverno", namespaced)?
    });
    let (mut infos, rules): (Vec<_>, _) = read_rules(document, &info)?.into_iter().unzip();
    let stops_at_first = spec
        .field("applyRules")
        .one_of(&[("All", false), ("One", true)])?
        .unwrap_or_default();
    let home = namespaced.then(|| home_namespace(document, &info));
    let confinement = home
        .as_deref()
        .map(|home| Confinement::new(home, spec.compat));
    let webhook_conditions = WebhookConditions::read(&spec)?;
    for rule in &mut infos {
        if let Some(confinement) = &confinement {
            confinement.confine(&mut rule.needs);
        }
        if let Some(conditions) = &webhook_conditions {
            rule.needs.extend_from_slice(conditions.needs());
        }
    }
    Ok(Compiled::Policy(
        infos,
        Box::new(Policy {
            info,
            home,
            confinement,
            webhook_conditions,
            rules,
            stops_at_first,
        }),
    ))
}

/// The namespace that a `Policy` applies in, which is `default` if it names none.
fn home_namespace(document: &Node<'_>, info: &PolicyInfo) -> String {
    if !info.namespace.is_empty() {
        return info.namespace.clone();
    }
    document
        .field("metadata")
        .warn("a Policy without a namespace applies only in `default`");
    "default".into()
}

/// The rules as written, then those that autogen derives from them.
fn read_rules(document: &Node<'_>, info: &Arc<PolicyInfo>) -> Parsed<Vec<(RuleInfo, Rule)>> {
    let arena = Arena::new();
    let spec = document.field("spec");
    let written = spec.field("rules").items()?;
    if written.is_empty() {
        return Err(spec
            .field("rules")
            .error("a policy needs at least one rule"));
    }
    let mut rules = Vec::<(RuleInfo, Rule)>::new();
    let mut derived = Vec::new();
    let families: Vec<_> = autogen::families(document.value())
        .into_iter()
        .map(|family| family.with_compat(document.compat))
        .collect();
    for node in &written {
        let rule = Rule::read(node, &spec, info)?;
        if rules.iter().any(|(known, _)| known.name == rule.0.name) {
            return Err(node
                .field("name")
                .error("another rule of this policy has the same name"));
        }
        rules.push(rule);
        for source in families
            .iter()
            .filter_map(|family| family.derive(&arena, node.value()))
        {
            let (rule_info, rule) = Rule::read(&node.with_value(source), &spec, info)?;
            derived.push((
                RuleInfo {
                    autogen: true,
                    derived_from: Some(node.value().str_at(&["name"]).to_owned()),
                    ..rule_info
                },
                rule,
            ));
        }
    }
    if !derived.is_empty() {
        rules.retain(|(rule, _)| !autogen::is_derived(&rule.name));
    }
    rules.extend(derived);
    Ok(rules)
}

impl Policy {
    /// Whether a rule applies to an object, and the policy's webhook conditions let it through.
    fn applies<'a>(
        &'a self,
        rule: &Rule,
        info: &'a RuleInfo,
        candidate: Candidate<'_, 'a>,
    ) -> Attempt<'a, bool> {
        if !rule.applies(candidate).map_err(RuleError::Unchecked)? {
            return Ok(false);
        }
        let Some(conditions) = &self.webhook_conditions else {
            return Ok(true);
        };
        conditions
            .hold(info, candidate.run, candidate.operation)
            .map_err(|error| match error {
                cel::Error::Failed(cause) => RuleError::Error(cause),
                cel::Error::Unchecked(cause) => RuleError::Unchecked(cause),
            })
    }
}

impl Program for Policy {
    fn attach(&mut self, attachment: &Attachment, infos: &mut [RuleInfo]) {
        let Some(exception) = attachment.downcast_ref::<Arc<Exception>>() else {
            return;
        };
        for (rule, info) in self
            .rules
            .iter_mut()
            .zip(infos)
            .filter(|(_, info)| exception.names(info))
        {
            rule.exceptions.add(exception);
            info.needs
                .extend(exception.reads_namespace().then(Need::own_namespace));
        }
    }

    fn run<'a>(&'a self, stage: Stage, infos: &'a [RuleInfo], run: &mut Run<'a>) {
        self.run_rules(stage, Work::Rules, infos, run);
    }

    fn verify_images<'a>(&'a self, infos: &'a [RuleInfo], run: &mut Run<'a>) {
        self.run_rules(Stage::Validate, Work::VerifyImages, infos, run);
    }
}

impl Policy {
    /// Runs the rules that belong to one part of a stage.
    fn run_rules<'a>(&'a self, stage: Stage, work: Work, infos: &'a [RuleInfo], run: &mut Run<'a>) {
        let name = &self.info.name;
        if run.request.mode == Mode::Json
            || self.home.as_ref().is_some_and(|home| home != run.namespace)
        {
            return;
        }
        let inputs = run.request.inputs;
        let operation = inputs.operation(name, run.name);
        let new_scope = |run: &Run<'a>| {
            Scope::new(run, operation)
                .confined_by(self.confinement.as_ref())
                .supply(inputs.for_resource(name, run.name))
        };
        let mut shared_scope = None;
        let mut extras = MutationExtras::default();
        for (rule, info) in self.rules.iter().zip(infos) {
            if !run.may_match(info) || info.stage != stage || info.work != work {
                continue;
            }
            run.start_rule(info);
            // Supplied values can replace fields of the object, and so decide the match.
            let object = if inputs.has_variables() {
                shared_scope.get_or_insert_with(|| new_scope(run)).object()
            } else {
                run.object
            };
            let first = run.verdicts.len();
            let verdict = match self.applies(
                rule,
                info,
                Candidate {
                    run,
                    object,
                    operation,
                },
            ) {
                Ok(true) => {
                    let scope = *shared_scope.get_or_insert_with(|| new_scope(run));
                    rule.evaluate(info, run, scope, &mut extras)
                }
                Ok(false) => continue,
                Err(error) => Some(error.verdict(info)),
            };
            run.verdicts
                .extend(extras.per_target.drain(..).chain(verdict));
            // `images` goes on describing the object as the policy found it.
            if let Some(&[Effect::Patch { after, .. }]) = verdict.map(|verdict| verdict.effects) {
                run.object = after;
                shared_scope = shared_scope.map(|scope| scope.bind("request.object", after));
            }
            let has_applied =
                |verdict: &Verdict<'_>| matches!(verdict.outcome, Outcome::Pass | Outcome::Fail);
            if extras.ends_policy
                || (self.stops_at_first && run.verdicts[first..].iter().any(has_applied))
            {
                break;
            }
        }
    }
}
