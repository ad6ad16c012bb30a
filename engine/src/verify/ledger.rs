//! Which of one object's images were verified, for the rules that have `required`.
//!
//! Any rule may do the verifying, also one of a later policy. So a rule with `required` gives its
//! verdict as if all were well, and the ledger amends it when every policy has run.

use std::cell::RefCell;

use crate::{Arena, Family, Outcome, RuleInfo, Verdict};

/// What came of checking an image. Of several checks, the last counts for classic policies, and
/// the greatest for ImageValidatingPolicies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ImageStatus<'a> {
    Failed,
    /// It could not be checked, for this reason.
    Unknown(&'a str),
    /// A rule leaves it out on purpose.
    Skipped,
    Verified,
}

/// The checks that were made on one object's images, and the rules that wait for them.
#[derive(Default)]
pub(crate) struct ImageLedger<'a> {
    checks: RefCell<Vec<Check<'a>>>,
    requirements: RefCell<Vec<Requirement<'a>>>,
    /// The paths of the fields whose tags `verifyImages` pinned.
    pinned: RefCell<Vec<Vec<&'a str>>>,
}

struct Check<'a> {
    /// Classic policies and ImageValidatingPolicies do not see each other's checks.
    family: Family,
    image: &'a str,
    status: ImageStatus<'a>,
}

struct Requirement<'a> {
    rule: &'a RuleInfo,
    images: Vec<&'a str>,
}

impl<'a> ImageLedger<'a> {
    pub(crate) fn record(&self, rule: &RuleInfo, image: &'a str, status: ImageStatus<'a>) {
        self.checks.borrow_mut().push(Check {
            family: rule.policy.family,
            image,
            status,
        });
    }

    pub(crate) fn record_pin(&self, path: &[&'a str]) {
        self.pinned.borrow_mut().push(path.to_vec());
    }

    /// Whether the digest in the field at `path` was added by a rule.
    pub(crate) fn was_pinned(&self, path: &[&'a str]) -> bool {
        self.pinned.borrow().iter().any(|known| known == path)
    }

    /// Why some check of an image could not be made, if one could not.
    pub(crate) fn unknown_cause(&self, image: &str) -> Option<&'a str> {
        let checks = self.checks.borrow();
        checks.iter().find_map(|check| match check.status {
            ImageStatus::Unknown(cause) if check.image == image => Some(cause),
            _ => None,
        })
    }

    /// Makes the last verdict of `rule` depend on some rule verifying each of `images`.
    pub(crate) fn require(&self, rule: &'a RuleInfo, images: Vec<&'a str>) {
        let requirement = Requirement { rule, images };
        self.requirements.borrow_mut().push(requirement);
    }

    /// Amends the verdicts whose requirements were not met, and empties the ledger.
    pub(crate) fn settle(&self, arena: &'a Arena, verdicts: &mut [Verdict<'a>]) {
        self.pinned.take();
        let checks = self.checks.take();
        for requirement in self.requirements.take() {
            let is_own = |verdict: &&mut Verdict<'a>| std::ptr::eq(verdict.rule, requirement.rule);
            if let Some(verdict) = verdicts.iter_mut().rfind(is_own) {
                requirement.amend(arena, &checks, verdict);
            }
        }
    }
}

impl<'a> Requirement<'a> {
    fn amend(&self, arena: &'a Arena, checks: &[Check<'a>], verdict: &mut Verdict<'a>) {
        let family = self.rule.policy.family;
        let mut failures = Vec::new();
        let mut unknown = None;
        for &image in &self.images {
            let mut statuses = checks
                .iter()
                .filter(|check| check.family == family && check.image == image)
                .map(|check| check.status);
            let status = match family {
                Family::Classic => statuses.next_back(),
                _ => statuses.max(),
            };
            let failure = match status {
                Some(ImageStatus::Verified | ImageStatus::Skipped) => continue,
                Some(ImageStatus::Unknown(cause)) => {
                    unknown = Some(cause);
                    continue;
                }
                _ if family == Family::Classic => format!("unverified image {image}"),
                Some(ImageStatus::Failed) => {
                    format!("image {image} failed signature or attestation verification")
                }
                None => format!(
                    "image {image} is not verified: no policy performed a signature or attestation check on it"
                ),
            };
            if !failures.contains(&failure) {
                failures.push(failure);
            }
        }
        if !failures.is_empty() {
            verdict.outcome = Outcome::Fail;
            verdict.message = arena.str(&failures.join("; "));
        } else if let Some(cause) = unknown {
            verdict.outcome = Outcome::Unchecked;
            verdict.message = cause;
        }
    }
}
