//! Strings that name something: images, URLs and paths.

use std::net::IpAddr;

use super::{Call, Function, TEXT, Type};
use crate::Value;
use crate::image::Image;
use crate::jmespath::Error;
use crate::jmespath::evaluate::{Evaluated, EvaluationError};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("image_normalize", &[TEXT], image_normalize).gives(
        Type::Text,
        "An image reference in full, with its registry and its tag or digest.",
    ),
    Function::new("is_external_url", &[TEXT], is_external_url).gives(
        Type::Bool,
        "Whether a URL's host is neither loopback nor private. Takes addresses and localhost only.",
    ),
    Function::new("path_canonicalize", &[TEXT], path_canonicalize).gives(
        Type::Text,
        "The shortest form of a path, without repeated slashes or needless . and .. steps.",
    ),
];

fn image_normalize<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0);
    let image = Image::parse(text).ok_or_else(|| {
        let has_registry = text
            .split_once('/')
            .is_some_and(|(first, _)| first.contains(['.', ':']));
        let registry = if has_registry { "" } else { "docker.io/" };
        let settings = "defaultRegistry: docker.io, enableDefaultRegistryMutation: true";
        call.error(format!(
            "bad image: {registry}{text}, {settings}: invalid reference format"
        ))
    })?;
    let version = if image.digest.is_empty() {
        [":", image.tag]
    } else {
        ["@", image.digest]
    };
    call.concatenate([image.registry, "/", image.path].into_iter().chain(version))
}

fn is_external_url<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let host = host(call.text(0));
    let is_internal = match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) if host.eq_ignore_ascii_case("localhost") => true,
        Err(_) if host.is_empty() => return Err(EvaluationError::invalid("lookup : no such host")),
        Err(_) => {
            return Err(Error::Unsupported(
                "is_external_url does not resolve host names".to_owned(),
            )
            .into());
        }
    };
    Ok(Value::Bool(!is_internal))
}

/// The host as written. The `url` crate would also read `0x7f.1` as an address, which Go does not.
fn host(url: &str) -> &str {
    let rest = url.split_once("//").map_or("", |(_, rest)| rest);
    let authority = rest
        .split(['/', '?', '#'])
        .next()
        .and_then(|all| all.rsplit('@').next())
        .unwrap_or_default();
    let (host, end) = authority
        .strip_prefix('[')
        .map_or((authority, ':'), |inner| (inner, ']'));
    host.split(end).next().unwrap_or_default()
}

fn path_canonicalize<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let path = call.text(0);
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut steps = Vec::new();
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        match (step, steps.last()) {
            ("..", Some(last)) if *last != ".." => _ = steps.pop(),
            ("..", _) if !root.is_empty() => {}
            _ => steps.push(step),
        }
    }
    if steps.is_empty() && root.is_empty() && !path.is_empty() {
        steps.push(".");
    }
    call.concatenate([root, &steps.join("/")])
}
