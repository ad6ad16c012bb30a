//! The objects in a file, each with its place.

use std::fmt;
use std::ops::Range;

use kyverno_engine::{Arena, FieldPath, Value, yaml};

use super::{Entry, Files};
use crate::base::fault::Fault;
use crate::base::position::ObjectPlace;
use crate::base::text::Text;

/// A document, or one item of a document that is a List.
#[derive(Clone)]
pub struct Manifest<'a> {
    pub value: Value<'a>,
    /// The file that it is in.
    pub text: &'a Text,
    /// The bytes of its document in that file.
    pub document: Range<usize>,
    /// Which item it is, if the document is a List.
    pub item: Option<usize>,
}

impl<'a> Manifest<'a> {
    /// The manifest of a whole document that has been parsed into `value`.
    pub fn whole(value: Value<'a>, text: &'a Text, document: Range<usize>) -> Self {
        Manifest {
            value,
            text,
            document,
            item: None,
        }
    }

    /// Parses one document of a file. Of a key that is given twice, the later value stands.
    pub fn read(arena: &'a Arena, text: &'a Text, document: Range<usize>) -> Result<Self, Fault> {
        match yaml::read(arena, &text.content[document.clone()]) {
            Ok(value) => Ok(Manifest::whole(value, text, document)),
            Err(error) => Err(Fault::at(text, document, error.offset, error)),
        }
    }

    /// Parses one document that is meant as a Kubernetes object or a List. It is a fault if two have
    /// run together, since one of them would be lost.
    pub fn read_objects(
        arena: &'a Arena,
        text: &'a Text,
        document: Range<usize>,
    ) -> Result<Self, Fault> {
        match yaml::read_manifest(arena, &text.content[document.clone()]) {
            Ok(value) => Ok(Manifest::whole(value, text, document)),
            Err(error) => Err(Fault::at(text, document, error.offset, error)),
        }
    }

    /// Parses one document, and also returns the fault if it gives a key twice. A sound one is
    /// parsed only once.
    pub fn read_checking_keys(
        arena: &'a Arena,
        text: &'a Text,
        document: Range<usize>,
    ) -> Result<(Self, Option<Fault>), Fault> {
        if let Ok(value) = yaml::read_strict(arena, &text.content[document.clone()]) {
            return Ok((Manifest::whole(value, text, document), None));
        }
        let manifest = Manifest::read(arena, text, document)?;
        let fault = manifest.check_keys().err();
        Ok((manifest, fault))
    }

    pub fn place(&self) -> ObjectPlace {
        ObjectPlace {
            document: self.document.start,
            item: self.item,
        }
    }

    /// Refuses a key that is given twice anywhere in the document.
    pub fn check_keys(&self) -> Result<(), Fault> {
        let checked = yaml::read_strict(&Arena::new(), self.source()).map(drop);
        checked.map_err(|error| Fault::at(self.text, self.document.clone(), error.offset, error))
    }

    /// Returns the items of a List, or of a bare list of objects. Any other document has `None`.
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
        let list_kind = self.value.str_at(&["kind"]);
        let item_kind = list_kind.strip_suffix("List").unwrap_or_default();
        let items = self.items().unwrap_or_default();
        for index in part {
            let mut value = items.get(index).copied().unwrap_or_default();
            if !item_kind.is_empty() && value.get("kind").is_none() {
                value = arena.with(value, &["apiVersion"], self.value.at(&["apiVersion"]));
                value = arena.with(value, &["kind"], Value::Str(item_kind));
            }
            let item = Manifest {
                value,
                item: self.item.or(Some(index)),
                ..self.clone()
            };
            item.flatten(arena, visit);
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
        let in_file = self.text.locate(self.place(), path, within);
        let offset = in_file.saturating_sub(self.document.start);
        Fault::at(self.text, self.document.clone(), offset, message)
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

    /// Visits each document of a text that has been read already.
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
