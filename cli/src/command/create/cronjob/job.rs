//! The CronJob itself, from its schedule down to its container.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::{
    CronJob, CronJobSpec, JobSpec, JobTemplateSpec, PodFailurePolicy,
    PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyOnPodConditionsPattern,
    PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMapVolumeSource, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource,
    ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec, ResourceRequirements,
    SeccompProfile, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::config_map;

/// How often an incomplete scan is tried again.
const RETRIES: i32 = 2;
/// How many failed Jobs are kept with their logs. Kubernetes' default of one would not last a weekend.
const FAILED_JOBS_KEPT: i32 = 3;
/// The user of the Dockerfile's image.
const USER: i64 = 65532;
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
const TEMPORARY_VOLUME: &str = "tmp";
const FILES_VOLUME: &str = "policies";

/// Escapes `text` for a container's arguments, in which Kubernetes expands `$(NAME)`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Returns the text that Kubernetes expands to a Pod's shard in its arguments.
pub fn index_reference() -> String {
    format!("$({INDEX_VARIABLE})")
}

/// What varies between the Jobs of scans.
pub struct ScanJob<'a> {
    /// The name of the ServiceAccount and of the ConfigMap.
    pub name: &'a str,
    pub image: &'a str,
    /// The container's arguments, already escaped with [`literal`].
    pub arguments: Vec<String>,
    /// The number of shards, if there are several.
    pub shards: Option<i32>,
    pub deadline_seconds: i64,
    pub has_config_map: bool,
}

impl ScanJob<'_> {
    /// Returns the CronJob that runs this Job on a schedule.
    pub fn on_schedule(&self, schedule: &str, metadata: ObjectMeta) -> CronJob {
        let spec = CronJobSpec {
            schedule: schedule.into(),
            concurrency_policy: Some("Forbid".into()),
            failed_jobs_history_limit: Some(FAILED_JOBS_KEPT),
            job_template: JobTemplateSpec {
                metadata: None,
                spec: Some(self.job()),
            },
            ..CronJobSpec::default()
        };
        CronJob {
            metadata,
            spec: Some(spec),
            status: None,
        }
    }

    fn job(&self) -> JobSpec {
        let pod_metadata = ObjectMeta {
            labels: Some([("app.kubernetes.io/name".into(), self.name.into())].into()),
            ..ObjectMeta::default()
        };
        let common = JobSpec {
            active_deadline_seconds: Some(self.deadline_seconds),
            template: PodTemplateSpec {
                metadata: Some(pod_metadata),
                spec: Some(self.pod()),
            },
            ..JobSpec::default()
        };
        match self.shards {
            None => JobSpec {
                backoff_limit: Some(RETRIES),
                pod_failure_policy: Some(failure_policy("FailJob")),
                ..common
            },
            // One shard's violations must not stop the others.
            Some(shards) => JobSpec {
                completion_mode: Some("Indexed".into()),
                completions: Some(shards),
                parallelism: Some(shards),
                backoff_limit_per_index: Some(RETRIES),
                pod_failure_policy: Some(failure_policy("FailIndex")),
                ..common
            },
        }
    }

    fn pod(&self) -> PodSpec {
        let mut volumes = vec![Volume {
            name: TEMPORARY_VOLUME.into(),
            empty_dir: Some(EmptyDirVolumeSource {
                size_limit: Some(Quantity("2Gi".into())),
                ..EmptyDirVolumeSource::default()
            }),
            ..Volume::default()
        }];
        if self.has_config_map {
            volumes.push(Volume {
                name: FILES_VOLUME.into(),
                config_map: Some(ConfigMapVolumeSource {
                    name: self.name.into(),
                    ..ConfigMapVolumeSource::default()
                }),
                ..Volume::default()
            });
        }
        PodSpec {
            service_account_name: Some(self.name.into()),
            restart_policy: Some("Never".into()),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(USER),
                run_as_group: Some(USER),
                seccomp_profile: Some(SeccompProfile {
                    type_: "RuntimeDefault".into(),
                    localhost_profile: None,
                }),
                ..PodSecurityContext::default()
            }),
            containers: vec![self.container()],
            volumes: Some(volumes),
            ..PodSpec::default()
        }
    }

    fn container(&self) -> Container {
        let mut mounts = vec![VolumeMount {
            name: TEMPORARY_VOLUME.into(),
            mount_path: "/tmp".into(),
            ..VolumeMount::default()
        }];
        if self.has_config_map {
            mounts.push(VolumeMount {
                name: FILES_VOLUME.into(),
                mount_path: config_map::FOLDER.into(),
                read_only: Some(true),
                ..VolumeMount::default()
            });
        }
        Container {
            name: "scan".into(),
            image: Some(self.image.into()),
            command: Some(vec!["kyverno".into()]),
            args: Some(self.arguments.clone()),
            env: self.shards.map(|_| vec![index_variable()]),
            resources: Some(ResourceRequirements {
                requests: Some(cpu_and_memory("250m", "256Mi")),
                limits: Some(cpu_and_memory("2", "1Gi")),
                ..ResourceRequirements::default()
            }),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities {
                    drop: Some(vec!["ALL".into()]),
                    add: None,
                }),
                ..SecurityContext::default()
            }),
            volume_mounts: Some(mounts),
            ..Container::default()
        }
    }
}

/// Returns the rules for a failed Pod. An eviction costs no retry. Status 1 means violations, which
/// another try would only find again, so it leads to `on_violations` at once.
fn failure_policy(on_violations: &str) -> PodFailurePolicy {
    let eviction = PodFailurePolicyRule {
        action: "Ignore".into(),
        on_pod_conditions: Some(vec![PodFailurePolicyOnPodConditionsPattern {
            type_: "DisruptionTarget".into(),
            status: "True".into(),
        }]),
        on_exit_codes: None,
    };
    let violations = PodFailurePolicyRule {
        action: on_violations.into(),
        on_pod_conditions: None,
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            operator: "In".into(),
            values: vec![1],
            container_name: None,
        }),
    };
    PodFailurePolicy {
        rules: vec![eviction, violations],
    }
}

/// Returns the environment variable that holds a Pod's index in its Job.
fn index_variable() -> EnvVar {
    let annotation = ObjectFieldSelector {
        field_path: "metadata.annotations['batch.kubernetes.io/job-completion-index']".into(),
        api_version: None,
    };
    EnvVar {
        name: INDEX_VARIABLE.into(),
        value: None,
        value_from: Some(EnvVarSource {
            field_ref: Some(annotation),
            ..EnvVarSource::default()
        }),
    }
}

fn cpu_and_memory(cpu: &str, memory: &str) -> BTreeMap<String, Quantity> {
    BTreeMap::from([
        ("cpu".into(), Quantity(cpu.into())),
        ("memory".into(), Quantity(memory.into())),
    ])
}
