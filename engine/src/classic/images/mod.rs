//! `verifyImages`.
//!
//! Each image gets a result of its own, and its tag is pinned to its digest. An object on its way
//! into a cluster then gets one more for the whole rule, from `verifyDigest` and `required`.

pub(crate) mod attestors;
mod extract;
mod item;

use self::extract::{Extractors, FoundImage};
use self::item::Item;
use super::error::Attempt;
use super::template::Scope;
use crate::image::{Image, with_field};
use crate::policy::{Node, Parsed, Run};
use crate::verify::{ImageStatus, VerifyError, resolve, secrets_named_in};
use crate::{Effect, Mode, Need, Outcome, RuleInfo, Value, Verdict};

/// A rule's `verifyImages`, with its `imageExtractors`.
pub(super) struct ImageVerification {
    items: Vec<Item>,
    extractors: Extractors,
    pub(super) needs: Vec<Need>,
}

/// Returns the item of `verifyImages` whose `failureAction` is the rule's: Enforce outranks Audit.
pub(crate) fn item_with_action<'a>(rule: &Node<'a>) -> Option<Node<'a>> {
    let items = rule.field("verifyImages").list().into_iter();
    items
        .filter(|item| item.optional("failureAction").is_some())
        .max_by_key(|item| item.value().str_at(&["failureAction"]) == "Enforce")
}

impl ImageVerification {
    pub(super) fn read(rule: &Node<'_>) -> Parsed<Self> {
        let list = rule.field("verifyImages");
        let items = list.each(Item::read)?;
        let mut needs = secrets_named_in(list.value());
        let needs_registry = |item: &Item| item.checks_signatures || item.pins_digest;
        needs.extend(items.iter().any(needs_registry).then_some(Need::Registry));
        Ok(ImageVerification {
            items,
            extractors: Extractors::read(&rule.field("imageExtractors"))?,
            needs,
        })
    }

    /// Whether the object has an image that the rule is for. Otherwise the rule gives no result.
    pub(super) fn has_images<'a>(&'a self, run: &Run<'a>, scope: Scope<'a>) -> Attempt<'a, bool> {
        Ok(!scope.is_delete() && !self.matching_images(run, scope)?.is_empty())
    }

    fn matching_images<'a>(
        &'a self,
        run: &Run<'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Vec<FoundImage<'a>>> {
        let arena = scope.arena();
        let mut matching = Vec::new();
        for found in self.extractors.images(arena, scope.object())? {
            for item in &self.items {
                if item.matches(scope, as_submitted(run, &found).reference(arena))? {
                    matching.push(found);
                    break;
                }
            }
        }
        Ok(matching)
    }

    /// Returns the rule's verdicts. The last has the effect, if any tag was pinned.
    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Vec<Verdict<'a>>> {
        let before = scope.object();
        let images = self.matching_images(run, scope)?;
        let mut check = ObjectCheck {
            rule,
            run,
            scope,
            object: before,
            pinned: images.clone(),
            skipped: Vec::new(),
            verdicts: Vec::new(),
        };
        for item in &self.items {
            check.verify_each(item, &images)?;
        }
        // Kyverno's background scan reports only the results for each image.
        if run.request.mode != Mode::Live {
            check.conclude(&self.items)?;
        }
        let after = check.object;
        if let Some(last) = check.verdicts.last_mut().filter(|_| after != before) {
            last.effects = run.arena.slice(&[Effect::Patch { before, after }]);
        }
        Ok(check.verdicts)
    }
}

/// Returns an image without the digest that an earlier rule gave it. With it, the image would slip
/// past a later rule for `app:*`.
fn as_submitted<'a>(run: &Run<'a>, found: &FoundImage<'a>) -> Image<'a> {
    let mut image = found.image;
    if run.images.was_pinned(&found.path) {
        image.digest = "";
    }
    image
}

/// One rule's work on one object.
struct ObjectCheck<'r, 'a> {
    rule: &'a RuleInfo,
    run: &'r Run<'a>,
    scope: Scope<'a>,
    /// The object, with the tags that were pinned so far.
    object: Value<'a>,
    /// The images of `object` that the rule is for.
    pinned: Vec<FoundImage<'a>>,
    /// The indexes of those that `skipImageReferences` leaves out.
    skipped: Vec<usize>,
    verdicts: Vec<Verdict<'a>>,
}

impl<'a> ObjectCheck<'_, 'a> {
    /// Applies one item to each image that any item of the rule is for.
    fn verify_each(&mut self, item: &'a Item, images: &[FoundImage<'a>]) -> Attempt<'a, ()> {
        let run = self.run;
        let verifier = item.prepare(run, self.scope)?;
        for (index, found) in images.iter().enumerate() {
            let image = as_submitted(run, found);
            let reference = image.reference(run.arena);
            let pointer = run.arena.format(format_args!("/{}", found.path.join("/")));
            let mut status = None;
            if item.checks_signatures {
                let is_own = item.matches(self.scope, reference)?;
                if is_own && !item.skips(self.scope, reference)? {
                    let variable = image.to_value(run.arena, pointer);
                    let scope = self.scope.bind("image", variable);
                    let outcome = verifier.verify(scope, &self.rule.name, reference);
                    status = Some(self.report(outcome, pointer));
                } else {
                    self.report_skipped(reference);
                    status = is_own.then_some(ImageStatus::Skipped);
                    self.skipped.extend(is_own.then_some(index));
                }
            }
            if item.pins_digest && image.digest.is_empty() && run.request.mode != Mode::Live {
                match resolve(run, reference, &verifier.access) {
                    Ok(resolved) => self.pin(index, reference, resolved.digest, item),
                    Err(error) => self.report_unpinned(error),
                }
            }
            if let Some(status) = status {
                let pinned = self.pinned[index].image.reference(run.arena);
                run.images.record(self.rule, reference, status);
                run.images.record(self.rule, pinned, status);
            }
        }
        Ok(())
    }

    fn report(
        &mut self,
        outcome: Result<&'a str, VerifyError<'a>>,
        pointer: &'a str,
    ) -> ImageStatus<'a> {
        match outcome {
            Ok(message) => {
                self.add(Outcome::Pass, message);
                ImageStatus::Verified
            }
            Err(VerifyError::Invalid(message)) => {
                self.verdicts.push(Verdict {
                    path: self.run.arena.format(format_args!("{pointer}/")),
                    ..Verdict::new(self.rule, Outcome::Fail, message)
                });
                ImageStatus::Failed
            }
            Err(VerifyError::Unknown(cause)) => {
                self.add(Outcome::Unchecked, cause);
                ImageStatus::Unknown(cause)
            }
        }
    }

    fn report_skipped(&mut self, reference: &str) {
        let message = self.run.arena.format(format_args!(
            "skipping image reference image {reference}, policy {} ruleName {}",
            self.rule.policy.name, self.rule.name
        ));
        self.add(Outcome::Skip, message);
    }

    fn report_unpinned(&mut self, error: VerifyError<'a>) {
        match error {
            VerifyError::Invalid(reason) => {
                let message = format_args!("failed to update digest: {reason}");
                self.add(Outcome::Error, self.run.arena.format(message));
            }
            VerifyError::Unknown(cause) => self.add(Outcome::Unchecked, cause),
        }
    }

    /// Writes the digest into the field of the image at `index`.
    fn pin(&mut self, index: usize, reference: &str, digest: &'a str, item: &Item) {
        let arena = self.run.arena;
        let found = &mut self.pinned[index];
        found.image.digest = digest;
        self.run.images.record_pin(&found.path);
        let text = Value::Str(arena.format(format_args!("{reference}@{digest}")));
        self.object = with_field(arena, self.object, &found.path, text);
        if !item.checks_signatures {
            self.add(Outcome::Pass, "mutated image digest");
        }
    }

    /// Adds a verdict. A gap is added once, however many images it affects.
    fn add(&mut self, outcome: Outcome, message: &'a str) {
        let is_same = |known: &Verdict<'_>| known.outcome == outcome && known.message == message;
        if outcome != Outcome::Unchecked || !self.verdicts.iter().any(is_same) {
            let verdict = Verdict::new(self.rule, outcome, message);
            self.verdicts.push(verdict);
        }
    }

    /// Adds the result of `verifyDigest` and `required`, for the images as they are after pinning.
    fn conclude(&mut self, items: &'a [Item]) -> Attempt<'a, ()> {
        let arena = self.run.arena;
        let is_unchecked = |verdict: &Verdict<'_>| verdict.outcome == Outcome::Unchecked;
        let has_gap = self.verdicts.iter().any(is_unchecked);
        let mut applies = false;
        let mut without_digest = Vec::new();
        let mut required = Vec::new();
        let mut skipped = Vec::new();
        for item in items.iter().filter(|it| it.wants_digest || it.is_required) {
            for (index, found) in self.pinned.iter().enumerate() {
                let reference = found.image.reference(arena);
                if !item.matches(self.scope, reference)? {
                    continue;
                }
                applies = true;
                let might_be_pinned = has_gap && items.iter().any(|it| it.pins_digest);
                if item.wants_digest && found.image.digest.is_empty() && !might_be_pinned {
                    without_digest.push(format!("missing digest for {reference}"));
                } else if item.is_required && self.skipped.contains(&index) {
                    skipped.push(reference);
                } else if item.is_required {
                    required.push(reference);
                }
            }
        }
        if !without_digest.is_empty() {
            without_digest.dedup();
            self.add(Outcome::Fail, arena.str(&without_digest.join("; ")));
            return Ok(());
        }
        if has_gap || !applies {
            return Ok(());
        }
        let (outcome, lead) = match (skipped.is_empty(), required.is_empty()) {
            (true, _) => (Outcome::Pass, "image verified"),
            (false, false) => (Outcome::Pass, "image verified, skipped images:"),
            (false, true) => (Outcome::Skip, "image skipped, skipped images:"),
        };
        skipped.insert(0, lead);
        self.add(outcome, arena.str(&skipped.join(" ")));
        self.run.images.require(self.rule, required);
        Ok(())
    }
}
