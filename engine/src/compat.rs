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

    /// Whether an error in any element of a `validate.foreach` is the rule's result, while one in
    /// an element's preconditions leaves that element out. Before, either counted in the last
    /// element alone.
    pub(crate) fn foreach_reports_errors_of_every_element(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a `validate.foreach` that judged nothing is an error if a list failed for a reason
    /// other than a missing key. Before, it had no result.
    pub(crate) fn foreach_reports_failed_lists(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a failure action override with no namespaces and no selector applies everywhere.
    /// Before, it applied nowhere.
    pub(crate) fn bare_overrides_apply_everywhere(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether classic autogen names each controller with its group and version. Before, it matched
    /// any kind of that name.
    pub(crate) fn classic_autogen_names_group_and_version(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a `configMap` context entry of a namespaced Policy reads the policy's namespace and
    /// no other. Before, it read any, and by default `default`.
    pub(crate) fn policies_read_only_their_own_config_maps(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether a ValidatingPolicy evaluates its audit annotations for a pass. Before, it did so
    /// only for a failure.
    pub(crate) fn passes_carry_audit_annotations(self) -> bool {
        self >= Compat::V1_18
    }
}

/// What changed in Kyverno 1.19.
impl Compat {
    /// Whether an ImageValidatingPolicy's `mutateDigest`, `verifyDigest` and `required` have an
    /// effect.
    pub(crate) fn image_policies_obey_validation_configurations(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether `images` lacks those that `matchImageReferences` leaves out. Before, it had them,
    /// and no attestor held for them.
    pub(crate) fn image_policies_hide_unmatched_images(self) -> bool {
        self >= Compat::V1_19
    }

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

    /// Whether, without a cluster, an `apiCall` for an object that the manifests lack is answered
    /// with "not found". Before, it had no answer, so that its `default` was not used.
    pub fn api_calls_take_manifests_for_the_cluster(self) -> bool {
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

    /// Whether a MutatingPolicy has `base64` and the hashes. Before, one that called them did not
    /// load.
    pub(crate) fn mutations_can_encode_and_hash(self) -> bool {
        self >= Compat::V1_18
    }

    /// Whether CEL has `regex.replace`. Before, a policy that called it did not load.
    pub(crate) fn cel_can_replace_by_regex(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether `NotEquals` holds between a quantity and a string that is not one. Before, it did
    /// not.
    pub(crate) fn quantities_differ_from_other_text(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether `latest` in a `podSecurity` rule is the standard of Kubernetes 1.35, which asks less
    /// of a Pod with `hostUsers: false`. Before, it was that of 1.34.
    pub(crate) fn latest_pod_security_allows_user_namespaces(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether CEL autogen gives a policy's `namespaceSelector` to the controllers. Before, the
    /// selector turned autogen off.
    pub(crate) fn cel_autogen_keeps_namespace_selector(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether CEL autogen leaves `object.metadata.namespace` alone. Before, it read the Pod
    /// template's, which has none.
    pub(crate) fn cel_autogen_keeps_own_namespace(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether autogen moves an ApplyConfiguration that starts `Object {` into the Pod template.
    /// Before, it knew only `Object{`.
    pub(crate) fn cel_autogen_takes_space_after_object(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a CEL exception stops applying at its `expiresAt`. Before, the field was unknown.
    pub(crate) fn exceptions_expire(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a CEL exception without `images` or `allowedValues` exempts an object even if
    /// another has them, or a later one fails to evaluate. Before, it did not.
    pub(crate) fn whole_exceptions_outrank_partial_ones(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a MutatingPolicy still runs under an exception with `images` or `allowedValues`.
    /// Before, any exception skipped it.
    pub(crate) fn mutating_policies_take_partial_exceptions(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a MutatingPolicy's match conditions see `namespaceObject`. Before, it was null.
    pub(crate) fn mutating_conditions_see_the_namespace(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a ValidatingPolicy's failure has the property `cel.validationIndex`.
    pub(crate) fn failures_carry_validation_index(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a GeneratingPolicy whose match conditions do not hold has no result. Before, it
    /// passed.
    pub(crate) fn generating_policies_omit_unmet_conditions(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether a GeneratingPolicy's copy of an object in another namespace loses its
    /// `ownerReferences`. Before, it kept them.
    pub(crate) fn cel_clones_leave_their_owners(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether an object outside a DeletingPolicy's `matchConstraints` has no result. Before, one
    /// in a file failed.
    pub(crate) fn deleting_policies_omit_unmatched_objects(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether Kubernetes' policies see a stand-in for each part of the user that is not given.
    /// Before, reading that part was an error.
    pub(crate) fn admission_policies_get_a_stand_in_user(self) -> bool {
        self >= Compat::V1_19
    }

    /// Whether CEL's `http` gives a map with `statusCode`, also for a 404. Before, it gave the body
    /// alone, and a 404 was an error.
    pub(crate) fn http_answers_carry_their_status(self) -> bool {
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
