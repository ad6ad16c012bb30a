//! The tests that controls are made of, each of which honours `exclude`.

use crate::convert::Unsupported;
use crate::convert::expr::{
    EMPTY_LIST, EMPTY_MAP, Expr, FALSE, TRUE, Var, all, and, equal, is_in, not, or, text, texts,
};
use crate::convert::scope::Scope;
use crate::convert::strings::fits;
use crate::convert::term::Case;
use crate::convert::types::Type;

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
const PROFILES: [&str; 2] = ["RuntimeDefault", "Localhost"];
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// One entry of `exclude`.
pub(super) struct Exclusion {
    pub(super) control: String,
    pub(super) images: Vec<String>,
    pub(super) field: String,
    pub(super) values: Vec<String>,
}

/// What has fields that a control restricts: the Pod's spec, or a container.
pub(super) struct Holder {
    pub(super) value: Case,
    /// The list that a container is in.
    pub(super) list: Option<&'static str>,
}

/// The conversion of one control.
pub(super) struct Control<'c> {
    pub(super) spec: &'c Case,
    pub(super) minor: u32,
    pub(super) exclusions: Vec<&'c Exclusion>,
}

impl Control<'_> {
    pub(super) fn pod(&self) -> Holder {
        Holder {
            value: self.spec.clone(),
            list: None,
        }
    }

    pub(super) fn containers(&self, test: impl Fn(&Holder) -> Expr) -> Expr {
        and(CONTAINER_LISTS.map(|list| {
            let containers = self.spec.field(list);
            let container = Var::new("container");
            let holder = Holder {
                value: Case::new(container.read(), containers.of.item()),
                list: Some(list),
            };
            all(containers.or_else(EMPTY_LIST), &container, test(&holder))
        }))
    }

    pub(super) fn everywhere(&self, test: impl Fn(&Holder) -> Expr) -> Expr {
        and([test(&self.pod()), self.containers(&test)])
    }

    /// `test`, unless the Pod is for Windows, where the standard does not ask for control.
    pub(super) fn on_linux(&self, test: Expr) -> Expr {
        let is_windows = equal(self.spec.path("os.name").or_else(text("")), text("windows"));
        or([and([Expr::Bool(self.minor >= 25), is_windows]), test])
    }

    /// Whether an exclusion covers an offence in `field`. `are_listed` tests the offending values.
    pub(super) fn is_excused(
        &self,
        holder: &Holder,
        field: &str,
        are_listed: &dyn Fn(&[String]) -> Expr,
    ) -> Expr {
        let path = holder.list.map_or_else(
            || format!("spec.{field}"),
            |list| format!("spec.{list}[*].{field}"),
        );
        let relevant = self
            .exclusions
            .iter()
            .filter(|exclusion| exclusion.images.is_empty() == holder.list.is_none());
        or(relevant.map(|exclusion| {
            let image = || {
                fits_any(
                    holder.value.field("image").or_else(text("")),
                    &exclusion.images,
                )
            };
            let is_value = match exclusion.field.as_str() {
                "" => TRUE,
                written if written == path => are_listed(&exclusion.values),
                _ => FALSE,
            };
            and([if holder.list.is_some() { image() } else { TRUE }, is_value])
        }))
    }

    /// Whether `found`, which stands at `field`, is absent, passes `test`, or is excused.
    fn accepts(&self, holder: &Holder, field: &str, found: &Case, test: Expr) -> Expr {
        let is_excused =
            self.is_excused(holder, field, &|values| fits_any(found.as_text(), values));
        or([not(found.when.clone()), test, is_excused])
    }

    pub(super) fn restrict(
        &self,
        holder: &Holder,
        field: &str,
        test: impl Fn(&Case) -> Expr,
    ) -> Expr {
        let found = holder.value.path(field);
        self.accepts(holder, field, &found, test(&found))
    }

    pub(super) fn limit(&self, holder: &Holder, field: &str, allowed: Vec<Expr>) -> Expr {
        self.restrict(holder, field, |found| {
            is_in(found.value.clone(), Expr::List(allowed.clone()))
        })
    }

    /// Restricts `field` in each item of `list`.
    pub(super) fn each_item(
        &self,
        holder: &Holder,
        list: &str,
        field: &str,
        test: impl Fn(&Case) -> Expr,
    ) -> Expr {
        let items = holder.value.path(list);
        let item = items.value.item_variable();
        let found = Case::new(item.read(), items.of.item()).field(field);
        all(
            items.or_else(EMPTY_LIST),
            &item,
            self.accepts(holder, &format!("{list}[*].{field}"), &found, test(&found)),
        )
    }

    /// Whether every seccomp or AppArmor `profile` that is set confines its containers.
    pub(super) fn confined(&self, profile: &str) -> Expr {
        let field = format!("securityContext.{profile}.type");
        self.everywhere(|holder| {
            let found = holder.value.field("securityContext").field(profile);
            let kind = found.field("type").or_else(text(""));
            let is_excused = self.is_excused(holder, &field, &|values| {
                or([
                    equal(kind.clone(), text("")),
                    fits_any(kind.clone(), values),
                ])
            });
            or([
                not(found.when),
                is_in(kind.clone(), texts(PROFILES)),
                is_excused,
            ])
        })
    }

    pub(super) fn adds_only(&self, holder: &Holder, allowed: &str) -> Expr {
        const FIELD: &str = "securityContext.capabilities.add";
        let each_is = |listed: &[String]| {
            let capability = Var::new("capability");
            let is_allowed = or([
                is_in(capability.read(), texts(allowed.split(' '))),
                fits_any(capability.read(), listed),
            ]);
            all(
                holder.value.path(FIELD).or_else(EMPTY_LIST),
                &capability,
                is_allowed,
            )
        };
        or([each_is(&[]), self.is_excused(holder, FIELD, &each_is)])
    }

    pub(super) fn app_armor_annotations(&self, scope: &Scope<'_>) -> Expr {
        // For a CronJob, Kyverno reads the annotations of the Job and not those of its Pods.
        let object = scope.object().value;
        let owner = scope.by_template(&object, |keys| {
            keys.iter()
                .take(2)
                .fold(object.clone(), |value, key| value.field(key))
        });
        let annotations = Case::new(owner, Type::pod_template())
            .path("metadata.annotations")
            .or_else(EMPTY_MAP);
        let annotations = scope.define("podAnnotations", annotations);
        let key = Var::new("key");
        let profile = annotations.clone().at(key.read());
        let excused = self
            .exclusions
            .iter()
            .filter(|exclusion| exclusion.images.is_empty())
            .map(|exclusion| {
                match exclusion
                    .field
                    .strip_prefix("metadata.annotations[")
                    .and_then(|rest| rest.strip_suffix(']'))
                {
                    Some(written) => and([
                        fits_digits(key.read(), written),
                        fits_any(profile.clone(), &exclusion.values),
                    ]),
                    None => Expr::Bool(exclusion.field.is_empty()),
                }
            });
        let tests = [
            not(key
                .read()
                .method("startsWith", [text(APP_ARMOR_ANNOTATION)])),
            is_in(profile.clone(), texts(["", "runtime/default"])),
            profile.clone().method("startsWith", [text("localhost/")]),
        ];
        all(annotations, &key, or(tests.into_iter().chain(excused)))
    }

    /// Kyverno lets an exclusion for the Pod's own fields excuse one container too, which is harmless
    /// only if every container is excused anyway.
    pub(super) fn refuse_lone_pod_exclusion(&self) -> Result<(), Unsupported> {
        let whole = |images: &[&str]| {
            self.exclusions
                .iter()
                .any(|exclusion| exclusion.field.is_empty() && exclusion.images == images)
        };
        if whole(&[]) && !whole(&["*"]) {
            return Err(Unsupported::new(
                "without `images`, Kyverno excuses a missing setting in exactly one container",
                "add the same exclusion with `images: [\"*\"]`, or name a `restrictedField`",
            ));
        }
        Ok(())
    }
}

pub(super) fn fits_any(subject: Expr, patterns: &[String]) -> Expr {
    or(patterns
        .iter()
        .map(|pattern| fits(subject.clone(), pattern)))
}

/// Whether `key` is `written` with digits for each `*`, which is how Kyverno reads a field's path.
fn fits_digits(key: Expr, written: &str) -> Expr {
    if written.contains(|c: char| c.is_ascii_digit()) {
        return FALSE;
    }
    key.matches(&format!(
        "^{}$",
        regex::escape(written).replace(r"\*", r"\d+")
    ))
}
