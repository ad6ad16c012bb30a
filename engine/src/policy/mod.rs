//! What every family of policy shares: reading its fields, describing it, and the form that it
//! compiles to.

mod info;
mod node;
mod program;
mod words;

pub use info::{Family, Need, PolicyInfo, RuleInfo, Stage, Target};
pub use node::PolicyError;
pub(crate) use node::{Node, Parsed, UnknownName};
pub(crate) use program::{Attachment, Compiled, Program, Run, Step, Work};
