//! What Kyverno refuses in `verifyImages`.

use super::classic::PolicyFacts;
use super::{Refusals, is_on};
use crate::policy::Node;

impl Refusals<'_> {
    /// Checks one item of `verifyImages`.
    pub(super) fn check_image_verification(self, item: &Node<'_>, policy: PolicyFacts<'_>) {
        let enforces = match item.field("failureAction").text() {
            "" => policy.enforces,
            own => own.eq_ignore_ascii_case("Enforce"),
        };
        if !enforces && is_on(&item.field("mutateDigest")) {
            self.refuse(
                item,
                "`mutateDigest`, which is on by default, where failures are only audited",
                "set `mutateDigest: false`, or `failureAction: Enforce`",
            );
        }
        for keyless in item.descendants() {
            if keyless.key() == "keyless"
                && keyless.field("roots").text().is_empty()
                && keyless.field("rekor").field("url").text().is_empty()
            {
                let what = "`keyless` with neither `roots` nor `rekor.url`";
                self.refuse(&keyless, what, "add one");
            }
        }
    }
}
