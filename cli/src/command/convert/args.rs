//! The flags of `kyverno convert`.

use std::path::PathBuf;

use crate::setup::args::ScanArgs;

const EXAMPLES: &str = "\
Examples:
  kyverno convert policies/ --output cel/
  kyverno convert --cluster --output cel/
  kyverno convert policies/ --exception exceptions/ --tests tests/ --output cel/
  kyverno convert builtin:baseline --to kubernetes

Exit status: 0 if everything was converted, and 2 if something was not.";

/// What to convert, where to write it, and which objects to check it on.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Classic policies: files, folders or URLs. With --cluster or --snapshot and none, the installed ones
    pub policies: Vec<String>,

    /// The folder to write to, a file for each policy. Without it, standard output
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,

    /// Whose policies to write
    #[arg(long, value_enum, default_value_t)]
    pub to: Target,

    /// Files or folders of kyverno-test.yaml suites to convert too
    #[arg(long, value_name = "PATH", requires = "output")]
    pub tests: Vec<String>,

    #[command(flatten)]
    pub scan: ScanArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Target {
    /// Kyverno's CEL policies
    #[default]
    Kyverno,
    /// Kubernetes' ValidatingAdmissionPolicies, with bindings
    Kubernetes,
}

impl Args {
    /// Whether the flags name a cluster, live or saved.
    pub fn has_cluster(&self) -> bool {
        self.scan.objects.cluster || self.scan.objects.snapshot.is_some()
    }
}
