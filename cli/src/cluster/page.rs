//! Reads one page of a list: first what leads to the next page, and then its objects one at a time.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kyverno_engine::{Arena, ResourceType, Value, ValueSeed};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::api::body::Body;
use super::api::failure::Failure;

/// Built-in lists put their metadata within this many bytes of the start.
pub const HEAD_BYTES: usize = 4096;

/// The kind that objects have in a list of metadata, in place of their own.
const METADATA_KIND: &str = "PartialObjectMetadata";

/// What a page says about its list.
pub struct Envelope {
    /// The continue token of the next page. `None` on the last page.
    pub next_token: Option<String>,
    /// How many objects follow this page. The server says so only for a list without selectors.
    pub remaining: Option<u64>,
    pub is_empty: bool,
}

impl Envelope {
    /// Reads a whole page's envelope. Of a long page whose metadata comes first, it looks at only
    /// the two ends.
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
        if is_long
            && looks_whole
            && let Some(envelope) = Envelope::of_start(body)
        {
            return Ok(envelope);
        }
        let whole: Whole = body.json()?;
        Ok(Envelope {
            is_empty: whole.items.unwrap_or_default().is_empty(),
            ..Envelope::of_metadata(whole.metadata)
        })
    }

    /// Reads the envelope of a page that may still be arriving, if its metadata comes before its
    /// items. The page is taken not to be empty.
    pub fn of_start(body: &Body) -> Option<Self> {
        let mut metadata = None;
        // Stopping half way is an error to serde, so the metadata comes out by reference.
        let _ = serde_json::Deserializer::from_slice(&body.start(HEAD_BYTES))
            .deserialize_map(UpToItems(&mut metadata));
        metadata.map(Envelope::of_metadata)
    }

    fn of_metadata(metadata: ListMeta) -> Self {
        let remaining = metadata.remaining_item_count;
        Envelope {
            next_token: metadata.continue_.filter(|token| !token.is_empty()),
            remaining: remaining.and_then(|count| count.try_into().ok()),
            is_empty: false,
        }
    }
}

/// Reads a list as far as its `items`, and then stores the metadata that came before them.
struct UpToItems<'m>(&'m mut Option<ListMeta>);

impl<'de> Visitor<'de> for UpToItems<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut metadata = None;
        while let Some(key) = fields.next_key()? {
            match key {
                "items" => {
                    *self.0 = metadata;
                    break;
                }
                "metadata" => metadata = Some(fields.next_value()?),
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Some objects of one type, as the server sent them.
#[derive(Clone)]
pub struct Page {
    pub resource_type: Arc<ResourceType>,
    pub body: Arc<Body>,
    /// Set after a list has had to start again. Objects up to this [`storage_key`] were already given.
    pub skip_through: Option<String>,
}

/// Returns the key by which the server sorts an object in a list.
pub fn storage_key(object: Value<'_>) -> String {
    let name = object.str_at(&["metadata", "name"]);
    match object.str_at(&["metadata", "namespace"]) {
        "" => name.to_owned(),
        namespace => format!("{namespace}/{name}"),
    }
}

/// Why some objects of a page could not be visited.
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(transparent)]
    Page(#[from] Failure),
    /// One object could not be parsed. The page's other objects were visited.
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
        let kind = &self.resource_type.kind;
        let mut visit_if_new = |arena: &Arena, object: Value<'_>| {
            let last_given = self.skip_through.as_ref();
            if last_given.is_none_or(|last| storage_key(object) > *last) {
                visit(arena, with_type(arena, object, &api_version, kind));
            }
        };
        let mut parsed = 0;
        let items = Items {
            arena,
            visit: &mut |arena, object| {
                parsed += 1;
                visit_if_new(arena, object);
            },
        };
        match serde_json::Deserializer::from_str(&text).deserialize_map(items) {
            Ok(()) => Ok(()),
            Err(_) => one_by_one(&text, parsed, arena, &mut visit_if_new),
        }
    }
}

/// Gives an object its `apiVersion` and `kind`. Items of built-in lists have neither, and those of
/// a list of metadata have the wrong ones.
pub fn with_type<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    api_version: &'a str,
    kind: &'a str,
) -> Value<'a> {
    let has_kind = !matches!(object.str_at(&["kind"]), "" | METADATA_KIND);
    if has_kind && object.get("apiVersion").is_some() {
        return object;
    }
    let mut entries = Vec::with_capacity(object.entries().len() + 2);
    entries.push(("apiVersion", Value::Str(api_version)));
    entries.push(("kind", Value::Str(kind)));
    let others = object.entries().iter();
    entries.extend(others.filter(|(key, _)| !matches!(*key, "apiVersion" | "kind")));
    arena.map(&entries)
}

type Visit<'v> = dyn FnMut(&Arena, Value<'_>) + 'v;

/// Parses the objects after the first `skip` separately. This is slower, and keeps one that is
/// nested too deeply from hiding the rest.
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
    struct Named {
        metadata: ObjectMeta,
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
                    name: named.metadata.name.unwrap_or_default(),
                    cause,
                }));
            }
        }
    }
    outcome
}

/// A serde visitor that parses each object under a list's `items`, and passes it on.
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
