//! The objects in a file, each with its place.

use std::fmt;
use std::ops::Range;

use kyverno_engine::{Arena, FieldPath, Step, Value, yaml};

use super::{Entry, Files};
use crate::base::fault::Fault;
use crate::base::text::Text;

/// A document, or one item of a document that is a List.
#[derive(Clone)]
pub struct Manifest<'a> {
    pub value: Value<'a>,
    pub text: &'a Text,
    pub document: Range<usize>,
    pub item: Option<usize>,
}

impl<'a> Manifest<'a> {
    pub fn read(arena: &'a Arena, text: &'a Text, document: Range<usize>) -> Result<Self, Fault> {
        match yaml::read(arena, &text.content[document.clone()]) {
            Ok(value) => Ok(Manifest {
                value,
                text,
                document,
                item: None,
            }),
            Err(error) => Err(Fault::at(text, document, error.offset, error)),
        }
    }

    /// The document, and the fault if it gives a key twice. A sound one is parsed only once.
    pub fn read_checking_keys(
        arena: &'a Arena,
        text: &'a Text,
        document: Range<usize>,
    ) -> Result<(Self, Option<Fault>), Fault> {
        if let Ok(value) = yaml::read_strict(arena, &text.content[document.clone()]) {
            return Ok((
                Manifest {
                    value,
                    text,
                    document,
                    item: None,
                },
                None,
            ));
        }
        let manifest = Manifest::read(arena, text, document)?;
        let fault = manifest.check_keys().err();
        Ok((manifest, fault))
    }

    /// Refuses a key that is given twice anywhere in the document.
    pub fn check_keys(&self) -> Result<(), Fault> {
        let checked = yaml::read_strict(&Arena::new(), self.source()).map(drop);
        checked.map_err(|error| Fault::at(self.text, self.document.clone(), error.offset, error))
    }

    /// The items of a List, or of a bare list of objects.
    pub fn items(&self) -> Option<&'a [Value<'a>]> {
        let kind = self.value.str_at(&["kind"]);
        match (self.value, self.value.at(&["items"])) {
            (Value::List(items), _) => Some(items),
            (_, Value::List(items)) if kind.ends_with("List") => Some(items),
            (_, Value::Null) if kind == "List" => Some(&[]),
            _ => None,
        }
    }

    /// Visits this object, or every object of this List.
    pub fn flatten(&self, arena: &'a Arena, visit: &mut dyn FnMut(Manifest<'a>)) {
        match self.items() {
            Some(items) => self.flatten_part(arena, 0..items.len(), visit),
            None if self.value.is_null() => {}
            None => visit(self.clone()),
        }
    }

    /// Visits the objects in some items of this List.
    pub fn flatten_part(
        &self,
        arena: &'a Arena,
        part: Range<usize>,
        visit: &mut dyn FnMut(Manifest<'a>),
    ) {
        // The API server leaves the type out of the items of a PodList and the like.
        let kind = self
            .value
            .str_at(&["kind"])
            .strip_suffix("List")
            .filter(|kind| !kind.is_empty());
        for (mut value, index) in self
            .items()
            .unwrap_or_default()
            .iter()
            .copied()
            .skip(part.start)
            .zip(part)
        {
            if let Some(kind) = kind.filter(|_| value.get("kind").is_none()) {
                value = arena.with(value, &["apiVersion"], self.value.at(&["apiVersion"]));
                value = arena.with(value, &["kind"], Value::Str(kind));
            }
            Manifest {
                value,
                item: self.item.or(Some(index)),
                ..self.clone()
            }
            .flatten(arena, visit);
        }
    }

    /// A fault in the field at a slash-separated path.
    pub fn fault(&self, pointer: &str, message: impl fmt::Display) -> Fault {
        self.fault_in(&FieldPath::from_pointer(pointer), None, message)
    }

    /// A fault in a field, or at one byte of its string.
    pub fn fault_in(
        &self,
        path: &FieldPath,
        within: Option<usize>,
        message: impl fmt::Display,
    ) -> Fault {
        let offset = self.locate_in_item(path, within).unwrap_or_else(|| {
            let to_item = self
                .item
                .into_iter()
                .flat_map(|index| [Step::Key("items".into()), Step::Index(index)]);
            yaml::locate(
                self.source(),
                &FieldPath(to_item.chain(path.0.iter().cloned()).collect()),
                within,
            )
        });
        Fault::at(self.text, self.document.clone(), offset, message)
    }

    /// Finds a field without reading the whole List, if the item can be read by itself.
    fn locate_in_item(&self, path: &FieldPath, within: Option<usize>) -> Option<usize> {
        let range = self.text.item(&self.document, self.item?)?;
        let (before, item) = (
            self.source().get(..range.start)?,
            self.source().get(range.clone())?,
        );
        // The first key of a block map has to line up with the others.
        let indent = if item.starts_with('{') {
            0
        } else {
            before.bytes().rev().take_while(|it| *it != b'\n').count()
        };
        Some(
            range.start
                + yaml::locate(&(" ".repeat(indent) + item), path, within).saturating_sub(indent),
        )
    }

    fn source(&self) -> &'a str {
        &self.text.content[self.document.clone()]
    }
}

impl Files {
    /// Visits each document of an entry. One that cannot be read is a gap.
    pub fn each_document(&self, entry: &Entry, visit: impl for<'a> FnMut(&'a Arena, Manifest<'a>)) {
        if let Some(text) = self.text(entry) {
            self.each_document_in(&text, visit);
        }
    }

    pub fn each_document_in(
        &self,
        text: &Text,
        mut visit: impl for<'a> FnMut(&'a Arena, Manifest<'a>),
    ) {
        let mut arena = Arena::new();
        for document in yaml::documents(&text.content) {
            arena.reset();
            match Manifest::read(&arena, text, document) {
                Ok(manifest) => visit(&arena, manifest),
                Err(fault) => self.report(fault),
            }
        }
    }
}
