//! A Pod as the controls see it, and the offences that they find in it.

use std::fmt::Display;

use bumpalo::collections::Vec;

use super::controls::Control;
use crate::schema::kinds::{CONTAINER_LISTS, POD_CONTROLLERS, TEMPLATE};
use crate::{Arena, Value};

/// The parts of a Pod, or of a controller's template, that the controls read.
#[derive(Clone, Copy)]
pub(super) struct Pod<'a> {
    /// The path to the Pod's spec in the judged object.
    pub spec_path: &'static str,
    pub spec: Value<'a>,
    pub annotations: Value<'a>,
    pub containers: &'a [Holder<'a>],
}

/// What has a `securityContext`: a container, or the Pod's spec.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    /// A container's list, and its index there.
    pub position: Option<(&'static str, usize)>,
    pub value: Value<'a>,
    pub context: Value<'a>,
}

impl<'a> Holder<'a> {
    pub(super) fn new(position: Option<(&'static str, usize)>, value: Value<'a>) -> Self {
        Holder {
            position,
            value,
            context: value.at(&["securityContext"]),
        }
    }
}

impl<'a> Pod<'a> {
    /// The Pod that `object` is, or has a template for.
    pub(super) fn of(arena: &'a Arena, object: Value<'a>) -> Option<Self> {
        let (spec_path, annotated) = match object.str_at(&["kind"]) {
            "Pod" => ("spec", object),
            kind if POD_CONTROLLERS.contains(&kind) => ("spec.template.spec", object.at(TEMPLATE)),
            // Kyverno reads the annotations of the Job here, and not those of its Pods.
            "CronJob" => (
                "spec.jobTemplate.spec.template.spec",
                object.at(&["spec", "jobTemplate"]),
            ),
            _ => return None,
        };
        let spec = spec_path
            .split('.')
            .fold(object, |value, key| value.at(&[key]));
        let containers = CONTAINER_LISTS.into_iter().flat_map(|list| {
            spec.at(&[list])
                .items()
                .iter()
                .enumerate()
                .map(move |(at, value)| Holder::new(Some((list, at)), *value))
        });
        let annotations = annotated.at(&["metadata", "annotations"]);
        Some(Pod {
            spec_path,
            spec,
            annotations,
            containers: arena.collect(containers),
        })
    }

    pub(super) fn holder(&self) -> Holder<'a> {
        Holder::new(None, self.spec)
    }

    /// The Pod's spec, then each container.
    pub(super) fn holders(self) -> impl Iterator<Item = Holder<'a>> {
        std::iter::once(self.holder()).chain(self.containers.iter().copied())
    }
}

/// What is wrong with a field.
#[derive(Clone, Copy)]
pub(super) enum Wrong<'a> {
    Missing,
    Present,
    Value(Value<'a>),
}

/// One field that breaks one control.
#[derive(Clone, Copy)]
pub(super) struct Offence<'a> {
    pub control: &'static Control,
    pub holder: Holder<'a>,
    /// The field as it would be in a Pod, such as `spec.containers[0].ports[1].hostPort`.
    pub path: &'a str,
    pub wrong: Wrong<'a>,
}

/// Some controls' findings on one Pod.
pub(super) struct Inspection<'a> {
    pub arena: &'a Arena,
    pub pod: Pod<'a>,
    pub minor: u32,
    /// In the order of the controls.
    pub offences: Vec<'a, Offence<'a>>,
    /// The first field that has the wrong type, which must not pass for absent.
    pub malformed: Option<&'a str>,
}

impl<'a> Inspection<'a> {
    pub(super) fn of(
        arena: &'a Arena,
        pod: Pod<'a>,
        minor: u32,
        controls: impl Iterator<Item = &'static Control>,
    ) -> Self {
        let mut inspection = Inspection {
            arena,
            pod,
            minor,
            offences: arena.vec(),
            malformed: None,
        };
        for control in controls {
            (control.inspect)(&mut Inspector {
                control,
                pod,
                minor,
                inspection: &mut inspection,
            });
        }
        inspection
    }
}

/// The handle through which one control reads a Pod and reports offences.
pub(super) struct Inspector<'i, 'a> {
    pub pod: Pod<'a>,
    pub minor: u32,
    control: &'static Control,
    inspection: &'i mut Inspection<'a>,
}

impl<'a> Inspector<'_, 'a> {
    pub(super) fn arena(&self) -> &'a Arena {
        self.inspection.arena
    }

    pub(super) fn has_reported(&self) -> bool {
        self.inspection
            .offences
            .last()
            .is_some_and(|offence| offence.control.id == self.control.id)
    }

    pub(super) fn report(&mut self, holder: Holder<'a>, field: impl Display, wrong: Wrong<'a>) {
        let path = match holder.position {
            Some((list, at)) => self
                .arena()
                .format(format_args!("spec.{list}[{at}].{field}")),
            None => self.arena().format(format_args!("spec.{field}")),
        };
        self.inspection.offences.push(Offence {
            control: self.control,
            holder,
            path,
            wrong,
        });
    }

    pub(super) fn report_annotation(&mut self, key: &str, value: Value<'a>) {
        let path = self
            .arena()
            .format(format_args!("metadata.annotations[{key}]"));
        let holder = self.pod.holder();
        self.inspection.offences.push(Offence {
            control: self.control,
            holder,
            path,
            wrong: Wrong::Value(value),
        });
    }

    /// The field at the end of `keys`, if it is set and has the type of `like`.
    pub(super) fn read(
        &mut self,
        from: Value<'a>,
        keys: &[&str],
        like: Value<'_>,
    ) -> Option<Value<'a>> {
        let value = Some(from.at(keys)).filter(|value| !value.is_null())?;
        let arena = self.arena();
        let found = value.type_name();
        let wanted = like.type_name();
        if found != wanted {
            let describe =
                || arena.format(format_args!("{} is {found}, not {wanted}", keys.join(".")));
            self.inspection.malformed.get_or_insert_with(describe);
        }
        (found == wanted).then_some(value)
    }

    /// Reports a field of a security context if it is set to something that is not `allowed`.
    pub(super) fn limit(&mut self, holder: Holder<'a>, keys: &[&str], allowed: &[Value<'_>]) {
        let found = allowed
            .first()
            .and_then(|like| self.read(holder.context, keys, *like));
        if let Some(found) = found.filter(|found| !allowed.iter().any(|allowed| allowed == found)) {
            self.report(
                holder,
                format_args!("securityContext.{}", keys.join(".")),
                Wrong::Value(found),
            );
        }
    }
}
