//! The flags that every command which judges objects shares.

use std::path::PathBuf;

use clap::{ArgAction, Args};

use super::compat::CompatArgs;
use super::policies::PolicySources;
use super::policy_filter::PolicyFilter;
use super::stand_ins::StandInSources;
use crate::cluster::ClusterArgs;
use crate::load::{GitAccess, ManifestOptions};

#[derive(Debug, Args)]
pub struct ScanArgs {
    #[command(flatten)]
    pub objects: ObjectArgs,

    #[command(flatten)]
    pub manifests: ManifestOptions,

    #[command(flatten)]
    pub cluster: ClusterArgs,

    #[command(flatten)]
    pub policy: PolicyArgs,

    #[command(flatten)]
    pub stand_ins: StandInSources,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "What to check")]
pub struct ObjectArgs {
    /// Scan the cluster of the current kubeconfig context
    #[arg(short, long)]
    pub cluster: bool,

    /// Scan a file of `kyverno snapshot` in place of the cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["context", "all_contexts"])]
    pub snapshot: Option<PathBuf>,

    /// Manifests: files, folders, URLs or -. With --cluster, also NAME or KIND/NAME, which may be globs
    #[arg(
        short,
        long,
        visible_alias = "resources",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub resource: Vec<String>,

    /// Files of any JSON, for policies whose evaluation mode is JSON
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub json: Vec<String>,

    /// Not supported: requests for policies whose evaluation mode is HTTP go unchecked
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub http_payload: Vec<String>,

    /// Not supported: requests for policies whose evaluation mode is Envoy go unchecked
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub envoy_payload: Vec<String>,

    /// With =false, stop as soon as something cannot be read
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value_t = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    pub continue_on_error: bool,

    /// Has no effect: an error on one object never keeps the next from being checked
    #[arg(long = "continue-on-fail")]
    _continue_on_fail: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Policies")]
pub struct PolicyArgs {
    /// Files or folders of policy exceptions
    #[arg(
        short,
        long,
        visible_alias = "exceptions",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub exception: Vec<String>,

    /// Also use the policy exceptions that stand among the manifests
    #[arg(long, visible_alias = "exceptions-within-resources")]
    pub exceptions_with_resources: bool,

    /// Also use the policy exceptions that stand among the policies
    #[arg(long, alias = "exceptions-with-policies")]
    pub exceptions_within_policies: bool,

    /// Run the policies that Kyverno's background scan runs, and report as it does
    #[arg(long)]
    pub background: bool,

    #[command(flatten)]
    pub compat: CompatArgs,

    /// Let policies call URLs, through apiCall.service or CEL's http
    #[arg(long)]
    pub allow_http: bool,

    /// Let policies read images and their signatures from registries
    #[arg(long)]
    pub registry: bool,

    /// The branch of a git URL
    #[arg(short = 'b', long, value_name = "BRANCH")]
    pub git_branch: Option<String>,

    /// The user name for a git URL
    #[arg(long, value_name = "NAME")]
    pub username: Option<String>,

    /// The password or token for a git URL
    #[arg(long, value_name = "PASSWORD")]
    pub password: Option<String>,
}

impl PolicyArgs {
    /// Says where the policies and exceptions come from. `manifests` are the files of the objects
    /// to judge, in which `--exceptions-with-resources` looks.
    pub fn sources(
        &self,
        named: &[String],
        filter: PolicyFilter,
        manifests: &[String],
    ) -> PolicySources {
        let mut exceptions_among = Vec::new();
        if self.exceptions_with_resources {
            exceptions_among.extend_from_slice(manifests);
        }
        if self.exceptions_within_policies {
            exceptions_among.extend_from_slice(named);
        }
        PolicySources {
            named: named.to_vec(),
            exceptions: self.exception.clone(),
            exceptions_among,
            git: GitAccess {
                branch: self.git_branch.clone(),
                username: self.username.clone(),
                password: self.password.clone(),
            },
            manifest_options: ManifestOptions::default(),
            background_only: self.background,
            filter,
            enforced: Vec::new(),
            replacement: None,
            compat: self.compat.chosen(),
        }
    }
}
