//! The flags of `kyverno lint`.

use kyverno_engine::lint::Code;

use crate::base::program;
use crate::setup::args::ScanArgs;
use crate::setup::policy_filter::PolicyFilter;

const EXAMPLES: &str = "\
Examples:
  Check a folder of policies against the fields of Kubernetes' own kinds
    kyverno lint policies/

  Check the fields of custom resources too
    kyverno lint policies/ --crd-paths crds/

  Check the cluster's own policies, and count what each exception excuses
    kyverno lint --cluster

Exit statuses:
  0  Everything was checked, and there is no error
  1  There is an error, or with --strict a warning
  2  A usage error, or something could not be checked";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Policies, exceptions and bindings: files, folders, URLs or -. With none, the cluster's
    #[arg(value_name = "POLICY")]
    pub policies: Vec<String>,

    /// Exit 1 on a warning too
    #[arg(long)]
    pub strict: bool,

    /// Do not report these codes, as in deprecated-type,no-autogen
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code)]
    pub ignore: Vec<Code>,

    /// Describe every code, and check nothing
    #[arg(long)]
    pub list_codes: bool,

    /// The form of the report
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

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
}

fn code(name: &str) -> Result<Code, String> {
    name.parse::<Code>()
        .map_err(|error| program::rename_in_hint(&error.to_string()).into_owned())
}
