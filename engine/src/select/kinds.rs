//! The `kinds` of a classic policy.

use crate::Target;

impl Target {
    /// Reads a kind as a classic rule's `match` writes it, such as `Pod` or `apps/v1/Deployment`.
    /// Returns `None` if it has too many parts.
    pub fn of_kind(text: &str) -> Option<Self> {
        parse_kind(text)
    }
}

/// Reads `Kind`, `version/Kind` or `group/version/Kind`, each with an optional `/subresource`
/// or `.subresource`. `None` when there are too many parts.
pub(crate) fn parse_kind(text: &str) -> Option<Target> {
    let mut parts: Vec<_> = text.split('/').collect();
    let last = parts.pop()?;
    parts.extend(last.split('.'));
    let [group, version, kind, subresource] = match parts[..] {
        [kind] => ["*", "*", kind, ""],
        ["*", subresource] if subresource == subresource.to_lowercase() => {
            ["*", "*", "*", subresource]
        }
        [version, kind] if is_version(version) => ["*", version, kind, ""],
        [kind, subresource] => ["*", "*", kind, subresource],
        [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
        [group, version, kind] => [group, version, kind, ""],
        [group, version, kind, subresource] => [group, version, kind, subresource],
        _ => return None,
    };
    let [group, version, kind, subresource] =
        [group, version, kind, subresource].map(str::to_owned);
    Some(Target {
        group,
        version,
        kind,
        plural: "*".into(),
        subresource,
    })
}

/// Whether the first part of a kind is a version, such as `v1` or `*`, and not the kind itself.
fn is_version(text: &str) -> bool {
    text.ends_with('*')
        || text
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::parse_kind;

    #[test]
    fn every_form_of_kind() {
        for (text, expected) in [
            ("Pod", "* * Pod "),
            ("v1/Pod", "* v1 Pod "),
            ("Pod/exec", "* * Pod exec"),
            ("Pod.status", "* * Pod status"),
            ("*/status", "* * * status"),
            ("*/*", "* * * *"),
            ("*/Pod", "* * Pod "),
            ("apps/*/Deployment", "apps * Deployment "),
            (
                "networking.k8s.io/v1/Ingress",
                "networking.k8s.io v1 Ingress ",
            ),
            ("apps/v1/Deployment/scale", "apps v1 Deployment scale"),
        ] {
            let target = parse_kind(text).unwrap();
            assert_eq!(
                [
                    target.group,
                    target.version,
                    target.kind,
                    target.subresource
                ]
                .join(" "),
                expected
            );
        }
        assert_eq!(parse_kind("a/b/c/d/e"), None);
    }
}
