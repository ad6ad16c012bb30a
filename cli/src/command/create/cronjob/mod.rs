//! `kyverno create cronjob`: everything that a scheduled scan needs in a cluster.
//!
//! The scan's command line is made of its [`scan_flags`] and the flags that are [`passed_on`]. The
//! files that they name go into a [`config_map`], which the Pods of the [`job`] mount.

mod config_map;
mod job;
mod passed_on;
mod scan_flags;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::CommandLineCheck;
use super::scan_role::{self, Extras};
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;
use config_map::Files;
use job::ScanJob;
use passed_on::PassedOn;

/// The longest that a Pod's host name can be.
const HOST_NAME_LIMIT: usize = 63;
/// What the CronJob controller adds to the name of a Job: the minutes since 1970.
const JOB_SUFFIX: &str = "-29000000";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An image that has this program on its PATH
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: String,

    /// When to scan, in cron's form
    #[arg(long, value_name = "CRON", default_value = "0 2 * * *", value_parser = schedule)]
    schedule: String,

    /// How long a Job may take, retries included
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = seconds)]
    deadline: i64,

    /// Divide the namespaces among this many Pods
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..=10_000))]
    shards: i32,

    /// Let a Job succeed whatever the results are, and fail only if its scan is incomplete
    #[arg(long)]
    exit_zero: bool,

    #[command(flatten)]
    scan: scan_role::Args,

    /// More flags for `kyverno apply`, such as --baseline FILE. Files go into the ConfigMap
    #[arg(last = true, value_name = "FLAG")]
    more: Vec<String>,
}

impl Args {
    /// Returns the manifests, in the order in which to apply them.
    pub fn documents(&self, check: CommandLineCheck, coverage: &Coverage) -> Result<Vec<Value>> {
        self.check_shards()?;
        let mut own_flags = scan_flags::of(&self.scan);
        if self.exit_zero {
            own_flags.push("--exit-zero".into());
        }
        check_flags(&own_flags, &self.more, check)?;
        let mut files = Files::default();
        let passed_on = PassedOn::new(&self.more, check, self.shards().is_some(), &mut files)?;
        let extras = Extras {
            is_sharded: self.shards().is_some(),
            finds_owners: passed_on.finds_owners,
        };
        let requirements = self.scan.requirements(extras, coverage)?;
        files.add_policies(&requirements.documents);

        let mut arguments = vec!["apply".to_owned()];
        arguments.extend(files.policies_path());
        arguments.push("--cluster".into());
        arguments.extend(
            files
                .exceptions_path()
                .map(|path| format!("--exception={path}")),
        );
        arguments.extend(own_flags.iter().map(|flag| job::literal(flag)));
        arguments.extend(passed_on.arguments);
        if let Some(shards) = self.shards() {
            arguments.push(format!("--shard={}/{shards}", job::index_reference()));
        }

        let metadata = ObjectMeta {
            name: Some(self.scan.name.clone()),
            namespace: Some(self.scan.install_namespace.clone()),
            ..ObjectMeta::default()
        };
        let account = ServiceAccount {
            metadata: metadata.clone(),
            ..ServiceAccount::default()
        };
        let config_map = files.into_config_map(metadata.clone(), coverage)?;
        let job = ScanJob {
            name: &self.scan.name,
            image: &self.image,
            arguments,
            shards: self.shards(),
            deadline_seconds: self.deadline,
            has_config_map: config_map.is_some(),
        };
        let mut documents = vec![json!(account)];
        documents.extend(requirements.roles);
        documents.extend(config_map.map(|config_map| json!(config_map)));
        documents.push(json!(job.on_schedule(&self.schedule, metadata)));
        Ok(documents)
    }

    /// The number of shards, if there are several.
    fn shards(&self) -> Option<i32> {
        (self.shards > 1).then_some(self.shards)
    }

    /// Fails if the flags do not suit several shards. The API server would accept a CronJob whose
    /// name is too long for them, and then refuse each of its Jobs.
    fn check_shards(&self) -> Result<()> {
        let Some(shards) = self.shards() else {
            return Ok(());
        };
        if self.scan.scope.filter.shard.is_some() {
            return Err(Error::usage("give --shards or --shard, not both"));
        }
        let longest = HOST_NAME_LIMIT - format!("{JOB_SUFFIX}-{}", shards - 1).len();
        if self.scan.name.len() > longest {
            return Err(Error::usage(format!(
                "with {shards} shards, --name may have at most {longest} characters: each Pod's host name is made from it"
            )));
        }
        Ok(())
    }
}

/// Parses the scan's flags now, so that a typo does not fail the scheduled run.
fn check_flags(own: &[String], passed_on: &[String], check: CommandLineCheck) -> Result<()> {
    let command = ["apply".to_owned(), "--cluster".to_owned()];
    let Err(error) = check(&[&command, own, passed_on].concat()) else {
        return Ok(());
    };
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    let cause = first_line.trim_start_matches("error: ");
    Err(Error::usage(format!(
        "`kyverno apply` would refuse the flags after --: {cause}"
    )))
}

/// Parses `--schedule`. It catches one that the shell has split or expanded, and the API server
/// checks the rest.
fn schedule(text: &str) -> Result<String, &'static str> {
    let is_whole = text.starts_with('@') || text.split_whitespace().count() == 5;
    is_whole
        .then(|| text.into())
        .ok_or("expected five fields in quotes, as in '0 2 * * *', or a name such as @daily")
}

/// Parses `--deadline`.
fn seconds(text: &str) -> Result<i64, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .map(|duration: SignedDuration| duration.as_secs());
    seconds
        .filter(|seconds| *seconds > 0)
        .ok_or("expected a duration such as 30m or 2h")
}
