//! The types that a cluster serves, and the names that people call them.

use std::fmt;
use std::sync::Arc;

use kyverno_engine::{ResourceType, split_api_version};

use crate::base::phrases::did_you_mean;
use crate::model::coverage::Gap;

/// One version of an API group. The core group's name is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupVersion {
    pub group: String,
    pub version: String,
}

impl GroupVersion {
    pub fn new(group: &str, version: &str) -> Self {
        GroupVersion {
            group: group.into(),
            version: version.into(),
        }
    }

    /// Whether this is what an `apiVersion` names.
    pub fn is(&self, api_version: &str) -> bool {
        split_api_version(api_version) == (self.group.as_str(), self.version.as_str())
    }

    /// Returns the gap that is left when this group is unavailable and a rule needs it.
    pub fn gap(&self) -> Gap {
        Gap::new(
            format!("the API group {self} is unavailable"),
            "see `kubectl get apiservices` for the cause",
        )
    }
}

impl fmt::Display for GroupVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.group.is_empty() { "" } else { "/" };
        write!(formatter, "{}{separator}{}", self.group, self.version)
    }
}

/// What can be done with a type, and the other names that it goes by.
#[derive(Clone, Debug, Default)]
pub struct Traits {
    pub verbs: Option<Vec<String>>,
    pub short_names: Option<Vec<String>>,
    pub categories: Option<Vec<String>>,
}

/// One version of one type.
#[derive(Clone, Debug)]
pub struct Served {
    pub resource_type: Arc<ResourceType>,
    pub singular: String,
    pub traits: Traits,
}

impl Served {
    pub fn is_listable(&self) -> bool {
        self.has_verb("list")
    }

    /// Whether its objects are stored. Those that cannot be watched, such as PodMetrics, are made
    /// up for each request and never pass admission.
    pub fn is_stored(&self) -> bool {
        self.has_verb("watch")
    }

    /// Whether it is one of Kubernetes' own types, to judge by its group.
    pub fn is_built_in(&self) -> bool {
        let group = &self.resource_type.group;
        !group.contains('.') || group.ends_with(".k8s.io")
    }

    /// Returns this type's [`storage_of`].
    pub fn storage(&self) -> (&str, &str) {
        storage_of(&self.resource_type)
    }

    fn has_verb(&self, wanted: &str) -> bool {
        let mut verbs = self.traits.verbs.iter().flatten();
        verbs.any(|verb| verb == wanted)
    }

    /// Whether `name` is the kind, the plural or the singular, in any case.
    fn has_name(&self, name: &str) -> bool {
        let ResourceType { kind, plural, .. } = &*self.resource_type;
        [kind, plural, &self.singular]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Whether `name` is a short name, such as `po`, or a category, such as `all`.
    fn has_nickname(&self, name: &str) -> bool {
        let Traits {
            short_names,
            categories,
            ..
        } = &self.traits;
        short_names
            .iter()
            .chain(categories)
            .flatten()
            .any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Whether this type is in the group, or the group and version, that `qualifier` names.
    fn is_in(&self, qualifier: Qualifier<'_>) -> bool {
        let ResourceType { group, version, .. } = &*self.resource_type;
        match qualifier {
            Qualifier::None => true,
            Qualifier::Before(text) => text == group || text == self.resource_type.api_version(),
            Qualifier::After(text) => {
                let (own_version, own_group) = text.split_once('.').unwrap_or((text, ""));
                text == group || (own_version == version && own_group == group)
            }
        }
    }
}

/// Returns a group and a plural that are the same for all types that show the same stored objects:
/// the versions of a type, and Events in their two groups.
pub fn storage_of(resource_type: &ResourceType) -> (&str, &str) {
    match (resource_type.group.as_str(), resource_type.plural.as_str()) {
        ("events.k8s.io", "events") => ("", "events"),
        other => other,
    }
}

/// What stands beside a type's name to say which group is meant.
#[derive(Clone, Copy)]
enum Qualifier<'a> {
    None,
    /// As in `apps/v1/Deployment`.
    Before(&'a str),
    /// As in `deployments.apps` or `deployments.v1.apps`.
    After(&'a str),
}

/// Which of a type's names can stand in some place.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// `Pod`, as in a classic rule.
    Kind,
    /// `pods`, as in a CEL policy.
    Plural,
    /// Both, as in a flag.
    Either,
}

/// Every type that a cluster serves. Within a group, the server's preferred version comes first.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub served: Vec<Served>,
    /// Groups that the server has, and could not describe.
    pub unavailable: Vec<GroupVersion>,
}

impl Catalog {
    /// Finds the type with this kind or plural. A policy may leave `api_version` empty, and then
    /// gets the first type of that name.
    pub fn find(&self, api_version: &str, name: &str) -> Option<&Served> {
        let wanted = split_api_version(api_version);
        self.served.iter().find(|served| {
            let ResourceType {
                group,
                version,
                kind,
                plural,
                ..
            } = &*served.resource_type;
            (plural == name || kind == name)
                && (api_version.is_empty() || wanted == (group, version))
        })
    }

    /// Returns every type that `text` names: `Pod`, `pods`, `po`, `deployments.apps`, `deployments.v1.apps` or
    /// `apps/v1/Deployment`. Without a group it means all groups, since a scan must not miss one.
    pub fn named(&self, text: &str) -> Vec<&Served> {
        let (name, qualifier) = match (text.rsplit_once('/'), text.split_once('.')) {
            (Some(("", name)), _) | (None, Some((name, ""))) => (name, Qualifier::None),
            (Some((before, name)), _) => (name, Qualifier::Before(before)),
            (None, Some((name, after))) => (name, Qualifier::After(after)),
            (None, None) => (text, Qualifier::None),
        };
        let mut types: Vec<_> = self.served.iter().collect();
        types.retain(|served| served.is_in(qualifier));
        if types.iter().any(|served| served.has_name(name)) {
            types.retain(|served| served.has_name(name));
        } else {
            types.retain(|served| served.has_nickname(name));
        }
        types
    }

    /// Asks "did you mean …?" for a type that is not served. `name` is the part of `written` after
    /// its group. The question offers only what is right in that place, and never `written` itself.
    pub fn suggest(&self, name: &str, spelling: Spelling, written: &str) -> Option<String> {
        // A type of that very name was asked for in the wrong group, version or form.
        if let Some(served) = self.served.iter().find(|served| served.has_name(name)) {
            let resource_type = &served.resource_type;
            let noun = match spelling {
                Spelling::Plural => &resource_type.plural,
                Spelling::Kind | Spelling::Either => &resource_type.kind,
            };
            let offer = format!("{}/{noun}", resource_type.api_version());
            return (offer != written).then(|| format!("did you mean {offer}?"));
        }
        let mut candidates = Vec::new();
        for served in &self.served {
            if spelling != Spelling::Plural {
                candidates.push(served.resource_type.kind.as_str());
            }
            if spelling != Spelling::Kind {
                candidates.push(served.resource_type.plural.as_str());
            }
        }
        did_you_mean(name, candidates)
    }
}
