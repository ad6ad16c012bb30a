//! Where a registry keeps an image.

use crate::image::Image;

const DOCKER_HUB: &str = "index.docker.io";

/// An image reference as a registry client reads it. Every part is safe to put in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageName {
    /// The host and port. Docker Hub is `index.docker.io`.
    pub registry: String,
    /// The path in the registry, with `library/` before a short name on Docker Hub.
    pub repository: String,
    /// The tag. It is `latest` if the reference has neither a tag nor a digest.
    pub tag: Option<String>,
    /// The digest, such as `sha256:…`.
    pub digest: Option<String>,
}

impl ImageName {
    /// Splits a reference. Returns `None` if `reference` is not one.
    pub fn parse(reference: &str) -> Option<Self> {
        let image = Image::parse(reference)?;
        let is_host_part = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
        if !image.registry.chars().all(is_host_part) {
            return None;
        }
        let registry = match image.registry {
            "docker.io" => DOCKER_HUB,
            other => other,
        };
        let is_official = registry == DOCKER_HUB && !image.path.contains('/');
        let prefix = if is_official { "library/" } else { "" };
        Some(ImageName {
            registry: registry.to_owned(),
            repository: format!("{prefix}{}", image.path),
            tag: (!image.tag.is_empty()).then(|| image.tag.to_owned()),
            digest: (!image.digest.is_empty()).then(|| image.digest.to_owned()),
        })
    }

    /// What to ask the registry for: the digest if there is one, and otherwise the tag.
    pub fn identifier(&self) -> &str {
        let identifier = self.digest.as_ref().or(self.tag.as_ref());
        identifier.map_or("latest", String::as_str)
    }

    /// Returns the reference to one digest of the same repository.
    pub fn with_digest(&self, digest: &str) -> String {
        format!("{}/{}@{digest}", self.registry, self.repository)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_on_docker_hub() {
        let name = ImageName::parse("nginx").unwrap();
        assert_eq!(name.identifier(), "latest");
        assert_eq!(name.with_digest("D"), "index.docker.io/library/nginx@D");
    }

    #[test]
    fn nothing_that_would_change_a_url_is_a_name() {
        for text in ["a.test@b.test/x", "a.test#/x", "a.test/../x", "a.test/x?y"] {
            assert_eq!(ImageName::parse(text), None, "{text}");
        }
    }
}
