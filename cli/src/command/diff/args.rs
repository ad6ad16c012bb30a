//! The flags of `kyverno diff`, and the scan that they describe.

use kyverno_engine::Compat;

use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;
use crate::setup::args::ScanArgs;
use crate::setup::policies::PolicySources;
use crate::setup::policy_filter::PolicyFilter;
use crate::setup::spec::ScanSpec;

/// The word for the policies that a cluster has. A file of this name is `./installed`.
const INSTALLED: &str = "installed";

const EXAMPLES: &str = "\
Examples:
  See what a folder of policies would change in a cluster
    kyverno diff installed policies/ --cluster

  See whose next rollout a switch to Enforce would refuse
    kyverno diff installed --enforce require-team --cluster

  See what an upgrade of Kyverno would change
    kyverno diff installed --new-compat 1.19 --cluster

  Look for an object that a rewritten policy treats differently
    kyverno diff classic.yaml cel.yaml --resource examples.yaml --vary

Exit statuses:
  0  Everything was checked, and nothing differs
  1  Everything was checked, and something differs
  2  A usage error, or something could not be checked";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The policies as they are: a file, a folder, a URL, a builtin: set, or `installed` for the cluster's
    old: String,

    /// The policies as they would be [default: OLD, with --enforce or --new-compat]
    #[arg(required_unless_present_any = ["enforce", "new_compat"])]
    new: Option<String>,

    /// On the new side, switch these policies to Enforce, by name or glob
    #[arg(long, value_name = "POLICY", value_delimiter = ',')]
    enforce: Vec<String>,

    /// On the new side, give the verdicts of this release of Kyverno
    #[arg(long, value_name = "VERSION")]
    new_compat: Option<Compat>,

    /// Also judge variants of the objects, and print the smallest that tells the sides apart
    #[arg(long)]
    pub vary: bool,

    /// Print for people, for programs, or for a pull request
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t = Format::Text)]
    pub output_format: Format,

    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    pub remove_color: bool,

    #[command(flatten)]
    pub scan: ScanArgs,

    #[command(flatten, next_help_heading = "Policies")]
    policy_filter: PolicyFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

impl Args {
    /// Describes the scan that judges the objects by both sides.
    pub fn spec(&self, coverage: &Coverage) -> Result<ScanSpec> {
        let old = named(&self.old);
        let new = named(self.new.as_ref().unwrap_or(&self.old));
        let objects = &self.scan.objects;
        if (old.is_empty() || new.is_empty()) && !objects.cluster && objects.snapshot.is_none() {
            return Err(Error::usage(format!(
                "`{INSTALLED}` needs --cluster or --snapshot; if it is a file or a folder, write ./{INSTALLED}"
            )));
        }
        let mut spec =
            ScanSpec::from_flags(&old, self.policy_filter.clone(), &self.scan, coverage)?;
        spec.policies.replacement = Some(Box::new(PolicySources {
            named: new,
            enforced: self.enforce.clone(),
            compat: self.new_compat.or(spec.policies.compat),
            ..spec.policies.clone()
        }));
        Ok(spec)
    }
}

/// Returns the policy arguments of one side. To name none is to ask for the installed ones.
fn named(argument: &str) -> Vec<String> {
    if argument == INSTALLED {
        Vec::new()
    } else {
        vec![argument.to_owned()]
    }
}
