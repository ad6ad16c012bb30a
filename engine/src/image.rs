//! Container image references, as Kyverno's `images` variable reads them.

use crate::schema::kinds::{CONTAINER_LISTS, pod_template};
use crate::{Arena, Value};

/// The parts of an image reference. Unlike Docker, Kyverno adds no `library/` to a short name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Image<'a> {
    pub(crate) registry: &'a str,
    pub(crate) path: &'a str,
    pub(crate) name: &'a str,
    /// `latest` when there is neither a tag nor a digest.
    pub(crate) tag: &'a str,
    pub(crate) digest: &'a str,
}

impl<'a> Image<'a> {
    /// Splits a reference into its parts. Returns `None` if `text` is not an image reference.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (registry, rest) = text
            .split_once('/')
            .filter(|(first, _)| is_host(first))
            .unwrap_or(("docker.io", text));
        let (rest, digest) = rest
            .split_once('@')
            .map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (path, tag) = rest
            .split_once(':')
            .map_or((rest, None), |(path, tag)| (path, Some(tag)));
        let valid = path.split('/').all(is_path_part)
            && tag.is_none_or(is_tag)
            && digest.is_none_or(is_digest);
        valid.then(|| Image {
            registry,
            path,
            name: path.rsplit('/').next().unwrap_or(path),
            tag: tag.unwrap_or(if digest.is_some() { "" } else { "latest" }),
            digest: digest.unwrap_or_default(),
        })
    }

    /// The image by its digest if it has one, and otherwise by its tag.
    pub(crate) fn reference(self, arena: &'a Arena) -> &'a str {
        let Image { registry, path, .. } = self;
        match self.digest {
            "" => arena.format(format_args!("{registry}/{path}:{}", self.tag)),
            digest => arena.format(format_args!("{registry}/{path}@{digest}")),
        }
    }

    /// Makes this image's entry in the `images` variable. `pointer` is the path of its field.
    pub(crate) fn to_value(self, arena: &'a Arena, pointer: &'a str) -> Value<'a> {
        let Image {
            registry,
            path,
            name,
            tag,
            digest,
        } = self;
        let with_tag = arena.format(format_args!("{registry}/{path}:{tag}"));
        let reference = self.reference(arena);
        let fields = [
            ("digest", digest),
            ("jsonPointer", pointer),
            ("name", name),
            ("path", path),
            ("reference", reference),
            ("referenceWithTag", with_tag),
            ("registry", registry),
            ("tag", tag),
        ];
        let present = fields.into_iter().filter(|(_, text)| !text.is_empty());
        arena.map(arena.collect(present.map(|(key, text)| (key, Value::Str(text)))))
    }
}

/// Whether the first segment of a reference names a registry, and is not part of the path.
fn is_host(segment: &str) -> bool {
    segment.contains(['.', ':']) || segment == "localhost" || segment != segment.to_lowercase()
}

/// Whether one segment of a repository's path is valid: runs of lower-case letters and digits,
/// joined by a dot, one or two underscores, or dashes.
fn is_path_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= 128
        && tag.starts_with(is_word)
        && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

fn is_digest(digest: &str) -> bool {
    let Some((algorithm, hex)) = digest.split_once(':') else {
        return false;
    };
    matches!(
        (algorithm, hex.len()),
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
    ) && hex
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Returns `object` with another value in an image's field. `path` has keys and indexes.
pub(crate) fn with_field<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    path: &[&'a str],
    value: Value<'a>,
) -> Value<'a> {
    let Some((&key, rest)) = path.split_first() else {
        return value;
    };
    let mut items = object.items().to_vec();
    let index = key.parse::<usize>().ok();
    if let Some(item) = index.and_then(|index| items.get_mut(index)) {
        *item = with_field(arena, *item, rest, value);
        return arena.list(&items);
    }
    let child = with_field(arena, object.at(&[key]), rest, value);
    arena.with(object, &[key], child)
}

/// Whether `key` is one of the keys of the `images` variable.
pub(crate) fn is_container_list(key: &str) -> bool {
    CONTAINER_LISTS.contains(&key)
}

/// Builds the `images` variable: each container's image, by list and by container name. Returns
/// `None` when there are no images. Fails if a container has no name, or a reference does not
/// parse.
pub(crate) fn images_variable<'a>(
    arena: &'a Arena,
    object: Value<'a>,
) -> Result<Option<Value<'a>>, &'a str> {
    let Some(template) = pod_template(object.str_at(&["kind"])) else {
        return Ok(None);
    };
    let mut lists = arena.vec();
    let path = [template, &["spec"]].concat();
    let spec_pointer = path.join("/");
    for list in CONTAINER_LISTS {
        let mut images = arena.vec();
        for (index, container) in object.at(&path).at(&[list]).items().iter().enumerate() {
            let name = container.at(&["name"]).as_str().ok_or("invalid key")?;
            let text = container.str_at(&["image"]);
            if !text.trim().is_empty() {
                let pointer = arena.format(format_args!("/{spec_pointer}/{list}/{index}/image"));
                let Some(image) = Image::parse(text) else {
                    return Err(arena.format(format_args!(
                        "failed to extract images: invalid image '{text}'"
                    )));
                };
                images.push((name, image.to_value(arena, pointer)));
            }
        }
        if !images.is_empty() {
            lists.push((list, arena.map(&images)));
        }
    }
    Ok((!lists.is_empty()).then(|| arena.map(&lists)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_without_a_name_is_an_error() {
        let arena = Arena::new();
        let pod = Value::from_json(
            &arena,
            r#"{"kind": "Pod", "spec": {"containers": [{"image": "nginx"}]}}"#,
        );
        assert_eq!(images_variable(&arena, pod.unwrap()), Err("invalid key"));
    }

    #[test]
    fn references_split_as_in_the_reference() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let parts =
            |text: &str| Image::parse(text).map(|i| [i.registry, i.path, i.name, i.tag].join(" "));
        assert_eq!(parts("nginx").unwrap(), "docker.io nginx nginx latest");
        assert_eq!(parts("team/app:1.2").unwrap(), "docker.io team/app app 1.2");
        assert_eq!(parts("Foo/bar").unwrap(), "Foo bar bar latest");
        assert_eq!(
            parts(&format!("a.example:50/x:1@{digest}")).unwrap(),
            "a.example:50 x x 1"
        );
        assert_eq!(
            parts(&format!("localhost/a/b@{digest}")).unwrap(),
            "localhost a/b b "
        );
        for invalid in ["UPPER", "a:", "a@sha256:00", "a//b", "a..b"] {
            assert_eq!(parts(invalid), None, "{invalid}");
        }
    }
}
