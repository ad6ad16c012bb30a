//! One CEL expression by itself, for trying it out.

use super::compiler::Compiler;
use super::subject::Subject;
use crate::cel::{Dialect, Env, Error, Expression, Scope, Val};
use crate::policy::Run;
use crate::{Arena, Compat, Request, Value};

/// A CEL expression that sees what a ValidatingPolicy's would, and may give any value.
///
/// ```
/// use kyverno_engine::{Arena, CelExpression, Compat, Request, ResourceType, Value};
///
/// let arena = Arena::new();
/// let pod = Value::from_json(&arena, r#"{"spec": {"containers": [{"name": "web"}]}}"#)?;
/// let pods = ResourceType::guess("v1", "Pod");
/// let count = CelExpression::compile("size(object.spec.containers)", Compat::default())?;
/// assert_eq!(count.evaluate(&arena, Request::new(pod, &pods))?, Value::Int(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CelExpression {
    env: Env,
    expression: Expression,
}

/// Why a [`CelExpression`] has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CelError {
    /// It does not compile.
    #[error("{message}")]
    Invalid {
        /// What is wrong.
        message: String,
        /// Where, in bytes from the start of the expression.
        offset: usize,
    },
    /// It fails on this object, as it would in Kyverno.
    #[error("{0}")]
    Failed(String),
    /// Its value depends on something that could not be looked up.
    #[error("{0}")]
    Unchecked(String),
}

impl CelExpression {
    /// Compiles `source` as the given release of Kyverno would.
    pub fn compile(source: &str, compat: Compat) -> Result<Self, CelError> {
        let (env, _) = Compiler::new(Dialect::Kyverno, &[], compat).finish();
        let expression = env.compile(source).map_err(|error| CelError::Invalid {
            message: error.message,
            offset: error.offset,
        })?;
        Ok(CelExpression { env, expression })
    }

    /// Evaluates the expression on a CREATE of the request's object. A value that JSON has no type
    /// for, such as a quantity, comes back as its text, and an empty optional as null.
    pub fn evaluate<'a>(
        &'a self,
        arena: &'a Arena,
        request: Request<'a>,
    ) -> Result<Value<'a>, CelError> {
        let run = Run::new(arena, request, &[]);
        let subject = Subject {
            old_object: arena.map(&[]),
            request_has_objects: true,
            ..Subject::new(&run)
        };
        let scope = Scope::new(&self.env, arena, &subject);
        let value = scope
            .evaluate(&self.expression)
            .and_then(|value| match value {
                Val::Optional(None) => Ok(Value::Null),
                Val::Optional(Some(&value)) | value => match value {
                    Val::Quantity(_) | Val::Type(_) | Val::Opaque(_, Value::Str(_)) => {
                        Ok(Value::Str(arena.format(format_args!("{value}"))))
                    }
                    _ => scope.json(value),
                },
            });
        value.map_err(|error| match error {
            Error::Failed(cause) => CelError::Failed(cause.to_owned()),
            Error::Unchecked(cause) => CelError::Unchecked(cause.to_owned()),
        })
    }
}
