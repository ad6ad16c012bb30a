//! Kyverno's image library. It reads references as a registry client does, so `nginx` is
//! `index.docker.io/library/nginx:latest`; the `images` variable of classic policies does not.

use super::{Call, Table, function, method};
use crate::Value;
use crate::cel::Type::{Bool, Image, String as Str};
use crate::cel::Val;
use crate::cel::error::Evaluated;

const DOCKER_HUB: &str = "index.docker.io";

pub(super) const FUNCTIONS: Table = &[
    function("image", &[Str], Image, image),
    function("isImage", &[Str], Bool, |call| {
        Ok(Val::Bool(Reference::parse(call.str(0)).is_some()))
    }),
    method("registry", &[Image], Str, |call| call.part("registry")),
    method("repository", &[Image], Str, |call| call.part("repository")),
    method("tag", &[Image], Str, |call| call.part("tag")),
    method("digest", &[Image], Str, |call| call.part("digest")),
    method("identifier", &[Image], Str, |call| {
        call.part(if has_digest(call) { "digest" } else { "tag" })
    }),
    method("containsDigest", &[Image], Bool, |call| {
        Ok(Val::Bool(has_digest(call)))
    }),
];

/// The parts of an image reference.
struct Reference<'a> {
    registry: &'a str,
    repository: &'a str,
    /// Empty when there is a digest.
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (named, digest) = match text.split_once('@') {
            Some((named, digest)) => (named, is_digest(digest).then_some(digest)?),
            None => (text, ""),
        };
        let (name, tag) = named
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((named, "latest"));
        let (registry, repository) = match name.split_once('/') {
            Some(("docker.io", repository)) => (DOCKER_HUB, repository),
            Some((host, repository)) if host.contains(['.', ':']) => (host, repository),
            _ => (DOCKER_HUB, name),
        };
        let valid = is_made_of(tag, 1..=128, "_-.")
            && is_made_of(registry, 1..=usize::MAX, "_-.:[]")
            && is_made_of(repository, 2..=255, "_-./")
            && !repository.contains(|character: char| character.is_ascii_uppercase());
        valid.then_some(Reference {
            registry,
            repository,
            tag: if digest.is_empty() { tag } else { "" },
            digest,
        })
    }
}

/// Whether the text has an allowed length, and only letters, digits and this punctuation.
fn is_made_of(text: &str, length: std::ops::RangeInclusive<usize>, punctuation: &str) -> bool {
    length.contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| {
        hex.len() == 64
            && hex
                .bytes()
                .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    text.strip_prefix("sha256:").is_some_and(is_hex)
}

fn has_digest(call: &Call<'_, '_>) -> bool {
    !call.contents(0).str_at(&["digest"]).is_empty()
}

fn image<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let Reference {
        registry,
        mut repository,
        tag,
        digest,
    } = Reference::parse(text)
        .ok_or_else(|| call.fail(format_args!("could not parse reference: {text}")))?;
    if registry == DOCKER_HUB && !repository.contains('/') {
        repository = call.copy_str(&format!("library/{repository}"))?;
    }
    let parts = [
        ("registry", registry),
        ("repository", repository),
        ("tag", tag),
        ("digest", digest),
    ];
    call.opaque(
        Image,
        call.arena
            .map(&parts.map(|(name, part)| (name, Value::Str(part)))),
    )
}
