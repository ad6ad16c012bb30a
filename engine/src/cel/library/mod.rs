//! The functions, a family a file. Each file has a table of its overloads. A function that has
//! two names is declared under the older one: see [`names`].

mod authorizer;
mod call;
mod conversions;
mod encodings;
mod format;
mod gzip;
mod image;
mod lists;
mod lookups;
mod math;
mod named_formats;
mod names;
mod network;
mod optionals;
mod quantity;
mod regex;
mod semver;
mod signatures;
mod strings;
mod time;
mod url;

use call::Call;
pub(super) use lookups::need;
pub(super) use names::{declared_name, preferred_names};
pub(crate) use signatures::ImageFunctions;

use super::error::{Evaluated, NO_OVERLOAD};
use super::node::Invocation;
use super::{Dialect, Env, Global, Scope, Type, Val, types};

/// The most parameters of any function, a method's receiver included.
pub(super) const MAX_ARITY: usize = 4;

/// A group of overloads.
type Table = &'static [Function];
/// The Rust code of an overload.
type Native = for<'c, 'a> fn(&Call<'c, 'a>) -> Evaluated<'a>;

const KUBERNETES: &[Table] = &[
    authorizer::FUNCTIONS,
    conversions::FUNCTIONS,
    format::FUNCTIONS,
    lists::FUNCTIONS,
    named_formats::FUNCTIONS,
    network::FUNCTIONS,
    optionals::FUNCTIONS,
    quantity::FUNCTIONS,
    regex::FUNCTIONS,
    semver::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    url::FUNCTIONS,
];

const KYVERNO: &[Table] = &[
    encodings::FUNCTIONS,
    gzip::FUNCTIONS,
    image::FUNCTIONS,
    lookups::FUNCTIONS,
    math::FUNCTIONS,
    regex::EXTENSION,
    strings::KYVERNO_FUNCTIONS,
    time::KYVERNO_FUNCTIONS,
];

/// One overload of a function or method.
#[derive(Debug)]
pub(super) struct Function {
    pub(super) name: &'static str,
    /// Whether the first argument is written before the name, as in `text.size()`.
    pub(super) method: bool,
    pub(super) parameters: &'static [Type],
    pub(super) result: Type,
    /// The index of the parameter that is a regular expression, if one is.
    pub(super) pattern: Option<usize>,
    run: Native,
}

/// Declares an overload that is called as `name(a, b)`.
const fn function(
    name: &'static str,
    parameters: &'static [Type],
    result: Type,
    run: Native,
) -> Function {
    assert!(parameters.len() <= MAX_ARITY);
    Function {
        name,
        method: false,
        parameters,
        result,
        pattern: None,
        run,
    }
}

/// Declares an overload that is called as `a.name(b)`.
const fn method(
    name: &'static str,
    parameters: &'static [Type],
    result: Type,
    run: Native,
) -> Function {
    Function {
        method: true,
        ..function(name, parameters, result, run)
    }
}

impl Function {
    /// Whether arguments of these types could fit the parameters.
    #[inline]
    pub(super) fn accepts(&self, types: impl ExactSizeIterator<Item = Type>) -> bool {
        types.len() == self.parameters.len()
            && types
                .zip(self.parameters)
                .all(|(given, wanted)| given.overlaps(*wanted))
    }
}

/// The overloads of one name that `env` allows.
pub(super) fn overloads(env: &Env, name: &str) -> impl Iterator<Item = &'static Function> {
    let declared = declared_name(name);
    functions(env).filter(move |function| function.name == declared)
}

/// The functions that `env` allows.
pub(super) fn functions(env: &Env) -> impl Iterator<Item = &'static Function> {
    let resource = if env.namespaced {
        lookups::NAMESPACED_RESOURCE
    } else {
        lookups::RESOURCE
    };
    let generator = if env.namespaced {
        lookups::NAMESPACED_GENERATOR
    } else {
        lookups::GENERATOR
    };
    let kyverno = KYVERNO
        .iter()
        .copied()
        .chain([resource])
        .filter(|_| env.dialect == Dialect::Kyverno);
    let generator = env
        .globals
        .contains(&Global::Generator)
        .then_some(generator);
    let signatures = env
        .globals
        .contains(&Global::Images)
        .then_some(signatures::FUNCTIONS);
    KUBERNETES
        .iter()
        .copied()
        .chain(kyverno)
        .chain(generator)
        .chain(signatures)
        .flatten()
}

/// Runs the first overload that the arguments fit.
pub(super) fn dispatch<'a>(
    scope: &Scope<'_, 'a>,
    invocation: &'a Invocation,
    arguments: &[Val<'a>],
) -> Evaluated<'a> {
    let types = || arguments.iter().map(|argument| argument.type_of());
    if let Some(function) = invocation
        .candidates
        .iter()
        .find(|function| function.accepts(types()))
    {
        scope.charge_bytes(arguments.iter().map(|argument| argument.byte_len()).sum())?;
        return (function.run)(&Call {
            scope,
            arguments,
            regex: invocation.regex.as_ref(),
        });
    }
    // cel-go words this in three ways, by how the function is bound.
    let name = invocation
        .candidates
        .first()
        .map_or("", |function| function.name);
    Err(match name {
        "contains" | "startsWith" | "endsWith" | "matches" => NO_OVERLOAD,
        "size" => scope.fail(format_args!("no such overload: size")),
        name => scope.fail(format_args!(
            "no such overload: {name}({})",
            types::signature(types())
        )),
    })
}
