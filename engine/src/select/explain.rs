//! Says which filter of a classic `match` or `exclude` decided, and what it saw.

use super::filter::{Candidate, Criterion, Filter, Unmet};
use crate::Value;
use crate::explain::{Entry, Observation, ReasonLog};

/// Logs the filters that decided whether a selection `matched`. `test` tests one filter.
#[cold]
pub(super) fn log_filters<'a>(
    log: &ReasonLog,
    filters: &[Filter],
    matched: bool,
    candidate: Candidate<'_, 'a>,
    test: impl Fn(&Filter) -> Unmet<'a>,
) {
    let mut entries = Vec::new();
    for filter in filters {
        match test(filter) {
            Ok(None) if matched => entries.push(Entry {
                path: filter.path.clone(),
                holds: Some(true),
                ..Entry::default()
            }),
            Ok(Some(criterion)) if !matched => entries.extend(unmet(filter, criterion, candidate)),
            _ => {}
        }
    }
    // Beside a filter that is for this kind, those for other kinds explain nothing.
    let is_for_this_kind = entries.iter().any(|entry| !entry.is_about_type);
    for entry in entries {
        if !(is_for_this_kind && entry.is_about_type) {
            log.add(entry);
        }
    }
}

/// Describes a criterion that the object fails. An empty filter has nothing to describe.
fn unmet(filter: &Filter, criterion: Criterion, candidate: Candidate<'_, '_>) -> Option<Entry> {
    let run = candidate.run;
    let object = candidate.object;
    let (key, seen) = match criterion {
        Criterion::NotEmpty => return None,
        Criterion::User => return Some(unmet_user(filter, candidate)),
        Criterion::Kinds => {
            let of = run.request.resource_type;
            let kind = format!("{}/{}/{}", of.api_version(), of.kind, of.subresource);
            (
                "kinds",
                Observation::text("kind", kind.trim_end_matches('/')),
            )
        }
        Criterion::Operations => (
            "operations",
            Observation::text("operation", candidate.operation.as_str()),
        ),
        Criterion::Name => ("name", Observation::text("name", candidate.name())),
        Criterion::Names => ("names", Observation::text("name", candidate.name())),
        Criterion::Namespaces => (
            "namespaces",
            Observation::text("namespace", candidate.namespace()),
        ),
        Criterion::Annotations => (
            "annotations",
            Observation::metadata("annotations", object, "annotations"),
        ),
        Criterion::Selector => (
            "selector",
            Observation::metadata("labels", object, "labels"),
        ),
        Criterion::NamespaceSelector if candidate.is_namespace() => (
            "namespaceSelector",
            Observation::text("kind, which this never matches", "Namespace"),
        ),
        Criterion::NamespaceSelector => {
            let namespace = run.namespace_object().unwrap_or_default();
            (
                "namespaceSelector",
                Observation::metadata("the namespace's labels", namespace, "labels"),
            )
        }
    };
    Some(Entry {
        path: filter.path.join("resources").join(key),
        holds: Some(false),
        seen: vec![seen],
        is_about_type: criterion == Criterion::Kinds && !filter.path.has_key("exclude"),
        ..Entry::default()
    })
}

fn unmet_user(filter: &Filter, candidate: Candidate<'_, '_>) -> Entry {
    let arena = candidate.run.arena;
    let user = candidate.run.request.inputs.user.as_ref();
    let mut seen = vec![Observation::text(
        "user",
        user.map_or("", |it| &it.username),
    )];
    if let Some(user) = user {
        let lists = [
            ("groups", &user.groups),
            ("roles", &user.roles),
            ("clusterRoles", &user.cluster_roles),
        ];
        for (label, names) in lists {
            let names = arena.collect(names.iter().map(|name| Value::Str(name)));
            seen.push(Observation::new(label, Some(Value::List(names))));
        }
    }
    Entry {
        path: filter.path.clone(),
        holds: Some(false),
        seen,
        ..Entry::default()
    }
}
