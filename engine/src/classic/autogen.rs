//! Deriving rules for Pod controllers from a rule for Pods.

use crate::schema::kinds::{CRON_JOB_TEMPLATE, POD_CONTROLLERS, TEMPLATE, pod_template};
use crate::select::{parse_kind, resource_filters};
use crate::{Arena, Compat, Value};

const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
const MAX_RULE_NAME: usize = 63;

/// Controllers that keep their Pod template in the same place.
pub(crate) struct Family<'a> {
    /// What the names of their rules start with.
    prefix: &'static str,
    /// The keys that lead to the Pod template.
    pub(crate) template: &'static [&'static str],
    pub(crate) kinds: Vec<&'a str>,
    /// Whether derived rules name each built-in controller with its group and version.
    qualifies_kinds: bool,
}

/// The controllers that a policy's rules are derived for.
pub(crate) fn families<'a>(policy: Value<'a>) -> Vec<Family<'a>> {
    let rules = policy.at(&["spec", "rules"]).items();
    // `v1/Pod` is derived from, but only where another kind is written plainly.
    let is_plain = |kind: &Value<'_>| {
        kind.as_str()
            .is_some_and(|kind| pod_template(kind).is_some())
    };
    let is_wanted = rules
        .iter()
        .flat_map(|rule| all_descriptions(*rule))
        .flat_map(kinds)
        .any(is_plain);
    if !is_wanted || !rules.iter().all(|rule| allows_autogen(*rule)) {
        return Vec::new();
    }
    let (cron_jobs, others) = match policy.at(&["metadata", "annotations", ANNOTATION]).as_str() {
        None | Some("all") => (vec!["CronJob"], POD_CONTROLLERS.to_vec()),
        Some("none" | "") => return Vec::new(),
        Some(listed) => listed.split(',').partition(|kind| *kind == "CronJob"),
    };
    let families = [
        Family {
            prefix: "autogen-",
            template: TEMPLATE,
            kinds: others,
            qualifies_kinds: false,
        },
        Family {
            prefix: "autogen-cronjob-",
            template: CRON_JOB_TEMPLATE,
            kinds: cron_jobs,
            qualifies_kinds: false,
        },
    ];
    families
        .into_iter()
        .filter(|family| !family.kinds.is_empty())
        .collect()
}

/// The `resources` blocks of a rule's `match` and `exclude`.
fn all_descriptions(rule: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    ["match", "exclude"]
        .into_iter()
        .flat_map(move |key| resource_filters(rule.at(&[key])))
}

fn kinds(description: Value<'_>) -> &[Value<'_>] {
    description.at(&["kinds"]).items()
}

/// Whether a `resources` block names the kind Pod. `Pod/exec` counts too, as it does for Kyverno.
fn names_pods(description: Value<'_>) -> bool {
    let mut targets = kinds(description)
        .iter()
        .filter_map(|kind| parse_kind(kind.as_str()?));
    targets.any(|target| target.kind == "Pod")
}

/// Whether a rule leaves autogen on. One that picks Pods by name or label, generates, or patches by
/// path turns it off for the whole policy.
fn allows_autogen(rule: Value<'_>) -> bool {
    let mutate = rule.at(&["mutate"]);
    let mut patches = mutate.at(&["foreach"]).items().iter().chain([&mutate]);
    rule.at(&["generate"]).entries().is_empty()
        && patches.all(|patch| patch.str_at(&["patchesJson6902"]).is_empty())
        && all_descriptions(rule).all(|description| {
            description.str_at(&["name"]).is_empty()
                && description.at(&["names"]).items().is_empty()
                && ["selector", "annotations"]
                    .iter()
                    .all(|key| description.at(&[key]).is_null())
                && !(kinds(description).len() > 1 && names_pods(description))
        })
}

impl<'a> Family<'a> {
    /// Makes derived rules name their kinds as this release does.
    pub(crate) fn with_compat(self, compat: Compat) -> Self {
        Family {
            qualifies_kinds: compat.classic_autogen_names_group_and_version(),
            ..self
        }
    }

    /// The name of a controller in a derived rule's `kinds`.
    fn kind_name(&self, arena: &'a Arena, kind: &'a str) -> &'a str {
        let api_version = match kind {
            _ if !self.qualifies_kinds => return kind,
            "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
            "CronJob" | "Job" => "batch/v1",
            "ReplicationController" => "v1",
            _ => return kind,
        };
        arena.format(format_args!("{api_version}/{kind}"))
    }

    /// The rule for these controllers, if `rule` is one for Pods.
    pub(crate) fn derive(&self, arena: &'a Arena, rule: Value<'a>) -> Option<Value<'a>> {
        let name = rule.str_at(&["name"]);
        let included = rule.at(&["match"]);
        let excluded = rule.at(&["exclude"]);
        let excludes_other_kinds = resource_filters(excluded).any(|d| !kinds(d).is_empty())
            && !resource_filters(excluded).any(names_pods);
        if is_derived(name) || !resource_filters(included).any(names_pods) || excludes_other_kinds {
            return None;
        }
        let name = arena.format(format_args!("{}{name}", self.prefix));
        let mut derived = self.move_patterns(arena, rule)?;
        derived = arena.with(
            derived,
            &["name"],
            Value::Str(&name[..name.floor_char_boundary(MAX_RULE_NAME)]),
        );
        derived = arena.with(derived, &["match"], self.retarget(arena, included));
        derived = arena.with(derived, &["exclude"], self.retarget(arena, excluded));
        let is_cel = !rule.at(&["validate", "cel"]).is_null();
        let roots = if is_cel {
            ["object", "oldObject"]
        } else {
            ["request.object", "request.oldObject"]
        };
        let template = self.template.join(".");
        let moves = ["spec", "metadata"].map(|part| {
            roots.map(|root| {
                (
                    format!("{root}.{part}"),
                    format!("{root}.{template}.{part}"),
                )
            })
        });
        Some(replace_text(arena, derived, moves.as_flattened()))
    }

    /// Moves the rule's patterns down to the Pod template. `None` for a rule that autogen leaves
    /// alone.
    fn move_patterns(&self, arena: &'a Arena, rule: Value<'a>) -> Option<Value<'a>> {
        let wrap = |pattern| arena.with(Value::Null, self.template, pattern);
        let each = |list: Value<'a>, change: &dyn Fn(Value<'a>) -> Value<'a>| {
            Value::List(arena.collect(list.items().iter().map(|item| change(*item))))
        };
        let edit = |value: Value<'a>, keys: &[&'a str], change: &dyn Fn(Value<'a>) -> Value<'a>| {
            match value.at(keys) {
                Value::Null => value,
                found => arena.with(value, keys, change(found)),
            }
        };
        let wrap_patch = |mutate| edit(mutate, &["patchStrategicMerge"], &wrap);
        let mut rule = edit(rule, &["validate", "pattern"], &wrap);
        rule = edit(rule, &["validate", "anyPattern"], &|patterns| {
            each(patterns, &wrap)
        });
        rule = edit(rule, &["mutate"], &wrap_patch);
        rule = edit(rule, &["mutate", "foreach"], &|loops| {
            each(loops, &wrap_patch)
        });
        rule.at(&["validate", "manifests"])
            .is_null()
            .then_some(rule)
    }

    /// Returns a `match` or `exclude` with these controllers in place of Pods.
    fn retarget(&self, arena: &'a Arena, selection: Value<'a>) -> Value<'a> {
        let controllers = Value::List(
            arena.collect(
                self.kinds
                    .iter()
                    .map(|kind| Value::Str(self.kind_name(arena, kind))),
            ),
        );
        // The rule for CronJobs keeps no other kind. The one for the other controllers does.
        let is_replaced = |description| {
            names_pods(description) || (self.kinds == ["CronJob"] && !kinds(description).is_empty())
        };
        let retarget_filter = |filter: Value<'a>| {
            if is_replaced(filter.at(&["resources"])) {
                arena.with(filter, &["resources", "kinds"], controllers)
            } else {
                filter
            }
        };
        let mut selection = retarget_filter(selection);
        for key in ["any", "all"] {
            if let Some(Value::List(filters)) = selection.get(key) {
                let filters = arena.collect(filters.iter().copied().map(retarget_filter));
                selection = arena.with(selection, &[key], Value::List(filters));
            }
        }
        selection
    }
}

/// Whether a rule's name says that autogen made it, as old Kyverno releases wrote into policies.
pub(crate) fn is_derived(rule_name: &str) -> bool {
    rule_name.starts_with("autogen-")
}

/// The name of the rule that a rule was derived from, or else its own.
pub(crate) fn origin(rule_name: &str) -> &str {
    rule_name
        .strip_prefix("autogen-cronjob-")
        .or(rule_name.strip_prefix("autogen-"))
        .unwrap_or(rule_name)
}

/// Replaces text in every string and key of `value`. Kyverno rewrites the whole rule in this way,
/// its messages included.
fn replace_text<'a>(arena: &'a Arena, value: Value<'a>, moves: &[(String, String)]) -> Value<'a> {
    let text = |text: &'a str| {
        if !text.contains("bject.") {
            return text;
        }
        let mut replaced = text.to_owned();
        for (from, to) in moves {
            replaced = replaced.replace(from, to);
        }
        arena.str(&replaced)
    };
    match value {
        Value::Str(found) => Value::Str(text(found)),
        Value::List(items) => {
            Value::List(arena.collect(items.iter().map(|item| replace_text(arena, *item, moves))))
        }
        Value::Map(map) => arena.map(
            arena.collect(
                map.entries()
                    .iter()
                    .map(|(key, child)| (text(key), replace_text(arena, *child, moves))),
            ),
        ),
        other => other,
    }
}
