//! The CRDs of the two report APIs.
//!
//! Their schema matters: the server drops a field that it lacks, and refuses a value that it does
//! not allow. So the stand-ins here have the real ones' types, choices and required fields for all
//! that we write.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Once;
use std::{env, fs};

use serde_json::{Map, Value, json};

use crate::support::{ApiServer, wait_until, wire};

/// Names a folder with the CRDs as their authors publish them, in files called `GROUP_PLURAL.yaml`.
const REAL_CRDS: &str = "KYVERNO_TEST_CRDS";

/// Defines the namespaced and the cluster-scoped report of one API group.
pub fn define_reports(server: &ApiServer, group: &str) {
    let (version, kind) = match group {
        "openreports.io" => ("v1alpha1", "Report"),
        _ => ("v1alpha2", "PolicyReport"),
    };
    for (kind, scope) in [
        (kind.to_owned(), "Namespaced"),
        (format!("Cluster{kind}"), "Cluster"),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        if let Some(folder) = env::var_os(REAL_CRDS) {
            let file = Path::new(&folder).join(format!("{group}_{plural}.yaml"));
            server.create_yaml(&fs::read_to_string(file).unwrap());
        } else {
            announce_stand_ins();
            server.create(&json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}")},
                "spec": {
                    "group": group, "names": {"kind": kind, "plural": plural}, "scope": scope,
                    "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema()}}],
                },
            }));
        }
        server.await_discovery(group, version, |found| {
            found.to_string().contains(&format!("\"{plural}\""))
        });
        let list = wire::Request::new("GET", &format!("/apis/{group}/{version}/{plural}"));
        wait_until("reports can be listed", || {
            server.forward(&list).status == 200
        });
    }
}

fn announce_stand_ins() {
    static ONCE: Once = Once::new();
    // The test harness would capture `eprintln!`.
    ONCE.call_once(|| {
        let text = format!("note: publishing is tested with stand-ins for the report CRDs; {REAL_CRDS} names the real ones\n");
        io::stderr().write_all(text.as_bytes()).unwrap();
    });
}

fn schema() -> Value {
    let grades = ["pass", "fail", "warn", "error", "skip"];
    let reference = object_of(
        "string",
        &["apiVersion", "kind", "namespace", "name", "uid"],
    );
    let mut timestamp = object_of("integer", &["seconds", "nanos"]);
    timestamp["required"] = json!(["seconds", "nanos"]);
    let mut result = object_of(
        "string",
        &["policy", "rule", "message", "source", "category"],
    );
    result["required"] = json!(["policy"]);
    let fields = &mut result["properties"];
    fields["result"] = json!({"type": "string", "enum": grades});
    fields["severity"] =
        json!({"type": "string", "enum": ["critical", "high", "medium", "low", "info"]});
    fields["scored"] = json!({"type": "boolean"});
    fields["properties"] = json!({"type": "object", "additionalProperties": {"type": "string"}});
    fields["resources"] = json!({"type": "array", "items": reference});
    fields["timestamp"] = timestamp;
    json!({"type": "object", "properties": {
        "scope": reference,
        "summary": object_of("integer", &grades),
        "results": {"type": "array", "items": result},
    }})
}

/// The schema of an object whose fields all have one type.
fn object_of(field_type: &str, names: &[&str]) -> Value {
    let fields: Map<_, _> = names
        .iter()
        .map(|name| ((*name).to_owned(), json!({"type": field_type})))
        .collect();
    json!({"type": "object", "properties": fields})
}
