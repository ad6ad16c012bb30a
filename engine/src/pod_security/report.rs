//! Offences as Kyverno's message and report properties have them.

use std::fmt;

use super::controls::{APP_ARMOR, HOST_PROBES};
use super::pod::{Inspection, Offence, Wrong};
use crate::image::Image;
use crate::{Value, Violation, go};

/// Groups the offences by control. Each group comes with its first offence.
fn by_control<'i, 'a>(
    inspection: &'i Inspection<'a>,
) -> impl Iterator<Item = (&'i Offence<'a>, &'i [Offence<'a>])> {
    inspection
        .offences
        .chunk_by(|a, b| a.control.id == b.control.id)
        .filter_map(|all| Some((all.first()?, all)))
}

/// The end of a failure's message.
pub(super) struct Reasons<'i, 'a>(pub &'i Inspection<'a>);

impl fmt::Display for Reasons<'_, '_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (first, offences) in by_control(self.0) {
            let is_annotation = |offence: &Offence<'_>| offence.path.starts_with("metadata");
            let is_plural = first.control.id == APP_ARMOR
                && offences.len() > 1
                && offences.iter().any(is_annotation);
            let ending = if is_plural { "s" } else { "" };
            write!(
                out,
                "(Forbidden reason: {}{ending}, field error list: [",
                first.control.reason
            )?;
            for (at, offence) in offences
                .iter()
                .filter(|offence| offence.control.id != HOST_PROBES)
                .enumerate()
            {
                out.write_str(if at == 0 { "" } else { ", " })?;
                match offence.path.strip_prefix("spec") {
                    Some(rest) => write!(out, "{}{rest}", self.0.pod.spec_path)?,
                    // Kyverno gives annotations this path whatever the kind, even in a Pod.
                    None => write!(out, "spec.template.{}", offence.path)?,
                }
                match offence.wrong {
                    Wrong::Missing => out.write_str(": Required value")?,
                    Wrong::Present | Wrong::Value(Value::Str("")) => {
                        out.write_str(": Forbidden")?
                    }
                    Wrong::Value(value) => write!(
                        out,
                        " is forbidden, forbidden values found: {}",
                        go::fmt::value(value)
                    )?,
                }
            }
            out.write_str("])")?;
        }
        Ok(())
    }
}

/// The properties that Kyverno adds to the result in a policy report.
pub(super) fn properties<'a>(
    inspection: &Inspection<'a>,
    (level, version): &'a (String, String),
) -> &'a [(&'a str, &'a str)] {
    let arena = inspection.arena;
    let ids: Vec<_> = by_control(inspection)
        .map(|(first, _)| first.control.id)
        .collect();
    let details = by_control(inspection).map(|(first, offences)| {
        let images =
            arena.collect(blamed(offences).map(|image| Value::Str(in_full(inspection, image))));
        let images = if images.is_empty() {
            Value::Null
        } else {
            Value::List(images)
        };
        arena.map(&[
            ("ID", Value::Str(first.control.id)),
            ("Name", Value::Str(first.control.name)),
            ("Images", images),
        ])
    });
    let details = arena.format(format_args!("{}", Value::List(arena.collect(details))));
    arena.slice(&[
        ("controls", arena.str(&ids.join(","))),
        ("controlsJSON", details),
        ("standard", level),
        ("version", version),
    ])
}

/// The images that Kyverno names for one control: those behind its first kind of offence.
fn blamed<'a>(offences: &[Offence<'a>]) -> impl Iterator<Item = &'a str> {
    let is_missing = |offence: &Offence<'_>| matches!(offence.wrong, Wrong::Missing);
    let is_drop = |offence: &Offence<'_>| offence.path.ends_with(".drop");
    let has_explicit = offences
        .iter()
        .any(|offence| offence.holder.position.is_some() && !is_missing(offence));
    let has_drop = offences.iter().any(is_drop);
    let blamed = offences
        .iter()
        .filter(move |offence| match offence.control.id {
            "hostPorts" | "seLinuxOptions" | HOST_PROBES => false,
            "capabilities_restricted" => is_drop(offence) == has_drop,
            "runAsNonRoot" => is_missing(offence) != has_explicit,
            _ => true,
        });
    blamed
        .filter(|offence| offence.holder.position.is_some())
        .map(|offence| offence.holder.value.str_at(&["image"]))
}

/// An image reference with its registry, and its digest or tag.
fn in_full<'a>(inspection: &Inspection<'a>, text: &'a str) -> &'a str {
    Image::parse(text).map_or(
        text,
        |Image {
             registry,
             path,
             tag,
             digest,
             ..
         }| {
            let (mark, version) = if digest.is_empty() {
                (':', tag)
            } else {
                ('@', digest)
            };
            inspection
                .arena
                .format(format_args!("{registry}/{path}{mark}{version}"))
        },
    )
}

/// The offences as fields of the judged object.
pub(super) fn violations<'a>(inspection: &Inspection<'a>) -> &'a [Violation<'a>] {
    let arena = inspection.arena;
    let spec_path = inspection.pod.spec_path;
    arena.collect(inspection.offences.iter().map(|offence| {
        let path = match offence.path.strip_prefix("spec") {
            Some(rest) => format!("{spec_path}{rest}")
                .replace(['.', '['], "/")
                .replace(']', ""),
            None => {
                let owner = spec_path
                    .strip_suffix("spec")
                    .unwrap_or_default()
                    .replace("jobTemplate.spec.template", "jobTemplate");
                owner.replace('.', "/") + "metadata/annotations"
            }
        };
        Violation {
            checks: &[],
            path: arena.format(format_args!("/{path}/")),
            container: offence
                .holder
                .position
                .map_or("", |_| offence.holder.value.str_at(&["name"])),
            found: match offence.wrong {
                Wrong::Value(Value::Str("nil")) | Wrong::Missing | Wrong::Present => None,
                Wrong::Value(value) => Some(value),
            },
            expected: arena.format(format_args!(
                "what the Pod Security control {} allows",
                offence.control.id
            )),
        }
    }))
}
