//! The variables that Kyverno gives every rule, such as `request` and `images`.

use super::Unsupported;
use super::expr::{Expr, choose, equal, name, not, text};
use super::scope::{Role, Scope, groups, optional_text, request_operation, username};
use super::term::{Case, Term};
use super::types::{Class, Type};

/// The fields of `request` that stand for the Pod template of `object` and of `oldObject`.
const POD: &str = "zzPod";
const OLD_POD: &str = "zzOldPod";

impl Scope<'_> {
    /// The value of a top-level variable.
    pub(super) fn variable(&self, variable: &str) -> Result<Term, Unsupported> {
        if let Some(term) = self.bound(variable) {
            return Ok(term.clone());
        }
        let account = |part: i64| {
            let user = username().or_else(text(""));
            let is_account = user
                .clone()
                .method("startsWith", [text("system:serviceaccount:")]);
            Term::new(
                choose(
                    is_account,
                    user.method("split", [text(":")]).at(Expr::Int(part)),
                    text(""),
                ),
                Type::name(),
            )
        };
        Ok(match variable {
            "request" => Term::new(name("request"), Class::Map),
            "target" if self.subject().role != Role::Admitted => self.object().into(),
            "images" if self.has_pods() && self.subject().role == Role::Admitted => {
                Term::new(self.pod().field("spec").value, Class::Images)
            }
            "serviceAccountNamespace" => account(2),
            "serviceAccountName" => account(3),
            _ => {
                return Err(Unsupported::new(
                    format!("the variable `{variable}` has no counterpart here"),
                    "define it in the rule's `context`",
                ));
            }
        })
    }

    /// A JMESPath expression, pointed at the Pod template where autogen points it there. Autogen
    /// replaces text, so it leaves another spelling such as `request."object".spec` alone.
    pub(super) fn as_autogen_reads(&self, source: &str) -> String {
        let mut source = source.to_owned();
        if !self.subject().has_autogen {
            return source;
        }
        for (root, pod) in [("object", POD), ("oldObject", OLD_POD)] {
            for part in ["spec", "metadata"] {
                source = source.replace(
                    &format!("request.{root}.{part}"),
                    &format!("request.{pod}.{part}"),
                );
            }
        }
        source
    }

    /// A field of `parent`, where `request` differs from a plain map.
    pub(super) fn field(&self, parent: &Case, key: &str) -> Result<Term, Unsupported> {
        if parent.value == name("request") {
            return self.request_field(key);
        }
        if parent.value == name("request").field("userInfo") {
            return Ok(match key {
                "username" => username(),
                "groups" => groups(),
                _ => parent.field(key),
            }
            .into());
        }
        if parent.of.is_image_data && key == "configData" {
            return Ok(parent.field("config").into());
        }

        Ok(parent.field(key).into())
    }

    fn request_field(&self, key: &str) -> Result<Term, Unsupported> {
        let request = name("request");
        Ok(match (key, self.subject().role) {
            (_, Role::Stored) => {
                return Err(Unsupported::new(
                    "a DeletingPolicy has no `request`",
                    "read `target`",
                ));
            }
            (_, Role::Target) => {
                return Err(Unsupported::new(
                    "a MutatingPolicy cannot read the trigger while it patches a target",
                    "fetch the trigger with `resource.Get`",
                ));
            }
            ("object", _) => self.object().into(),
            (POD, _) => self.pod().into(),
            ("oldObject" | OLD_POD, _) => {
                let old = match key {
                    OLD_POD => self.pod_of(name("oldObject"), "oldPod"),
                    _ => Case::new(name("oldObject"), self.object_type()),
                };
                let when = not(equal(request_operation(), text("CREATE")));
                Case { when, ..old }.into()
            }
            ("operation", _) => Term::new(request_operation(), Type::name()),
            ("namespace", _) => Term::new(self.subject().namespace(), Type::name()),
            ("name" | "subResource", _) => {
                Term::new(optional_text(request, key).or_else(text("")), Type::name())
            }
            ("userInfo" | "kind" | "resource", _) => Term::new(request.field(key), Class::Map),
            ("dryRun", _) => Term::new(request.field(key), Class::Bool),
            _ => {
                return Err(Unsupported::new(
                    format!("`request.{key}` has no counterpart in CEL"),
                    "use `request.userInfo` or the `authorizer` library",
                ));
            }
        })
    }
}
