//! On a real API server.

use serde_json::json;

use super::{changes, classic, stream};
use crate::support::{ApiServer, Proxy, pod};

/// One test, because installed policies belong to the whole cluster.
#[test]
fn installed_policies_are_compared_on_one_download() {
    let server = ApiServer::start();
    server.define("kyverno.io", "ClusterPolicy", &["v1"], false);
    server.define("kyverno.io", "PolicyException", &["v2"], true);
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", "", json!({}))["spec"]});
    let deployment = server.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "default", "name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template},
    }));
    let mut owned = pod("default", "web-1", json!({}));
    owned["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": deployment["metadata"]["uid"], "controller": true,
    }]);
    for object in [
        owned,
        pod("default", "excused", json!({})),
        pod("kube-system", "dns", json!({})),
    ] {
        server.create(&object);
    }
    server.create(&json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"namespace": "default", "name": "e"},
        "spec": {
            "exceptions": [{"policyName": "labels", "ruleNames": ["label"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"], "names": ["excused"]}}]},
        },
    }));
    let policy = classic("labels", "team", "Audit");
    let proxy = Proxy::start(&server, []);
    let sandbox = proxy.sandbox();
    sandbox.write("labels.yaml", stream(std::slice::from_ref(&policy)));
    let diff = |arguments: &str| sandbox.run(&format!("diff {arguments} --output-format json"));

    // With nothing installed there is no fallback, and the cluster's exception counts for the file.
    let first = diff("installed labels.yaml --cluster");
    assert_eq!(
        changes(&first),
        ["labels newly-failing web", "labels newly-failing dns"],
        "{first}"
    );
    assert_eq!(first.json()["differences"][0]["objects"], 2);
    assert_eq!(proxy.requests_to("/pods").len(), 1);

    // Where nothing differs, no owner is looked up: the Deployments are listed only to be judged.
    server.create(&policy);
    let lists_before = proxy.requests_to("/deployments").len();
    assert_eq!(diff("installed labels.yaml --cluster").code, 0);
    let by_diff = proxy.requests_to("/deployments").len() - lists_before;
    sandbox.run("apply labels.yaml --cluster");
    let by_apply = proxy.requests_to("/deployments").len() - lists_before - by_diff;
    assert_eq!(by_diff, by_apply);
    let enforced = [
        "labels newly-enforced web refused",
        "labels newly-enforced dns refused",
    ];
    assert_eq!(
        changes(&diff("installed --enforce labels --cluster")),
        enforced
    );
    assert_eq!(
        changes(&diff("installed --enforce labels --cluster -n default")),
        enforced[..1]
    );

    assert_eq!(
        sandbox.run("snapshot --kind Pod,Deployment -o saved").code,
        0
    );
    assert_eq!(
        changes(&diff("installed --enforce labels --snapshot saved")),
        enforced
    );
}
