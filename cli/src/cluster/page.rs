//! One page of a list: its place among the others, and then its objects one at a time.

use std::fmt;
use std::sync::Arc;

use kyverno_engine::{Arena, ResourceType, Value, ValueSeed};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::api::body::Body;
use super::api::failure::{Failure, ListMeta};

/// Built-in lists put their metadata within this many bytes of the start.
pub const HEAD_BYTES: usize = 4096;

/// Where a page stands in its list.
pub struct Envelope {
    /// Empty on the last page.
    pub next_token: String,
    pub is_empty: bool,
}

impl Envelope {
    /// Looks at only the two ends of a long page, if its metadata comes first.
    pub fn of(body: &Body) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Whole {
            #[serde(default)]
            metadata: ListMeta,
            // With this the field may be null, but not absent.
            #[serde(deserialize_with = "Option::deserialize")]
            items: Option<Vec<IgnoredAny>>,
        }
        let is_long = body.stated_size().is_some_and(|size| size > 2 * HEAD_BYTES);
        let looks_whole = body.gzip || body.bytes.trim_ascii_end().ends_with(b"}]}");
        if let Some(next_token) = early_token(body).filter(|_| is_long && looks_whole) {
            return Ok(Envelope {
                next_token,
                is_empty: false,
            });
        }
        let Whole { metadata, items } = body.json()?;
        Ok(Envelope {
            next_token: metadata.token.unwrap_or_default(),
            is_empty: items.unwrap_or_default().is_empty(),
        })
    }
}

/// The continue token, if it comes before the items. The body may still be arriving.
pub fn early_token(body: &Body) -> Option<String> {
    struct UpToItems<'t>(&'t mut Option<String>);

    impl<'de> Visitor<'de> for UpToItems<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            let mut token = None;
            while let Some(key) = fields.next_key()? {
                match key {
                    "items" => {
                        *self.0 = token;
                        break;
                    }
                    "metadata" => {
                        token = Some(fields.next_value::<ListMeta>()?.token.unwrap_or_default())
                    }
                    _ => _ = fields.next_value::<IgnoredAny>()?,
                }
            }
            Ok(())
        }
    }

    let mut token = None;
    // Stopping half way is an error to serde, so the token comes out by reference.
    let _ = serde_json::Deserializer::from_slice(&body.start(HEAD_BYTES))
        .deserialize_map(UpToItems(&mut token));
    token
}

#[derive(Clone)]
pub struct Page {
    pub resource_type: Arc<ResourceType>,
    pub body: Arc<Body>,
    /// After a list has had to start again: the [`storage_key`] up to which objects were already given.
    pub skip_through: Option<String>,
}

/// The order in which the server lists objects.
pub fn storage_key(object: Value<'_>) -> String {
    match (
        object.str_at(&["metadata", "namespace"]),
        object.str_at(&["metadata", "name"]),
    ) {
        ("", name) => name.to_owned(),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(transparent)]
    Page(#[from] Failure),
    /// The other objects of the page were visited.
    #[error("{name} cannot be read: {cause}")]
    Object {
        name: String,
        cause: kyverno_engine::JsonError,
    },
}

impl Page {
    /// Parses each object into `arena`, which is reset in between, and gives it an `apiVersion` and `kind`.
    pub fn for_each(
        &self,
        arena: &mut Arena,
        mut visit: impl for<'a> FnMut(&'a Arena, Value<'a>),
    ) -> Result<(), PageError> {
        let text = self.body.text()?;
        let api_version = self.resource_type.api_version();
        let mut visited = 0;
        let mut deliver = |arena: &Arena, object: Value<'_>| {
            if self
                .skip_through
                .as_ref()
                .is_none_or(|last| storage_key(object) > *last)
            {
                visit(
                    arena,
                    with_type(arena, object, &api_version, &self.resource_type.kind),
                );
            }
        };
        let mut counting = |arena: &Arena, object: Value<'_>| {
            visited += 1;
            deliver(arena, object);
        };
        let items = Items {
            arena,
            visit: &mut counting,
        };
        match serde_json::Deserializer::from_str(&text).deserialize_map(items) {
            Ok(()) => Ok(()),
            Err(_) => one_by_one(&text, visited, arena, &mut deliver),
        }
    }
}

/// Items of built-in lists do not say what they are.
pub fn with_type<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    api_version: &'a str,
    kind: &'a str,
) -> Value<'a> {
    if object.get("kind").is_some() && object.get("apiVersion").is_some() {
        return object;
    }
    arena.map(
        &[
            &[
                ("apiVersion", Value::Str(api_version)),
                ("kind", Value::Str(kind)),
            ],
            object.entries(),
        ]
        .concat(),
    )
}

type Visit<'v> = dyn FnMut(&Arena, Value<'_>) + 'v;

/// The slow way through a page, which keeps an object that is nested too deeply from hiding the rest.
fn one_by_one(
    text: &str,
    skip: usize,
    arena: &mut Arena,
    visit: &mut Visit<'_>,
) -> Result<(), PageError> {
    #[derive(Deserialize)]
    struct Split<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        metadata: Option<Box<Named>>,
        name: String,
    }
    let split: Split<'_> = serde_json::from_str(text).map_err(|_| Failure::Malformed)?;
    let mut outcome = Ok(());
    for item in split.items.iter().skip(skip) {
        arena.reset();
        match Value::from_json(arena, item.get()) {
            Ok(object) => visit(arena, object),
            Err(cause) => {
                let named: Named = serde_json::from_str(item.get()).unwrap_or_default();
                outcome = outcome.and(Err(PageError::Object {
                    name: named.metadata.unwrap_or_default().name,
                    cause,
                }));
            }
        }
    }
    outcome
}

/// Visits a list, and then the array under its `items`.
struct Items<'s, 'v> {
    arena: &'s mut Arena,
    visit: &'s mut Visit<'v>,
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut items = Some(self);
        while let Some(key) = fields.next_key::<&str>()? {
            match items.take_if(|_| key == "items") {
                Some(items) => fields.next_value_seed(items)?,
                None => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        items.map_or(Ok(()), |_| Err(A::Error::missing_field("items")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        loop {
            self.arena.reset();
            let Some(object) = items.next_element_seed(ValueSeed::new(self.arena))? else {
                return Ok(());
            };
            (self.visit)(self.arena, object);
        }
    }
}

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_seq(self)
    }
}
