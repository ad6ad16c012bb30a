//! The second names of functions, and the names to suggest in place of an unknown one.

use std::collections::BTreeSet;

use super::functions;
use crate::cel::Env;

/// The names that Kyverno prefers, each with the older name under which its table declares it.
/// Both always work.
const NEWER_NAMES: [(&str, &str); 19] = [
    ("parseImageReference", "image"),
    ("resource.get", "resource.Get"),
    ("resource.list", "resource.List"),
    ("resource.post", "resource.Post"),
    ("resource.toGVR", "resource.ToGVR"),
    ("generator.apply", "generator.Apply"),
    ("globalContext.get", "globalContext.Get"),
    ("image.getMetadata", "image.GetMetadata"),
    ("http.get", "http.Get"),
    ("http.post", "http.Post"),
    ("http.client", "http.Client"),
    // The methods of the client that `http.client` makes.
    ("get", "Get"),
    ("post", "Post"),
    ("hash.md5", "md5"),
    ("hash.sha1", "sha1"),
    ("hash.sha256", "sha256"),
    ("random.random", "random"),
    ("user.parseServiceAccount", "parseServiceAccount"),
    ("transform.listObjToMap", "listObjToMap"),
];

/// Returns the name under which a function is declared, which for most is `name` itself.
pub(in crate::cel) fn declared_name(name: &str) -> &str {
    NEWER_NAMES
        .iter()
        .find(|(newer, _)| *newer == name)
        .map_or(name, |(_, declared)| declared)
}

/// Lists the methods, or else the functions, that `env` allows, each by its preferred name.
pub(in crate::cel) fn preferred_names(env: &Env, methods: bool) -> BTreeSet<&'static str> {
    functions(env)
        // A name with `@` is for the compiler's own use.
        .filter(|function| function.method == methods && !function.name.starts_with('@'))
        .map(|function| preferred_name(function.name))
        .collect()
}

fn preferred_name(name: &'static str) -> &'static str {
    NEWER_NAMES
        .iter()
        .find(|(_, declared)| *declared == name)
        .map_or(name, |(newer, _)| newer)
}
