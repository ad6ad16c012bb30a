//! Evaluates Kyverno policies against Kubernetes objects.
//!
//! The engine is synchronous and does no I/O. Its main types fit together like this:
//!
//! 1. JSON and YAML are read into [`Value`]s, which live in an [`Arena`] or a [`Document`].
//! 2. A [`PolicySetBuilder`] compiles policies once into a [`PolicySet`], which threads share.
//! 3. [`PolicySet::evaluate`] judges one [`Request`] and gives a [`Verdict`] for each rule that matches.
//! 4. What a policy needs from outside, such as a ConfigMap, comes through the caller's [`Lookup`].
//!
//! ```
//! use kyverno_engine::{Arena, Document, Outcome, PolicySet, Request, ResourceType, Value};
//!
//! let policy = Document::from_yaml(
//!     "
//! apiVersion: kyverno.io/v1
//! kind: ClusterPolicy
//! metadata: {name: ownership}
//! spec:
//!   rules:
//!   - name: has-team
//!     match: {any: [{resources: {kinds: [Pod]}}]}
//!     validate: {pattern: {metadata: {labels: {team: '?*'}}}}
//! ",
//! )?;
//! let mut builder = PolicySet::builder();
//! builder.add(policy.value())?;
//! let policies = builder.build();
//!
//! let arena = Arena::new();
//! let pod = Value::from_json(&arena, r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}"#)?;
//! let pods = ResourceType::guess("v1", "Pod");
//! let verdict = policies.evaluate(&arena, Request::new(pod, &pods)).verdicts[0];
//!
//! assert_eq!(verdict.outcome, Outcome::Fail);
//! assert_eq!(verdict.message, "validation error: rule has-team failed at path /metadata/labels/");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(missing_docs)]

mod cel;
mod cel_policy;
mod classic;
mod compat;
pub mod convert;
mod explain;
mod go;
mod image;
mod inputs;
pub mod jmespath;
pub mod lint;
mod lookup;
mod names;
mod patch;
mod pod_security;
mod policy;
mod reads;
mod request;
pub mod schema;
mod select;
mod set;
mod value;
mod verdict;
pub mod verify;
pub mod yaml;

pub use cel_policy::{CelError, CelExpression};
pub use compat::{Compat, CompatError};
pub use explain::{Check, Explanation, Observation, Reason};
pub use go::wildcard::matches as wildcard_matches;
pub use inputs::{Inputs, User, ValueScope};
pub use lookup::{Lookup, LookupError, NoLookup, Query};
pub use names::{nearest_name, split_api_version};
pub use policy::{Family, Need, PolicyError, PolicyInfo, RuleInfo, Stage, Target};
pub use reads::{FieldRead, ReadStep, Reads};
pub use request::{Mode, Request, ResourceType};
pub use set::{Added, PolicySet, PolicySetBuilder};
pub use value::{
    Arena, Document, FieldPath, JsonError, Map, Step, Trace, TraceStep, Value, ValueSeed,
};
pub use verdict::{Action, Effect, Evaluation, Outcome, Verdict, Violation};
