//! Turning a policy for Pods into one for the controllers that make Pods.

use super::matching::MatchResources;
use crate::Compat;
use crate::policy::{Node, Parsed};
use crate::schema::kinds::{CRON_JOB_TEMPLATE, TEMPLATE};

/// A path at which controllers keep their Pod template, with the controllers that do.
pub(super) struct Template {
    /// The keys that lead from the controller to the template.
    pub(super) keys: &'static [&'static str],
    /// Each controller's group and plural.
    controllers: &'static [(&'static str, &'static str)],
}

static TEMPLATES: [Template; 2] = [
    Template {
        keys: TEMPLATE,
        controllers: &[
            ("apps", "daemonsets"),
            ("apps", "deployments"),
            ("apps", "replicasets"),
            ("apps", "statefulsets"),
            ("batch", "jobs"),
        ],
    },
    Template {
        keys: CRON_JOB_TEMPLATE,
        controllers: &[("batch", "cronjobs")],
    },
];

/// The fields of `object` that autogen points at the Pod template, which differ between families.
#[derive(Clone, Copy)]
pub(super) enum MovedFields {
    SpecAndMetadata,
    /// The rest of `metadata`, such as the name, stays the controller's.
    SpecLabelsAndAnnotations,
}

impl Template {
    /// Rewrites an expression about a Pod to read the Pod template. Kyverno replaces text, so string
    /// literals and messages change too, and `object.?spec` does not.
    pub(super) fn rewrite(&self, text: &str, fields: MovedFields, compat: Compat) -> String {
        let text = self.redirect(text, "spec", |_| false);
        match fields {
            MovedFields::SpecAndMetadata if compat.cel_autogen_keeps_own_namespace() => {
                self.redirect(&text, "metadata", starts_with_namespace)
            }
            MovedFields::SpecAndMetadata => self.redirect(&text, "metadata", |_| false),
            MovedFields::SpecLabelsAndAnnotations => {
                let text = self.redirect(&text, "metadata.labels", |_| false);
                self.redirect(&text, "metadata.annotations", |_| false)
            }
        }
    }

    /// Points one field of `object` and `oldObject` at the template, except where `stays` accepts
    /// the text that follows the field.
    fn redirect(&self, text: &str, field: &str, stays: fn(&str) -> bool) -> String {
        let mut text = text.to_owned();
        for root in ["object", "oldObject"] {
            let written = format!("{root}.{field}");
            let moved = format!("{root}.{}.{field}", self.keys.join("."));
            let mut parts = text.split(&written);
            let mut rewritten = parts.next().unwrap_or_default().to_owned();
            for following in parts {
                rewritten.push_str(if stays(following) { &written } else { &moved });
                rewritten.push_str(following);
            }
            text = rewritten;
        }
        text
    }
}

/// Whether the text starts by selecting the field `namespace`, and not one with a longer name.
fn starts_with_namespace(text: &str) -> bool {
    text.strip_prefix(".namespace").is_some_and(|rest| {
        !rest.starts_with(|next: char| next.is_ascii_alphanumeric() || next == '_')
    })
}

/// Works out the constraints under which a policy for Pods also applies to controllers, one set for
/// each template. There are none if autogen does not apply to these constraints.
pub(super) fn controllers(
    autogen: &Node<'_>,
    pods: &MatchResources,
) -> Parsed<Vec<(&'static Template, MatchResources)>> {
    autogen.expect_fields("podControllers validatingAdmissionPolicy mutatingAdmissionPolicy")?;
    let settings = autogen.field("podControllers");
    settings.expect_fields("controllers")?;
    let chosen = settings
        .optional("controllers")
        .as_ref()
        .map(controller_names)
        .transpose()?;
    if !pods.allows_autogen(autogen.compat) {
        return Ok(Vec::new());
    }
    let wanted =
        |(_, plural): &(&str, &str)| chosen.as_ref().is_none_or(|chosen| chosen.contains(plural));
    let covered = TEMPLATES.iter().filter_map(|template| {
        let types: Vec<_> = template
            .controllers
            .iter()
            .copied()
            .filter(wanted)
            .collect();
        (!types.is_empty()).then(|| (template, pods.retargeted(&types)))
    });
    Ok(covered.collect())
}

/// Reads the list of controllers, and warns of those that autogen does not know.
fn controller_names<'a>(list: &Node<'a>) -> Parsed<Vec<&'a str>> {
    let names = list.each(Node::str)?;
    let known: Vec<_> = TEMPLATES
        .iter()
        .flat_map(|template| template.controllers)
        .map(|(_, plural)| *plural)
        .collect();
    let unknown: Vec<_> = names
        .iter()
        .copied()
        .filter(|name| !known.contains(name))
        .collect();
    if !unknown.is_empty() {
        list.warn(format!(
            "autogen ignores {}; it knows {}",
            unknown.join(", "),
            known.join(", ")
        ));
    }
    Ok(names)
}
