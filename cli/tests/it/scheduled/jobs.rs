//! What the real Job and CronJob controllers make of our CronJob. No kubelet runs, so the tests
//! give each Pod its exit status.

use serde_json::{Value, json};

use super::{documents, of_kind};
use crate::sandbox::Sandbox;
use crate::support::{ApiServer, wait_until, wire};

/// A CronJob that is installed in a namespace of its own, and suspended.
struct Installed {
    server: &'static ApiServer,
    namespace: &'static str,
    cron_job: Value,
}

impl Installed {
    fn new(namespace: &'static str, flags: &str) -> Self {
        let server = ApiServer::with_controllers();
        server.create_namespace(namespace, json!({}));
        let command = format!(
            "create cronjob --image scanner:1 --install-namespace {namespace} -n {namespace} {flags}"
        );
        let mut manifests = documents(&Sandbox::new().run(&command));
        manifests.last_mut().unwrap()["spec"]["suspend"] = json!(true);
        let created: Vec<_> = manifests
            .iter()
            .map(|manifest| server.create(manifest))
            .collect();
        Installed {
            server,
            namespace,
            cron_job: of_kind(&created, "CronJob").clone(),
        }
    }

    fn jobs_path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace)
    }

    /// A Job, as `kubectl create job --from` makes it.
    fn job(&self, name: &str) -> Value {
        let metadata = &self.cron_job["metadata"];
        let owner = json!({
            "apiVersion": "batch/v1", "kind": "CronJob", "name": metadata["name"], "uid": metadata["uid"], "controller": true,
        });
        json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"namespace": self.namespace, "name": name, "ownerReferences": [owner]},
            "spec": self.cron_job["spec"]["jobTemplate"]["spec"],
        })
    }

    /// Runs a Job to its end, and returns its status. `exit_code` is given each Pod's shard and
    /// the number of Pods that ended before it.
    fn run(&self, name: &str, exit_code: impl Fn(&str, usize) -> i32) -> Value {
        self.server.create(&self.job(name));
        let pods = format!("/api/v1/namespaces/{}/pods", self.namespace);
        let mut ended = 0;
        let mut status = Value::Null;
        wait_until("the Job ends", || {
            let list = self
                .server
                .get(&format!("{pods}?labelSelector=job-name%3D{name}"));
            for pod in list["items"].as_array().unwrap() {
                if pod["status"]["phase"] == "Pending" {
                    let shard =
                        &pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"];
                    let code = exit_code(shard.as_str().unwrap_or_default(), ended);
                    let path = format!(
                        "{pods}/{}/status",
                        pod["metadata"]["name"].as_str().unwrap()
                    );
                    self.end_pod(&path, code);
                    ended += 1;
                }
            }
            status = self.server.get(&format!("{}/{name}", self.jobs_path()))["status"].take();
            outcome(&status).is_some()
        });
        status
    }

    /// Ends a Pod, long enough ago that the Job controller does not wait before it tries again.
    fn end_pod(&self, status_path: &str, exit_code: i32) {
        let time = "2020-01-01T00:00:00Z";
        let terminated = json!({"exitCode": exit_code, "startedAt": time, "finishedAt": time});
        let status = json!({"status": {
            "phase": if exit_code == 0 { "Succeeded" } else { "Failed" },
            "containerStatuses": [{"name": "scan", "image": "scanner:1", "state": {"terminated": terminated}}],
        }});
        let mut request = wire::Request::new("PATCH", status_path);
        request
            .headers
            .push(("content-type".into(), "application/merge-patch+json".into()));
        request.body = status.to_string().into();
        let response = self.server.forward(&request);
        assert_eq!(response.status, 200, "{}", response.json());
    }
}

/// `Complete` or `Failed`, once a Job has ended.
fn outcome(status: &Value) -> Option<&str> {
    let conditions = status["conditions"].as_array()?.iter();
    conditions
        .filter_map(|condition| condition["type"].as_str())
        .find(|name| matches!(*name, "Complete" | "Failed"))
}

#[test]
fn only_an_incomplete_scan_is_tried_again_and_three_failed_jobs_are_kept() {
    let installed = Installed::new("nightly", "");
    let recovered = installed.run("recovered", |_, ended| if ended == 0 { 2 } else { 0 });
    assert_eq!(
        (outcome(&recovered), &recovered["failed"]),
        (Some("Complete"), &json!(1))
    );
    let broken = installed.run("failed-1", |_, _| 2);
    assert_eq!(
        (outcome(&broken), &broken["failed"]),
        (Some("Failed"), &json!(3))
    );
    for name in ["failed-2", "failed-3", "failed-4"] {
        let violations = installed.run(name, |_, _| 1);
        assert_eq!(
            (outcome(&violations), &violations["failed"]),
            (Some("Failed"), &json!(1))
        );
    }
    let names = || {
        let jobs = installed.server.get(&installed.jobs_path());
        let jobs = jobs["items"].as_array().unwrap().iter();
        jobs.map(|job| job["metadata"]["name"].clone())
            .collect::<Vec<_>>()
    };
    wait_until("the oldest failed Job is removed", || names().len() < 5);
    assert_eq!(names(), ["failed-2", "failed-3", "failed-4", "recovered"]);
}

#[test]
fn a_broken_shard_fails_the_job_and_spares_the_others() {
    let installed = Installed::new("sharded", "--shards 3 --exit-zero");
    let status = installed.run("night", |shard, _| if shard == "1" { 2 } else { 0 });
    assert_eq!(outcome(&status), Some("Failed"));
    assert_eq!(
        (&status["completedIndexes"], &status["failedIndexes"]),
        (&json!("0,2"), &json!("1"))
    );
    assert_eq!(status["failed"], 3);
}

#[test]
fn a_name_is_refused_exactly_when_the_server_would_refuse_its_jobs() {
    let longest = "n".repeat(51);
    let installed = Installed::new("long-name", &format!("--shards 11 --name {longest}"));
    let minutes = jiff::Timestamp::now().as_second() / 60;
    let status_of_job = |name: &str| {
        let mut request =
            wire::Request::new("POST", &format!("{}?dryRun=All", installed.jobs_path()));
        request.body = installed
            .job(&format!("{name}-{minutes}"))
            .to_string()
            .into();
        installed.server.forward(&request).status
    };
    assert_eq!(status_of_job(&longest), 201);
    assert_eq!(status_of_job(&format!("{longest}n")), 422);
    let run = Sandbox::new().run(&format!(
        "create cronjob --image scanner:1 --shards 11 --name {longest}n"
    ));
    assert!(
        run.code == 2 && run.stderr.contains("at most 51 characters"),
        "{run}"
    );
}
