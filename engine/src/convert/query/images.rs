//! The `images` variable. CEL's `image()` names Docker Hub and its short names differently, so the
//! parts are cut from the reference as the classic engine cuts them.

use crate::convert::Unsupported;
use crate::convert::expr::{
    self, Expr, Operator, TRUE, add, and, binary, choose, equal, has, not, or, text,
};
use crate::convert::scope::Scope;
use crate::convert::term::{Case, Term};
use crate::convert::types::{Class, Type};
use crate::image::is_container_list;

/// A reference whose first part is a host.
const HAS_REGISTRY: &str = "^(localhost|[^/]*[.:A-Z][^/]*)/";

/// The field `key` of `images`, of one of its lists, or of one image.
pub(super) fn field(parent: &Case, key: Expr, scope: &Scope<'_>) -> Result<Term, Unsupported> {
    if parent.of.class == Class::ImageList {
        return Ok(by_container_name(parent, key, scope).into());
    }
    let unknown = || {
        Unsupported::new(
            format!("{key} in `images` is not converted"),
            "use `image()` on the container's `image`",
        )
    };
    let key = key.as_text().ok_or_else(unknown)?;
    if parent.of.class == Class::Image {
        return part(&parent.value, key).map(Term::from).ok_or_else(unknown);
    }
    if !is_container_list(key) {
        return Ok(Term::NULL);
    }
    let list = Case::new(parent.value.clone(), Type::pod_template().field("spec").of).field(key);
    let has_items = binary(Operator::Greater, list.value.clone().size(), Expr::Int(0));
    let when = if list.when == TRUE {
        TRUE
    } else {
        and([list.when, has_items])
    };
    Ok(Case {
        when,
        value: list.value,
        of: Class::ImageList.into(),
    }
    .into())
}

/// The images of a list of containers.
pub(super) fn all_of(list: &Case) -> Case {
    let container = list.value.item_variable();
    let image = container.read().optional(text("image"), Class::Text);
    let images = expr::map(list.value.clone(), &container, has(image.clone()), image);
    Case::new(images, Type::list_of(Class::Image.into()))
}

fn by_container_name(list: &Case, name: Expr, scope: &Scope<'_>) -> Case {
    // The usual case: a loop over these containers asks for its own element's image.
    let own = scope.loops.iter().find(|each| {
        let over = if let Expr::OrValue(path, _) = &each.list.value {
            path
        } else {
            &each.list.value
        };
        *over == list.value && each.item.read().field("name") == name
    });
    let container = own.map_or_else(
        || {
            let container = list.value.item_variable();
            let named = expr::filter(
                list.value.clone(),
                &container,
                equal(container.read().field("name"), name.clone()),
            );
            named.optional(Expr::Int(0), Class::Map)
        },
        |each| each.item.read(),
    );
    let value = container.optional(text("image"), Class::Text);
    Case {
        when: has(value.clone()),
        value,
        of: Class::Image.into(),
    }
}

/// An image with its registry, and with its digest or else its tag.
pub(in crate::convert) fn full_reference(image: &Expr) -> Option<Expr> {
    part(image, "reference").map(|case| case.value)
}

/// One part of an image reference, or `None` if `key` names none.
fn part(image: &Expr, key: &str) -> Option<Case> {
    let piece = |whole: Expr, separator, index| {
        whole
            .method("split", [text(separator)])
            .at(Expr::Int(index))
    };
    let has_registry = image.clone().matches(HAS_REGISTRY);
    let registry = choose(
        has_registry.clone(),
        piece(image.clone(), "/", 0),
        text("docker.io"),
    );
    let after_registry = image
        .clone()
        .method("split", [text("/"), Expr::Int(2)])
        .at(Expr::Int(1));
    let path =
        choose(has_registry, after_registry, image.clone()).method("find", [text("^[^:@]*")]);
    let has_digest = image.clone().method("contains", [text("@")]);
    let digest = piece(image.clone(), "@", 1);
    let suffix = piece(image.clone(), "@", 0).method("find", [text(":[^:/]+$")]);
    let has_tag = not(equal(suffix.clone(), text("")));
    // An image with only a digest has no tag. To read it is an error, as it is in a classic rule.
    let tag = choose(
        or([has_tag.clone(), has_digest.clone()]),
        suffix.method("substring", [Expr::Int(1)]),
        text("latest"),
    );
    let is_tagged = or([not(has_digest.clone()), has_tag]);
    let repository = add(add(registry.clone(), text("/")), path.clone());
    let (when, value) = match key {
        "registry" => (TRUE, registry),
        "path" => (TRUE, path),
        "name" => (TRUE, path.method("find", [text("[^/]*$")])),
        "tag" => (is_tagged, tag),
        "digest" => (has_digest, digest),
        "reference" => (
            TRUE,
            add(
                repository,
                choose(has_digest, add(text("@"), digest), add(text(":"), tag)),
            ),
        ),
        "referenceWithTag" => (
            TRUE,
            add(add(repository, text(":")), choose(is_tagged, tag, text(""))),
        ),
        _ => return None,
    };
    Some(Case {
        when,
        value,
        of: Type::name(),
    })
}
