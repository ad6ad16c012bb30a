//! The types of values. Lists, maps and optionals do not track the type of what they hold.

use std::fmt;

/// A CEL type: the result of `type(x)`, and what the compiler knows of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// Not known until run time.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    List,
    Map,
    Timestamp,
    Duration,
    /// The type of types.
    Meta,
    Optional,
    Quantity,
    Url,
    Ip,
    Cidr,
    Semver,
    Format,
    Authorizer,
    PathCheck,
    GroupCheck,
    ResourceCheck,
    Decision,
    Image,
    Gvr,
    HttpClient,
}

impl Type {
    /// Finds the type that an expression can name, as in `type(x) == string`.
    pub(super) fn named(name: &str) -> Option<Type> {
        use Type::*;
        [
            Null, Bool, Int, Uint, Double, String, Bytes, List, Map, Timestamp, Duration, Meta,
            Optional, Ip, Cidr,
        ]
        .into_iter()
        .find(|known| known.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Type::Dyn => "dyn",
            Type::Null => "null_type",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Uint => "uint",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::List => "list",
            Type::Map => "map",
            Type::Timestamp => "google.protobuf.Timestamp",
            Type::Duration => "google.protobuf.Duration",
            Type::Meta => "type",
            Type::Optional => "optional_type",
            Type::Quantity => "kubernetes.Quantity",
            Type::Url => "kubernetes.URL",
            Type::Ip => "net.IP",
            Type::Cidr => "net.CIDR",
            Type::Semver => "kubernetes.Semver",
            Type::Format => "kubernetes.NamedFormat",
            Type::Authorizer => "kubernetes.authorization.Authorizer",
            Type::PathCheck => "kubernetes.authorization.PathCheck",
            Type::GroupCheck => "kubernetes.authorization.GroupCheck",
            Type::ResourceCheck => "kubernetes.authorization.ResourceCheck",
            Type::Decision => "kubernetes.authorization.Decision",
            Type::Image => "kyverno.image",
            Type::Gvr => "schema.GroupVersionResource",
            Type::HttpClient => "http.Context",
        }
    }

    /// Whether one value could be of both types.
    #[inline]
    pub(super) fn overlaps(self, other: Type) -> bool {
        self == other || self == Type::Dyn || other == Type::Dyn
    }

    /// The type of a value that has one of two types: that type if they are the same, and otherwise
    /// `Dyn`.
    pub(super) fn or(self, other: Type) -> Type {
        if self == other { self } else { Type::Dyn }
    }

    /// Whether the two types may be the operands of `==`, or the branches of `? :`.
    pub(super) fn mixes_with(self, other: Type) -> bool {
        self.overlaps(other) || self == Type::Null || other == Type::Null
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Type::Int | Type::Uint | Type::Double)
    }

    /// Whether `<` can compare values of this type.
    pub(super) fn is_ordered(self) -> bool {
        self.is_number()
            || matches!(
                self,
                Type::Bool | Type::String | Type::Bytes | Type::Timestamp | Type::Duration
            )
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Writes a list of types for an error message: `string, int`.
pub(super) fn signature(types: impl IntoIterator<Item = Type>) -> String {
    types
        .into_iter()
        .map(Type::name)
        .collect::<Vec<_>>()
        .join(", ")
}
