//! What is known about a value before any object is seen.

use std::rc::Rc;

use super::term::Term;
use crate::schema::{Schema, Shape};

/// The required fields that the output relies on. Files often lack the others that a schema lists.
const RELIED_ON: &str = "name containers template jobTemplate mountPath containerPort roleRef";
/// Fields that hold names or keywords, in which `*` and `?` cannot stand.
const WITHOUT_WILDCARDS: &str = "add apiVersion drop generateName image imagePullPolicy kind labels \
    matchLabels name namespace nodeName nodeSelector priorityClassName secretName \
    serviceAccountName storageClassName type uid";

/// What sort of value an expression gives, as far as the choice of CEL for it depends on that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Class {
    #[default]
    Any,
    Bool,
    Number,
    Text,
    /// A quantity such as `500m`, which a file may also give as a number.
    Quantity,
    IntOrString,
    List,
    Map,
    /// The `images` variable. The expression is the Pod's spec.
    Images,
    /// One entry of `images`. The expression is the list of containers.
    ImageList,
    /// The parts of one image. The expression is its reference.
    Image,
}

/// A value's class, and what is known of the values inside it.
#[derive(Clone, Default)]
pub(super) struct Type {
    pub(super) class: Class,
    /// Whether text at or under this value is known to have no wildcard.
    pub(super) is_plain: bool,
    /// Whether this is known to be a whole number, from its schema or because it is written out.
    pub(super) is_integer: bool,
    /// Whether this is a whole object, whose metadata has the same form in every kind.
    is_resource: bool,
    /// Whether this is an image's metadata, some of whose fields have other names in CEL.
    pub(super) is_image_data: bool,
    /// Whether this map may lack even the fields that its schema requires.
    may_be_empty: bool,
    /// Its schema in each kind that it may come from, or `None` where it has none.
    schemas: Vec<Option<Schema<'static>>>,
    /// The type of a computed list's items.
    item: Option<Rc<Type>>,
    /// The fields of a computed map, all of which it has.
    fields: Vec<(String, Type)>,
    /// The items of a list that is written out, any of which may be null.
    pub(super) parts: Option<Rc<Vec<Term>>>,
}

/// What is known of one field of a map.
pub(super) struct FieldType {
    pub(super) of: Type,
    pub(super) may_be_absent: bool,
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

impl From<Class> for Type {
    fn from(class: Class) -> Self {
        let is_plain = matches!(class, Class::Bool | Class::Number | Class::Quantity);
        Type {
            class,
            is_plain,
            ..Type::default()
        }
    }
}

impl Type {
    /// Text that has no wildcard.
    pub(super) fn name() -> Self {
        Type {
            is_plain: true,
            ..Class::Text.into()
        }
    }

    pub(super) fn integer() -> Self {
        Type {
            is_integer: true,
            ..Class::Number.into()
        }
    }

    pub(super) fn list_of(item: Type) -> Self {
        Type {
            class: Class::List,
            is_plain: item.is_plain,
            item: Some(item.into()),
            ..Type::default()
        }
    }

    /// A computed map that has these fields.
    pub(super) fn record(fields: Vec<(String, Type)>) -> Self {
        Type {
            class: Class::Map,
            fields,
            ..Type::default()
        }
    }

    /// What a lookup of a list answers with: a map that has the objects under `items`.
    pub(super) fn listing(object: Type) -> Self {
        Type {
            class: Class::Map,
            item: Some(object.into()),
            ..Type::default()
        }
    }

    /// What `image.GetMetadata` answers with.
    pub(super) fn image_data() -> Self {
        Type {
            class: Class::Map,
            is_image_data: true,
            ..Type::default()
        }
    }

    /// An object of one of several kinds, given by their schemas.
    pub(super) fn resource(schemas: Vec<Option<Schema<'static>>>) -> Self {
        Type {
            class: Class::Map,
            is_resource: true,
            schemas,
            ..Type::default()
        }
    }

    /// The Pod, or the template for Pods, that an object has.
    pub(super) fn pod_template() -> Self {
        Type::of_schemas(
            vec![Schema::built_in("v1", "PodTemplate").and_then(|it| it.field("template"))],
            false,
        )
    }

    fn of_schemas(schemas: Vec<Option<Schema<'static>>>, is_plain: bool) -> Self {
        let mut classes = schemas
            .iter()
            .map(|schema| schema.map_or(Class::Any, class_of));
        let first = classes.next().unwrap_or_default();
        let class = if classes.all(|class| class == first) {
            first
        } else {
            Class::Any
        };
        let plain = Type::from(class);
        let is_integer = |schema: &Schema<'_>| schema.shape() == Shape::Integer;
        Type {
            is_integer: class == Class::Number && schemas.iter().flatten().all(is_integer),
            is_plain: is_plain || plain.is_plain,
            schemas,
            ..plain
        }
    }

    pub(super) fn field(&self, key: &str) -> FieldType {
        let always = |of| FieldType {
            of,
            may_be_absent: false,
        };
        if let Some((_, of)) = self.fields.iter().find(|(name, _)| name == key) {
            return FieldType {
                of: of.clone(),
                may_be_absent: self.may_be_empty,
            };
        }
        match (key, &self.item) {
            ("items", Some(item)) if self.class == Class::Map => {
                return always(Type::list_of((**item).clone()));
            }
            ("kind" | "apiVersion", _) if self.is_resource => return always(Type::name()),
            ("metadata", _) if self.is_resource => {
                let metadata = Schema::built_in("v1", "Pod").and_then(|pod| pod.field(key));
                return always(Type::of_schemas(vec![metadata], false));
            }
            _ => {}
        }
        // A kind that is known not to have the field says nothing of its type.
        let schemas = self.schemas.iter().filter_map(|schema| match schema {
            Some(schema) => schema.field(key).map(Some),
            None => Some(None),
        });
        let schemas: Vec<_> = schemas.collect();
        let is_known = !schemas.is_empty() && schemas.iter().all(Option::is_some);
        let is_free_key = self
            .schemas
            .iter()
            .flatten()
            .any(|schema| schema.shape() == Shape::Map);
        let is_plain =
            self.is_plain || (is_known && !is_free_key && is_among(key, WITHOUT_WILDCARDS));
        let is_present = is_known
            && !self.may_be_empty
            && self
                .schemas
                .iter()
                .flatten()
                .all(|schema| is_always_there(*schema, key));
        FieldType {
            of: Type::of_schemas(schemas, is_plain),
            may_be_absent: !is_present,
        }
    }

    /// Whether an API server sends this field as null when it is empty, as it does a role's `rules`.
    pub(super) fn may_be_null(&self, key: &str) -> bool {
        self.is_resource && key == "rules"
    }

    /// The type of a list's items, or of a map's values.
    pub(super) fn item(&self) -> Type {
        if let Some(item) = self.item.as_ref().filter(|_| self.class == Class::List) {
            return (**item).clone();
        }
        let inner = |schema: Schema<'static>| schema.item().or_else(|| schema.field(""));
        Type::of_schemas(
            self.schemas
                .iter()
                .map(|schema| schema.and_then(inner))
                .collect(),
            self.is_plain,
        )
    }

    /// The type of a map that is either of this type or empty.
    pub(super) fn without_required_fields(&self) -> Type {
        Type {
            may_be_empty: true,
            is_resource: false,
            ..self.clone()
        }
    }

    /// The type of a value that is either of two.
    pub(super) fn either(&self, other: &Type) -> Type {
        if self.class != other.class {
            return Type::default();
        }
        let item = (self.class == Class::List).then(|| Rc::new(self.item().either(&other.item())));
        let mut schemas = [&self.schemas[..], &other.schemas[..]].concat();
        if self.schemas.is_empty() || other.schemas.is_empty() {
            schemas.clear();
        }
        let may_be_empty = self.may_be_empty || other.may_be_empty;
        Type {
            may_be_empty,
            is_plain: self.is_plain && other.is_plain,
            is_integer: self.is_integer && other.is_integer,
            schemas,
            item,
            ..self.class.into()
        }
    }
}

fn class_of(schema: Schema<'_>) -> Class {
    match schema.shape() {
        Shape::Object | Shape::Map => Class::Map,
        Shape::List => Class::List,
        Shape::String => Class::Text,
        Shape::Integer | Shape::Number => Class::Number,
        Shape::Boolean => Class::Bool,
        Shape::IntOrString => Class::IntOrString,
        Shape::Quantity => Class::Quantity,
        Shape::Any => Class::Any,
    }
}

/// Whether the API server refuses an object without this field, or without the Pod spec below it.
fn is_always_there(parent: Schema<'_>, key: &str) -> bool {
    let is_required = is_among(key, RELIED_ON) && parent.required().any(|name| name == key);
    let Some(field) = parent.field(key) else {
        return false;
    };
    is_required
        || match key {
            "spec" => ["containers", "template", "jobTemplate"]
                .iter()
                .any(|next| is_always_there(field, next)),
            "template" => is_always_there(field, "spec"),
            _ => false,
        }
}
