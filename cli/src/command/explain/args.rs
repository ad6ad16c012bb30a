//! The flags of `kyverno explain`.

use crate::setup::args::ScanArgs;
use crate::setup::policy_filter::PolicyFilter;

const EXAMPLES: &str = "\
Examples:
  Say what each rule makes of a manifest, and why
    kyverno explain policies/ -r pod.yaml

  Ask the same of one of the cluster's policies and one of its objects
    kyverno explain --cluster --policy require-labels -n shop -r web

Exit statuses:
  0  Everything was explained, whatever the results
  2  A usage error, or something could not be checked";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Policies: files, folders, URLs, builtin: sets or -. With none, the cluster's
    #[arg(value_name = "POLICY")]
    pub policies: Vec<String>,

    /// The form of the explanation
    #[arg(
        long,
        value_name = "FORMAT",
        value_enum,
        ignore_case = true,
        default_value_t
    )]
    pub output_format: Format,

    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    pub remove_color: bool,

    #[command(flatten)]
    pub policy_filter: PolicyFilter,

    #[command(flatten)]
    pub scan: ScanArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}
