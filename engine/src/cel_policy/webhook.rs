//! `webhookConfiguration.matchConditions` in a classic policy.

use super::classic::subject;
use super::compiler::{Compiler, prefixed};
use super::conditions::Conditions;
use super::ignores_errors;
use super::subject::Subject;
use crate::cel::{Dialect, Env, Error, Global, Scope};
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run};
use crate::{Need, RuleInfo};

/// The CEL conditions that an object must meet for any rule of a classic policy to see it.
pub(crate) struct WebhookConditions {
    env: Env,
    conditions: Conditions,
    needs: Vec<Need>,
    /// Whether the failure policy is `Ignore`.
    ignore_errors: bool,
}

impl WebhookConditions {
    /// Compiles the conditions of a policy's `spec`. Returns `None` if it has none.
    pub(crate) fn read(spec: &Node<'_>) -> Parsed<Option<Self>> {
        let webhook = spec.field("webhookConfiguration");
        webhook.expect_fields("matchConditions failurePolicy timeoutSeconds")?;
        let list = webhook.field("matchConditions");
        if list.items()?.is_empty() {
            return Ok(None);
        }
        let mut compiler = Compiler::new(Dialect::Kubernetes, &[Global::Authorizer], spec.compat);
        let conditions = Conditions::read(&list, &mut compiler, Dialect::Kubernetes)?;
        let (env, needs) = compiler.finish();
        let has_own_failure_policy = webhook.optional("failurePolicy").is_some();
        Ok(Some(WebhookConditions {
            env,
            conditions,
            needs,
            ignore_errors: ignores_errors(if has_own_failure_policy {
                &webhook
            } else {
                spec
            })?,
        }))
    }

    /// The lookups that the conditions may make.
    pub(crate) fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// Whether the conditions hold for the run's object. `rule` is any rule of the policy.
    pub(crate) fn hold<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
        operation: Operation,
    ) -> Result<bool, Error<'a>> {
        let subject = Subject {
            // These conditions usually exempt certain users, and a scan is none of them.
            has_stand_in_user: true,
            ..subject(rule, run, operation).for_matching()
        };
        let scope = Scope::new(&self.env, run.arena, &subject);
        self.conditions
            .hold(run.arena, &scope, self.ignore_errors)
            .map_err(|error| prefixed(run.arena, "failed to evaluate matchConditions", error))
    }
}
