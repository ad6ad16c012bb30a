//! From the parser's events to a value.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::repair::{explain, repair};
use super::{Error, scalar};
use crate::{Arena, Value};

/// How deep lists and maps may nest, with aliases expanded. The JSON reader has the same limit.
const MAX_DEPTH: usize = 127;
/// Aliases may add this many bytes to a document, and [`ALIAS_BYTES_PER_BYTE`] for each byte of its text.
const ALIAS_BYTES: usize = 4 << 20;
const ALIAS_BYTES_PER_BYTE: usize = 8;

/// How many bytes may be read again after repairs, each of which costs another reading of the
/// document. Past that, a slip of syntax is an error.
const MAX_REREAD_BYTES: usize = 16 << 20;

const INVALID: &str = "invalid YAML";

/// Which keys a map may not have twice.
#[derive(Clone, Copy, Default)]
enum Unique {
    #[default]
    None,
    /// The [`HEADER_KEYS`] of the document, and of each item if it is a List.
    Header,
    All,
}

/// The keys that come twice when two objects or two Lists have run together.
const HEADER_KEYS: [&str; 3] = ["apiVersion", "kind", "items"];

/// The same keys in JSON. serde refuses a field that is given twice.
#[derive(Deserialize)]
struct JsonHeader {
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "items")]
    _items: Option<IgnoredAny>,
}

/// Reads one document. An empty one is null. Of two equal keys, the later one's value stands.
pub fn read<'a>(arena: &'a Arena, document: &'a str) -> Result<Value<'a>, Error> {
    match read_json(arena, document) {
        Some(value) => Ok(value),
        None => read_yaml(arena, document, Options::default()),
    }
}

/// Reads one document, and refuses a map that has a key twice.
pub fn read_strict<'a>(arena: &'a Arena, document: &'a str) -> Result<Value<'a>, Error> {
    read_yaml(arena, document, Options::with_unique(Unique::All))
}

/// Reads a Kubernetes object or List as [`read`] does, but refuses one that has `apiVersion`, `kind`
/// or `items` twice. That is what a missing `---` comes to, and the first object would be lost.
pub fn read_manifest<'a>(arena: &'a Arena, document: &'a str) -> Result<Value<'a>, Error> {
    match read_json(arena, document) {
        Some(value) if serde_json::from_str::<JsonHeader>(document).is_ok() => Ok(value),
        _ => read_yaml(arena, document, Options::with_unique(Unique::Header)),
    }
}

/// Tries the JSON reader, which is several times faster. Whatever it refuses may still be YAML.
fn read_json<'a>(arena: &'a Arena, document: &'a str) -> Option<Value<'a>> {
    if !document.trim_start().starts_with('{') {
        return None;
    }
    let value = Value::from_json(arena, document).ok()?;
    (!has_whole_float(value)).then_some(value)
}

/// Reads one document as a GeneratingPolicy's template is read: `yes`, `on` and their kin are
/// strings, and only `true` and `false` are booleans.
pub(crate) fn read_template<'a>(arena: &'a Arena, document: &'a str) -> Result<Value<'a>, Error> {
    read_yaml(
        arena,
        document,
        Options {
            two_booleans: true,
            ..Options::default()
        },
    )
}

#[derive(Clone, Copy, Default)]
struct Options {
    unique: Unique,
    /// Whether `true` and `false` are the only words for booleans.
    two_booleans: bool,
}

impl Options {
    fn with_unique(unique: Unique) -> Self {
        Options {
            unique,
            ..Options::default()
        }
    }
}

fn read_yaml<'a>(
    arena: &'a Arena,
    document: &'a str,
    options: Options,
) -> Result<Value<'a>, Error> {
    // A repair keeps the length in bytes, but not the places where characters start.
    read_repairing(arena, document, options).map_err(|fault| Error {
        offset: document.floor_char_boundary(fault.offset),
        ..fault
    })
}

/// Reads a document, and starts again after mending each slip of syntax that kubectl accepts.
fn read_repairing<'a>(
    arena: &'a Arena,
    document: &'a str,
    options: Options,
) -> Result<Value<'a>, Error> {
    let mut text = document;
    let mut reread = 0;
    loop {
        let fault = match Reader::new(arena, text, options).document() {
            Err(fault) if fault.message.starts_with(INVALID) => fault,
            read => return read,
        };
        match repair(text, fault.offset) {
            Some(repaired) if reread < MAX_REREAD_BYTES => text = arena.str(&repaired),
            _ => return Err(explain(text, fault)),
        }
        reread += text.len();
    }
}

/// Whether the value has a number such as `1.0`, which YAML reads as a whole number and JSON does
/// not.
fn has_whole_float(value: Value<'_>) -> bool {
    match value {
        Value::Float(number) => scalar::whole_number(number).is_some(),
        Value::List(items) => items.iter().any(|item| has_whole_float(*item)),
        Value::Map(map) => map
            .entries()
            .iter()
            .any(|(_, value)| has_whole_float(*value)),
        _ => false,
    }
}

/// The parser's events, each with the offset where it starts.
pub(super) struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    pub(super) fn new(document: &'a str) -> Self {
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        Events(Parser::new_from_str_with_options(document, options))
    }

    /// The next event that is part of a node, or else the end of the stream.
    pub(super) fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        loop {
            match self
                .0
                .next_event()
                .ok_or_else(|| error(0, "the document ends too soon"))?
                .map_err(syntax_error)?
            {
                (
                    Event::StreamStart { .. }
                    | Event::DocumentStart { .. }
                    | Event::DocumentEnd { .. },
                    _,
                ) => {}
                (event, span) => return Ok((event, span.start.byte_offset().unwrap_or_default())),
            }
        }
    }
}

fn error(offset: usize, message: impl Into<String>) -> Error {
    Error {
        offset,
        message: message.into(),
    }
}

fn syntax_error(fault: ScanError) -> Error {
    let offset = fault.marker().byte_offset().unwrap_or_default();
    match fault.kind() {
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabAtBlockScalarStart
        | ErrorKind::TabInPlainScalar => {
            error(offset, "invalid YAML: a tab is used to indent; use spaces")
        }
        ErrorKind::RecursionLimitExceeded => too_deep(offset),
        _ => error(offset, format!("{INVALID}: {}", fault.info())),
    }
}

fn too_deep(offset: usize) -> Error {
    error(
        offset,
        format!("lists and maps are nested deeper than the limit of {MAX_DEPTH}"),
    )
}

/// A value, with the size and the depth that it has once aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Node<'a> {
    value: Value<'a>,
    bytes: usize,
    height: usize,
}

impl Node<'_> {
    fn count_child(&mut self, child: &Node<'_>) {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
    }
}

struct Reader<'a> {
    arena: &'a Arena,
    events: Events<'a>,
    options: Options,
    /// The depth of the items of a List, while they are being read.
    item_depth: Option<usize>,
    anchors: FxHashMap<usize, Node<'a>>,
    alias_budget: usize,
    alias_bytes: usize,
    // The children of every open list and map, so that each is allocated once, at its final size.
    items: Vec<Value<'a>>,
    entries: Vec<(&'a str, Value<'a>)>,
}

impl<'a> Reader<'a> {
    fn new(arena: &'a Arena, document: &'a str, options: Options) -> Self {
        Reader {
            arena,
            events: Events::new(document),
            options,
            item_depth: None,
            anchors: FxHashMap::default(),
            alias_budget: ALIAS_BYTES + ALIAS_BYTES_PER_BYTE * document.len(),
            alias_bytes: 0,
            items: Vec::with_capacity(16),
            entries: Vec::with_capacity(64),
        }
    }

    fn document(mut self) -> Result<Value<'a>, Error> {
        let root = match self.events.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(Value::Null),
            (event, at) => self.node(event, at, 0)?,
        };
        match self.events.next()? {
            (Event::StreamEnd { .. }, _) => Ok(root.value),
            (_, at) => Err(error(at, "expected one document, found a second")),
        }
    }

    fn node(&mut self, event: Event<'a>, at: usize, depth: usize) -> Result<Node<'a>, Error> {
        let (mut node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let bytes = value.len();
                let value = self
                    .scalar(value, style, tag.as_deref())
                    .map_err(|message| error(at, message))?;
                (
                    Node {
                        value,
                        bytes,
                        height: 0,
                    },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, at, depth),
            _ if depth >= MAX_DEPTH => return Err(too_deep(at)),
            Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
            _ => return Err(error(at, "invalid YAML: expected a value")),
        };
        node.bytes += size_of::<Value<'_>>();
        if anchor != 0 {
            self.anchors.insert(anchor, node);
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, at: usize, depth: usize) -> Result<Node<'a>, Error> {
        let node = *self
            .anchors
            .get(&anchor)
            .ok_or_else(|| error(at, "an alias stands inside its own anchor"))?;
        self.alias_bytes += node.bytes;
        if self.alias_bytes > self.alias_budget {
            let limit = self.alias_budget;
            return Err(error(
                at,
                format!("aliases expand to more than this document's limit of {limit} bytes"),
            ));
        }
        if depth + node.height > MAX_DEPTH {
            Err(too_deep(at))
        } else {
            Ok(node)
        }
    }

    fn scalar(
        &self,
        text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Value<'a>, &'static str> {
        let text = match text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.arena.str(&text),
        };
        let value = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None if matches!(style, ScalarStyle::Plain { .. }) => self.plain(text),
            Some(Some(name)) => self
                .tagged(text, &name)
                .ok_or("the value does not fit its tag")?,
            _ => Value::Str(text),
        };
        match value {
            Value::Float(number) if !number.is_finite() => {
                Err("JSON has no infinity or NaN; put the value in quotes")
            }
            _ => Ok(value),
        }
    }

    /// Reads a scalar that has a standard tag, such as `!!int`. Returns `None` if it does not fit
    /// the tag.
    /// The value of a scalar that has no quotes and no tag.
    fn plain(&self, text: &'a str) -> Value<'a> {
        match scalar::resolve(text) {
            Value::Bool(flag)
                if self.options.two_booleans && !text.eq_ignore_ascii_case(&flag.to_string()) =>
            {
                Value::Str(text)
            }
            value => value,
        }
    }

    fn tagged(&self, text: &'a str, tag: &str) -> Option<Value<'a>> {
        match (tag, scalar::resolve(text)) {
            ("null", value @ Value::Null)
            | ("bool", value @ Value::Bool(_))
            | ("int" | "float", value @ Value::Int(_))
            | ("float", value @ Value::Float(_)) => Some(value),
            ("null" | "bool" | "int" | "float", _) => None,
            ("binary", _) => {
                let bytes = STANDARD
                    .decode(text.split_whitespace().collect::<String>())
                    .ok()?;
                Some(Value::Str(self.arena.str(&String::from_utf8_lossy(&bytes))))
            }
            _ => Some(Value::Str(text)),
        }
    }

    fn list(&mut self, depth: usize) -> Result<Node<'a>, Error> {
        if depth == 1 {
            self.item_depth = Some(2);
        }
        let start = self.items.len();
        let mut list = Node {
            height: 1,
            ..Node::default()
        };
        loop {
            let (event, at) = self.events.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                break;
            }
            let item = self.node(event, at, depth)?;
            list.count_child(&item);
            self.items.push(item.value);
        }
        list.value = self.arena.list(&self.items[start..]);
        self.items.truncate(start);
        Ok(list)
    }

    fn map(&mut self, depth: usize) -> Result<Node<'a>, Error> {
        let start = self.entries.len();
        let mut map = Node {
            height: 1,
            ..Node::default()
        };
        let mut seen = FxHashSet::default();
        loop {
            let (event, key_at) = self.events.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node(event, key_at, depth)?;
            let name = self.key(key.value, key_at)?;
            if let Some(remedy) = self.remedy_for_repeat(name, depth)
                && !merges
                && !seen.insert(name)
            {
                let message = format!("the key `{name}` is given twice; {remedy}");
                return Err(error(key_at, message));
            }
            if depth == 1 {
                self.item_depth = (name == "items").then_some(3);
            }
            let (event, at) = self.events.next()?;
            let value = self.node(event, at, depth)?;
            map.count_child(&key);
            map.count_child(&value);
            if merges {
                self.merge(value.value, at)?;
            } else {
                self.entries.push((name, value.value));
            }
        }
        map.value = self.arena.map(&self.entries[start..]);
        self.entries.truncate(start);
        Ok(map)
    }

    /// What to do if a map at this depth has the key twice. `None` if that is allowed.
    fn remedy_for_repeat(&self, key: &str, depth: usize) -> Option<&'static str> {
        match self.options.unique {
            Unique::All => Some("remove one"),
            Unique::None => None,
            Unique::Header if !HEADER_KEYS.contains(&key) => None,
            Unique::Header if depth == 1 => {
                Some("if another object starts here, put `---` before it")
            }
            Unique::Header if self.item_depth == Some(depth) => {
                Some("if another item starts here, put `-` before it")
            }
            Unique::Header => None,
        }
    }

    fn key(&self, key: Value<'a>, at: usize) -> Result<&'a str, Error> {
        match key {
            Value::Str(name) => Ok(name),
            Value::Map(_) => Err(error(
                at,
                "a map cannot be a key; put a value that starts with `{{` in quotes",
            )),
            Value::List(_) | Value::Null => {
                Err(error(at, format!("{} cannot be a key", key.type_name())))
            }
            _ => Ok(self.arena.format(format_args!("{key}"))),
        }
    }

    /// Adds the entries of a `<<` key. As in Kubernetes, they outrank the keys above them, and the
    /// first of several maps wins.
    fn merge(&mut self, merged: Value<'a>, at: usize) -> Result<(), Error> {
        let maps = if let Value::List(maps) = merged {
            maps
        } else {
            std::slice::from_ref(&merged)
        };
        for map in maps.iter().rev() {
            let map = map
                .as_map()
                .ok_or_else(|| error(at, "`<<` takes a map or a list of maps"))?;
            self.entries.extend_from_slice(map.entries());
        }
        Ok(())
    }
}
