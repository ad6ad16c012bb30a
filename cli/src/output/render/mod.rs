//! The renderers, one to a module. Writing to a body cannot fail, so the results of `write!` on one
//! are dropped.

mod banner;
mod baseline;
mod changes;
mod coverage;
mod csv_report;
mod exceptions;
mod html;
mod json_report;
mod junit;
mod manifest_folder;
mod manifests;
mod markdown;
mod mutations;
mod overview;
mod performance;
pub mod policy_report;
mod prometheus;
mod ranking;
pub mod sarif;
mod table;
mod text;
mod workloads;
mod yaml_report;

pub use banner::Banner;
pub use baseline::{BaselineFile, BaselineLine};
pub use changes::Changes;
pub use coverage::CoverageText;
pub use csv_report::CsvReport;
pub use exceptions::{ExceptionWriter, ObjectExceptions, WorkloadExceptions};
pub use html::Html;
pub use json_report::JsonReport;
pub use junit::Junit;
pub use manifest_folder::ManifestFolder;
pub use manifests::Manifests;
pub use markdown::Markdown;
pub use mutations::Mutations;
pub use overview::{FlagsGiven, Overview};
pub use performance::Performance;
pub use prometheus::Prometheus;
pub use sarif::Sarif;
pub use table::Table;
pub use text::{Text, Totals};
pub use workloads::{WorkloadView, Workloads};
pub use yaml_report::YamlReport;
