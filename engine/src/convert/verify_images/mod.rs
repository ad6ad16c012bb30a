//! `verifyImages`, as an ImageValidatingPolicy for each of its items.

mod attestors;

use super::expr::{Expr, TRUE, Var, all, and, name, or, text};
use super::manifest::Yaml;
use super::policy::{Draft, Source};
use super::scope::Scope;
use super::strings::fits;
use super::{Unsupported, action, query, rule};
use crate::classic::images::item_with_action;
use crate::policy::{Node, Parsed};

/// The fields of an item that are not converted, each with the reason and the remedy.
const REFUSED: [(&str, &str, &str); 5] = [
    (
        "attestations",
        "a classic rule tests every attestation of a type, and CEL only one",
        "write it with `verifyAttestationSignatures` and `extractPayload`",
    ),
    (
        "cosignOCI11",
        "an ImageValidatingPolicy does not read these signatures",
        "sign with bundles",
    ),
    ("key", "this field is deprecated", "move it to `attestors`"),
    (
        "issuer",
        "this field is deprecated",
        "move it to `attestors`",
    ),
    (
        "additionalExtensions",
        "this field is deprecated",
        "remove it",
    ),
];

pub(super) fn convert(
    draft: &Draft,
    rule: &Node<'_>,
    source: &Source<'_>,
    scope: &Scope<'_>,
) -> Parsed<Vec<Draft>> {
    let items = rule.field("verifyImages").items()?;
    refuse_rule(rule, &items, scope)?;
    let with_action = item_with_action(rule).unwrap_or_else(|| rule.field("validate"));
    let actions = action::by_namespace(&with_action, &source.spec, scope)?;
    let mut drafts = Vec::new();
    for (number, item) in (1..).zip(&items) {
        refuse_item(item, &source.spec)?;
        for (action, test) in &actions {
            let mut draft = rule::with_action(draft, *action, test, actions.len() > 1, source)?;
            if rule::take_guard(&mut draft) != TRUE {
                return Err(Unsupported::new(
                    "the rule's conditions need its `context` or the Namespace, which match conditions do not see",
                    "write them into the validation",
                )
                .at(rule));
            }
            if items.len() > 1 {
                let action = draft.suffix.unwrap_or_default();
                draft.suffix = Some(format!("{number} {action}"));
            }
            add_item(&mut draft, item, scope)?;
            drafts.push(draft);
        }
    }
    scope.notice(
        "no signature was verified to check this conversion; compare the two on signed images with `kyverno diff --registry`",
    );
    Ok(drafts)
}

/// Whether a switch that is on by default is on.
fn is_on(item: &Node<'_>, switch: &str) -> bool {
    item.value().at(&[switch]).as_bool() != Some(false)
}

fn refuse_rule(rule: &Node<'_>, items: &[Node<'_>], scope: &Scope<'_>) -> Parsed<()> {
    let list = rule.field("verifyImages");
    let pinning = items
        .iter()
        .filter(|item| is_on(item, "mutateDigest"))
        .count();
    let (reason, remedy) = if !scope
        .compat()
        .image_policies_obey_validation_configurations()
    {
        (
            "before Kyverno 1.19, an ImageValidatingPolicy neither pins nor requires digests",
            "upgrade, and convert with `--compat 1.19`",
        )
    } else if !rule.value().at(&["imageExtractors"]).entries().is_empty() || !scope.has_pods() {
        (
            "only the images of containers are converted",
            "list the others under `images`",
        )
    } else if list.value().to_string().contains("{{") {
        (
            "variables in `verifyImages` are not converted",
            "give the attestor an `expression`",
        )
    } else if pinning != 0 && pinning != items.len() {
        (
            "an item with `mutateDigest` also pins the images of the other items",
            "give each item its own rule",
        )
    } else {
        return Ok(());
    };
    Err(Unsupported::new(reason, remedy).at(&list))
}

fn refuse_item(item: &Node<'_>, spec: &Node<'_>) -> Parsed<()> {
    for (key, reason, remedy) in REFUSED {
        let value = item.value().at(&[key]);
        let is_set = value.as_bool() == Some(true)
            || value.as_str().is_some_and(|written| !written.is_empty())
            || !value.items().is_empty()
            || !value.entries().is_empty();
        if is_set {
            return Err(Unsupported::new(reason, remedy).at(&item.field(key)));
        }
    }
    let wants_digest = is_on(item, "verifyDigest") && !is_on(item, "mutateDigest");
    let (reason, remedy) = if item.field("type").str()? == "SigstoreBundle" {
        (
            "an ImageValidatingPolicy would also accept signatures that are no bundles",
            "write it by hand",
        )
    } else if wants_digest && is_on(spec, "background") {
        (
            "a background scan ignores `verifyDigest` in a classic rule, but would fail every tag in CEL",
            "set `verifyDigest: false`, or `background: false`",
        )
    } else if is_on(item, "required") && item.field("attestors").items()?.is_empty() {
        (
            "`required` without attestors depends on which other rules verify the image",
            "set `required: false`, or add the attestors",
        )
    } else {
        return Ok(());
    };
    Err(Unsupported::new(reason, remedy).at(item))
}

fn add_item(draft: &mut Draft, item: &Node<'_>, scope: &Scope<'_>) -> Parsed<()> {
    let mut patterns = item.field("imageReferences").strings()?;
    patterns.extend(item.value().at(&["image"]).as_str().map(str::to_owned));
    let matchers = patterns.iter().map(|pattern| {
        if means_the_same_as_written(pattern) {
            Yaml::entry("glob", pattern.as_str())
        } else {
            Yaml::entry("expression", is_image(name("ref"), pattern))
        }
    });
    draft
        .settings
        .set("matchImageReferences", Yaml::List(matchers.collect()));

    let pins = is_on(item, "mutateDigest");
    let skipped = item.field("skipImageReferences").strings()?;
    if pins
        && !skipped
            .iter()
            .all(|pattern| means_the_same_as_written(pattern))
    {
        return Err(Unsupported::new(
            "a validation sees an image only after it is pinned, when this pattern may no longer fit",
            "skip by a prefix that starts with the registry, or set `mutateDigest: false`",
        )
        .at(&item.field("skipImageReferences")));
    }
    let mut switches = Yaml::entry("mutateDigest", pins);
    // A pinned image has its digest. A background scan pins nothing, and must not ask for one.
    switches.set("verifyDigest", is_on(item, "verifyDigest") && !pins);
    // The validation verifies each image that is not skipped, which is all that `required` asks.
    switches.set("required", false);
    draft.settings.set("validationConfigurations", switches);
    let credentials = item.optional("imageRegistryCredentials");
    draft
        .settings
        .set_some("credentials", credentials.map(|field| field.value().into()));

    let image = Var::new("reference");
    let signers = attestors::convert(item, &image.read())?;
    if !signers.attestors.is_empty() && item.field("type").str()? != "Notary" {
        scope.notice(
            "where an image has a Sigstore bundle, the new policy reads that in place of its `.sig`",
        );
    }
    draft
        .settings
        .set_some("attestors", Some(Yaml::List(signers.attestors)));
    let is_skipped = or(skipped
        .iter()
        .map(|pattern| is_image(image.read(), pattern)));
    let list = Var::new("containers");
    let in_list = all(
        name("images").at(list.read()),
        &image,
        or([is_skipped, and(signers.tests)]),
    );
    let mut validation = Yaml::entry("expression", all(name("images"), &list, in_list));
    validation.set(
        "message",
        "An image is not signed by the required attestors.",
    );
    draft.body = vec![validation];
    Ok(())
}

/// Whether a classic pattern fits an image, to which Kyverno first adds its registry and its tag.
fn is_image(image: Expr, pattern: &str) -> Expr {
    if means_the_same_as_written(pattern) {
        return fits(image, pattern);
    }
    fits(
        query::full_reference(&image).unwrap_or_else(|| text("")),
        pattern,
    )
}

/// Whether a pattern is `*`, or a prefix that adding a registry or a tag to an image cannot affect.
fn means_the_same_as_written(pattern: &str) -> bool {
    let Some((host, path)) = pattern.strip_suffix('*').and_then(|it| it.split_once('/')) else {
        return pattern == "*";
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "./_-".contains(c);
    host.contains(['.', ':'])
        && host != "docker.io"
        && host.chars().all(|c| is_plain(c) || c == ':')
        && path.chars().all(is_plain)
}
