//! The releases of Kyverno whose verdicts can be given, and every way in which they differ.
//!
//! Each difference is a method named for the newer behaviour. Other modules ask those methods, and
//! never compare releases. What a release only added, such as a function or a field, is no
//! difference: it is always available.

use std::fmt;
use std::str::FromStr;

/// The release of Kyverno whose verdicts to give. The default is the newest.
///
/// ```
/// use kyverno_engine::{Compat, PolicySet, PolicySetBuilder};
///
/// let compat: Compat = "v1.18.2".parse()?;
/// assert_eq!(compat.to_string(), "1.18");
/// assert_eq!(PolicySetBuilder::with_compat(compat).build().compat(), Compat::V1_18);
/// assert_eq!(PolicySet::builder().build().compat(), Compat::V1_19);
/// # Ok::<(), kyverno_engine::CompatError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Compat {
    /// Kyverno 1.17.
    V1_17,
    /// Kyverno 1.18.
    V1_18,
    /// Kyverno 1.19.
    #[default]
    V1_19,
}

/// The text given for a [`Compat`] names no supported release.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{0}` is not a supported release of Kyverno: use 1.17, 1.18 or 1.19")]
pub struct CompatError(String);

impl Compat {
    const OLDEST_FIRST: [Compat; 3] = [Compat::V1_17, Compat::V1_18, Compat::V1_19];

    /// Finds the supported release that is closest to a version such as `v1.20.1`, which may be
    /// older or newer than all of them. Returns `None` if the text is not a version.
    pub fn closest_to(version: &str) -> Option<Self> {
        let wanted = Release::parse(version)?;
        let not_newer = Self::OLDEST_FIRST
            .into_iter()
            .rfind(|compat| compat.release() <= wanted);
        Some(not_newer.unwrap_or(Self::OLDEST_FIRST[0]))
    }

    fn release(self) -> Release {
        let minor = match self {
            Compat::V1_17 => 17,
            Compat::V1_18 => 18,
            Compat::V1_19 => 19,
        };
        Release { major: 1, minor }
    }
}

/// What changed in Kyverno 1.18.
impl Compat {
    /// Whether a test that expects `fail` fails when the result is another. Before, it passed.
    pub fn test_enforces_expected_fail(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a test result that names no rule is checked against every rule of its policy.
    /// Before, it passed as `Excluded`.
    pub fn test_checks_all_rules_when_none_is_named(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a test ignores `rule`, and needs no `is…Policy` field, for a type of policy that
    /// has no rules. Before, such a result passed as `Excluded`.
    pub fn test_ignores_rule_of_ruleless_policy(self) -> bool {
        self >= Compat::V1_18
    }
}

/// What changed in Kyverno 1.19.
impl Compat {
    /// Whether a cluster-scoped object in a file stays without a namespace. Before, it was put in
    /// `default`, like any other object that names none.
    pub fn cluster_scoped_objects_have_no_namespace(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether the operation of a request reaches the policies of `policies.kyverno.io`, and any
    /// value but CREATE, UPDATE, DELETE and CONNECT is refused. Before, they always saw a CREATE.
    pub fn cel_policies_see_the_operation(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a test compares the outcome of a generate rule that made no object. Before, it
    /// passed as `Excluded`.
    pub fn test_checks_rules_that_generate_nothing(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a ValidatingPolicy in JSON mode also judges Kubernetes objects from files. Before,
    /// it judged only JSON payloads.
    pub fn json_policies_judge_manifests(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a cluster's background scan reports nothing for an object that a ValidatingPolicy's
    /// match conditions leave out. Before, it reported a `skip`, as the command line still does.
    pub fn background_scan_omits_unmet_conditions(self) -> bool {
        self >= Compat::V1_19
    }
}

/// Reads `1.18`, or any version of that release, such as `v1.18.2` or `1.18.0-rc.1`.
impl FromStr for Compat {
    type Err = CompatError;

    fn from_str(text: &str) -> Result<Self, CompatError> {
        let wanted = Release::parse(text);
        Self::OLDEST_FIRST
            .into_iter()
            .find(|compat| Some(compat.release()) == wanted)
            .ok_or_else(|| CompatError(text.to_owned()))
    }
}

/// Writes the release as `1.18`.
impl fmt::Display for Compat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Release { major, minor } = self.release();
        write!(formatter, "{major}.{minor}")
    }
}

/// The first two numbers of a version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Release {
    major: u64,
    minor: u64,
}

impl Release {
    fn parse(version: &str) -> Option<Self> {
        let version = version.trim();
        let version = version.strip_prefix(['v', 'V']).unwrap_or(version);
        let full = semver::Version::parse(version)
            .or_else(|_| semver::Version::parse(&format!("{version}.0")))
            .ok()?;
        Some(Release {
            major: full.major,
            minor: full.minor,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Compat;

    #[test]
    fn reads_a_release_or_any_of_its_versions() {
        for text in ["1.18", "v1.18", "v1.18.2", "1.18.0-rc.1", " 1.18\n"] {
            assert_eq!(text.parse().ok(), Some(Compat::V1_18), "{text}");
        }
        for text in ["", "1", "1.16", "1.20", "2.18", "1.180", "1.18x", "latest"] {
            assert!(text.parse::<Compat>().is_err(), "{text}");
        }
    }

    #[test]
    fn finds_the_closest_supported_release() {
        assert_eq!(Compat::closest_to("v1.9.5"), Some(Compat::V1_17));
        assert_eq!(Compat::closest_to("v1.18.1"), Some(Compat::V1_18));
        assert_eq!(Compat::closest_to("v2.0.0"), Some(Compat::V1_19));
        assert_eq!(Compat::closest_to("latest"), None);
    }
}
