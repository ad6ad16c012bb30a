//! What is known of Kubernetes' kinds: their fields, their scopes, and where they keep a Pod.
//!
//! ```
//! use kyverno_engine::schema::{Schema, Shape};
//!
//! let spec = Schema::built_in("v1", "Pod").and_then(|pod| pod.field("spec")).ok_or("no Pod")?;
//! assert_eq!(spec.field("hostNetwork").map(Schema::shape), Some(Shape::Boolean));
//! assert!(spec.field("hostNetwrok").is_none());
//! assert!(spec.required().any(|name| name == "containers"));
//! # Ok::<(), &str>(())
//! ```

mod catalog;
mod fields;
pub(crate) mod kinds;
pub(crate) mod server_side_apply;
pub(crate) mod strategic_merge;
#[cfg(test)]
mod tests;

pub use catalog::Schemas;
pub(crate) use catalog::built_in_version;
pub use fields::{Schema, Shape};
pub use kinds::pod_template;
