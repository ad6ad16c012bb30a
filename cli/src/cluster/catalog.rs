//! The types that a cluster serves, and the names that people call them.

use std::fmt;
use std::sync::Arc;

use kyverno_engine::{ResourceType, split_api_version};

use crate::base::phrases::did_you_mean;
use crate::model::coverage::Gap;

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

    pub fn is(&self, api_version: &str) -> bool {
        split_api_version(api_version) == (self.group.as_str(), self.version.as_str())
    }

    /// The gap when this group is unavailable and matters.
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
        self.traits
            .verbs
            .iter()
            .flatten()
            .any(|verb| verb == "list")
    }

    /// The same for all types that show the same stored objects: a type's versions, and Events in
    /// their two groups.
    pub fn storage(&self) -> (&str, &str) {
        match (
            self.resource_type.group.as_str(),
            self.resource_type.plural.as_str(),
        ) {
            ("events.k8s.io", "events") => ("", "events"),
            other => other,
        }
    }

    fn has_name(&self, name: &str) -> bool {
        let ResourceType { kind, plural, .. } = &*self.resource_type;
        [kind, plural, &self.singular]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    }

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

    /// Whether `qualifier` is this type's group, its version, or both joined by `separator`.
    fn is_in(&self, qualifier: &str, separator: char) -> bool {
        let ResourceType { group, version, .. } = &*self.resource_type;
        let both = if separator == '/' {
            format!("{group}/{version}")
        } else {
            format!("{version}.{group}")
        };
        qualifier.is_empty() || qualifier == group || qualifier == both.trim_matches(separator)
    }
}

/// Within a group, the server's preferred version comes first.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub served: Vec<Served>,
    /// Groups that the server has, and could not describe.
    pub unavailable: Vec<GroupVersion>,
}

impl Catalog {
    /// The type with this kind or plural. An empty `api_version` stands for the first that has one.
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

    /// Every type that `text` names: `Pod`, `pods`, `po`, `deployments.apps`, `deployments.v1.apps` or
    /// `apps/v1/Deployment`. Without a group it means all groups, since a scan must not miss one.
    pub fn named(&self, text: &str) -> Vec<&Served> {
        let (name, qualifier, separator) = match (text.rsplit_once('/'), text.split_once('.')) {
            (Some((qualifier, name)), _) => (name, qualifier, '/'),
            (None, Some((name, qualifier))) => (name, qualifier, '.'),
            (None, None) => (text, "", '.'),
        };
        let having = |test: fn(&Served, &str) -> bool| -> Vec<_> {
            self.served
                .iter()
                .filter(|served| test(served, name) && served.is_in(qualifier, separator))
                .collect()
        };
        let by_name = having(Served::has_name);
        if by_name.is_empty() {
            having(Served::has_nickname)
        } else {
            by_name
        }
    }

    /// A question that offers the served type nearest to `name`, which is a kind or a plural.
    pub fn suggest(&self, name: &str) -> Option<String> {
        if let Some(Served { resource_type, .. }) =
            self.served.iter().find(|served| served.has_name(name))
        {
            return Some(format!(
                "did you mean {}/{}?",
                resource_type.api_version(),
                resource_type.kind
            ));
        }
        let types = self.served.iter().map(|served| &served.resource_type);
        did_you_mean(
            name,
            types.flat_map(|known| [known.kind.as_str(), known.plural.as_str()]),
        )
    }
}
