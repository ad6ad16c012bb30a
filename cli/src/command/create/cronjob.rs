//! `kyverno create cronjob`: everything that a scheduled scan needs in a cluster.

use std::collections::BTreeMap;

use clap::ValueEnum;
use jiff::SignedDuration;
use kyverno_engine::{Document, yaml};
use serde_json::{Value, json};

use super::CommandLineCheck;
use super::scan_role::{self, Requirements};
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;

const POLICY_FOLDER: &str = "/etc/kyverno";
const POLICIES: &str = "policies.yaml";
const EXCEPTIONS: &str = "exceptions.yaml";
/// What a ConfigMap can hold.
const CONFIG_MAP_BYTES: usize = 1 << 20;
/// Plain `kubectl apply` copies an object into an annotation, which holds 256 KiB.
const CLIENT_SIDE_BYTES: usize = 200 << 10;
/// How often an incomplete scan is tried again.
const RETRIES: u32 = 2;
/// The user of the Dockerfile's image.
const USER: u32 = 65532;
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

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
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    shards: u32,

    #[command(flatten)]
    scan: scan_role::Args,

    /// More flags for `kyverno apply`, such as --log-format json. The role does not allow for them
    #[arg(last = true, value_name = "FLAG")]
    more: Vec<String>,
}

type Files = BTreeMap<&'static str, String>;

impl Args {
    pub fn documents(&self, check: CommandLineCheck, coverage: &Coverage) -> Result<Vec<Value>> {
        if self.shards > 1 && self.scan.scope.filter.shard.is_some() {
            return Err(Error::Usage("give --shards or --shard, not both".into()));
        }
        if self.more.iter().any(|flag| is_token_flag(flag)) {
            return Err(Error::usage(
                "--token after -- would be written into the manifest; the Pod uses its ServiceAccount",
            ));
        }
        let Requirements { roles, documents } =
            self.scan.requirements(self.shards > 1, coverage)?;
        let files = files(&documents, coverage)?;
        let metadata = json!({ "name": self.scan.name, "namespace": self.scan.install_namespace });
        let mut all =
            vec![json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })];
        all.extend(roles);
        if !files.is_empty() {
            all.push(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files }));
        }
        all.push(json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": metadata,
            "spec": { "schedule": self.schedule, "concurrencyPolicy": "Forbid", "jobTemplate": { "spec": self.job(&files, check)? } },
        }));
        Ok(all)
    }

    /// Status 1 is an answer, which another try would only repeat. Among shards it must not stop the others.
    fn job(&self, files: &Files, check: CommandLineCheck) -> Result<Value> {
        let shards = (self.shards > 1).then_some(self.shards);
        Ok(json!({
            "activeDeadlineSeconds": self.deadline,
            "backoffLimit": shards.is_none().then_some(RETRIES),
            "backoffLimitPerIndex": shards.map(|_| RETRIES),
            "completionMode": shards.map(|_| "Indexed"),
            "completions": shards,
            "parallelism": shards,
            "podFailurePolicy": { "rules": [
                { "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] },
                { "action": shards.map_or("FailJob", |_| "FailIndex"), "onExitCodes": { "operator": "In", "values": [1] } },
            ] },
            "template": { "metadata": { "labels": { "app.kubernetes.io/name": self.scan.name } }, "spec": self.pod(files, check)? },
        }))
    }

    fn pod(&self, files: &Files, check: CommandLineCheck) -> Result<Value> {
        let mut volumes = vec![json!({ "name": "tmp", "emptyDir": { "sizeLimit": "2Gi" } })];
        let mut mounts = vec![json!({ "name": "tmp", "mountPath": "/tmp" })];
        if !files.is_empty() {
            volumes.push(json!({ "name": "policies", "configMap": { "name": self.scan.name } }));
            mounts
                .push(json!({ "name": "policies", "mountPath": POLICY_FOLDER, "readOnly": true }));
        }
        let index = json!({ "fieldRef": { "fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']" } });
        Ok(json!({
            "serviceAccountName": self.scan.name,
            "restartPolicy": "Never",
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": [{
                "name": "scan",
                "image": self.image,
                "command": ["kyverno"],
                "args": self.arguments(files, check)?,
                "env": (self.shards > 1).then(|| [json!({ "name": INDEX_VARIABLE, "valueFrom": index })]),
                "resources": { "requests": { "cpu": "250m", "memory": "256Mi" }, "limits": { "cpu": "2", "memory": "1Gi" } },
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": { "drop": ["ALL"] },
                },
                "volumeMounts": mounts,
            }],
            "volumes": volumes,
        }))
    }

    fn arguments(&self, files: &Files, check: CommandLineCheck) -> Result<Vec<String>> {
        let mut arguments = vec!["apply".to_owned()];
        arguments.extend(
            files
                .contains_key(POLICIES)
                .then(|| format!("{POLICY_FOLDER}/{POLICIES}")),
        );
        arguments.push("--cluster".into());
        arguments.extend(
            files
                .contains_key(EXCEPTIONS)
                .then(|| format!("--exception={POLICY_FOLDER}/{EXCEPTIONS}")),
        );
        arguments.extend(scan_flags(&self.scan));
        arguments.extend(self.more.iter().cloned());
        // Parse the arguments now, so that a typo does not fail the scheduled run.
        if let Err(error) = check(&arguments) {
            let cause = error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned();
            return Err(Error::Usage(format!(
                "`kyverno apply` would refuse the flags after --: {cause}"
            )));
        }
        // Kubernetes expands $(NAME) in arguments.
        let mut arguments: Vec<_> = arguments
            .iter()
            .map(|argument| argument.replace('$', "$$"))
            .collect();
        arguments.extend(
            (self.shards > 1).then(|| format!("--shard=$({INDEX_VARIABLE})/{}", self.shards)),
        );
        Ok(arguments)
    }
}

fn is_token_flag(argument: &str) -> bool {
    argument == "--token" || argument.starts_with("--token=")
}

/// The flags that were given for the scan. Those of the connection are for this command alone.
fn scan_flags(scan: &scan_role::Args) -> Vec<String> {
    let publishing = scan.publishing;
    let severities: Vec<_> = scan
        .choice
        .severity
        .iter()
        .map(|severity| severity.label().to_owned())
        .collect();
    let api = publishing
        .publish
        .flatten()
        .and_then(|api| api.to_possible_value());
    let api: Vec<_> = api.iter().map(|api| api.get_name().to_owned()).collect();
    let valued = [
        ("resource", &scan.resource),
        ("policy", &scan.choice.policies),
        ("severity", &severities),
        ("exception-namespace", &scan.scope.exception_namespace),
        ("publish", &api),
    ];
    let switches = [
        ("background", scan.policy.background),
        (
            "exceptions-within-policies",
            scan.policy.exceptions_within_policies,
        ),
        ("allow-http", scan.policy.allow_http),
        ("publish", publishing.publish == Some(None)),
        ("publish-passes", publishing.publish_passes),
    ];
    let valued = valued
        .into_iter()
        .flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}")));
    let filters = scan.scope.filter.to_flags().into_iter();
    filters
        .chain(valued)
        .chain(
            switches
                .into_iter()
                .filter(|(_, on)| *on)
                .map(|(flag, _)| format!("--{flag}")),
        )
        .collect()
}

/// The files of the ConfigMap, their documents in the order of their names.
fn files(documents: &[Document], coverage: &Coverage) -> Result<Files> {
    let mut objects: Vec<_> = documents.iter().map(Document::value).collect();
    objects.sort_by_key(|object| {
        [
            &["metadata", "name"][..],
            &["metadata", "namespace"],
            &["kind"],
        ]
        .map(|path| object.str_at(path))
    });
    let mut files = Files::new();
    for object in objects {
        let file = if object.str_at(&["kind"]) == "PolicyException" {
            EXCEPTIONS
        } else {
            POLICIES
        };
        files
            .entry(file)
            .or_default()
            .extend(["---\n", &yaml::to_string(object)]);
    }
    let bytes: usize = files.values().map(String::len).sum();
    if bytes > CONFIG_MAP_BYTES {
        return Err(Error::Usage(format!(
            "the policies take {bytes} bytes, and a ConfigMap holds {CONFIG_MAP_BYTES}; \
             install them in the cluster, and give --cluster in their place"
        )));
    } else if bytes > CLIENT_SIDE_BYTES {
        coverage.notice("the ConfigMap is large: apply it with `kubectl apply --server-side`");
    }
    Ok(files)
}

/// Catches a schedule that the shell has split or expanded. The API server checks the rest.
fn schedule(text: &str) -> Result<String, &'static str> {
    let is_whole = text.starts_with('@') || text.split_whitespace().count() == 5;
    is_whole
        .then(|| text.into())
        .ok_or("expected five fields in quotes, as in '0 2 * * *', or a name such as @daily")
}

fn seconds(text: &str) -> Result<i64, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .map(|duration: SignedDuration| duration.as_secs());
    seconds
        .filter(|seconds| *seconds > 0)
        .ok_or("expected a duration such as 30m or 2h")
}
