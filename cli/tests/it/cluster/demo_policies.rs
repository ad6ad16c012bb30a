//! The three policies that the project began with, on the demo's cluster.

use super::assert_notice;
use super::world::{self, FIXTURES};
use crate::sandbox::{Run, Sandbox};
use crate::support::{policy, results, scan};

fn sandbox() -> Sandbox {
    let sandbox = world::server().sandbox();
    for file in std::fs::read_dir(format!("{FIXTURES}/policies"))
        .unwrap()
        .map(Result::unwrap)
    {
        sandbox.write(
            &format!("policies/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    sandbox
}

fn failures(run: &Run) -> Vec<String> {
    results(run)
        .iter()
        .filter_map(|result| Some(result.strip_prefix("fail ")?.to_owned()))
        .collect()
}

#[test]
fn a_namespace_is_reported_with_its_passes_and_failures() {
    let run = scan(&sandbox(), "policies -n default");
    assert_eq!((run.code, run.stderr.as_str()), (1, ""));
    assert_eq!(
        results(&run),
        [
            "pass approved-containers/name-ends-in-valid Pod default/metrics",
            "fail host-ports/outside-node-port-range Pod default/metrics",
            "pass pinned-nginx/no-latest-tag Pod default/metrics",
            "fail approved-containers/name-ends-in-valid Pod default/nginx",
            "pass host-ports/outside-node-port-range Pod default/nginx",
            "fail pinned-nginx/no-latest-tag Pod default/nginx",
            "pass approved-containers/name-ends-in-valid Pod default/nginx-valid",
            "pass host-ports/outside-node-port-range Pod default/nginx-valid",
            "pass pinned-nginx/no-latest-tag Pod default/nginx-valid",
            "fail approved-containers/autogen-name-ends-in-valid Deployment default/nginx-2",
            "fail host-ports/autogen-outside-node-port-range Deployment default/nginx-2",
        ]
    );
}

#[test]
fn a_name_selects_that_name_alone() {
    let run = scan(
        &sandbox(),
        "policies/approved-containers.yaml -n default -r nginx",
    );
    assert_eq!(
        results(&run),
        ["fail approved-containers/name-ends-in-valid Pod default/nginx"]
    );
    assert_eq!(
        scan(&sandbox(), "policies -n default -r nginx-valid").code,
        0
    );
}

#[test]
fn a_deployment_is_judged_through_autogen() {
    let run = scan(&sandbox(), "policies/host-ports.yaml -r nginx-2");
    assert_eq!(
        results(&run),
        ["fail host-ports/autogen-outside-node-port-range Deployment default/nginx-2"]
    );
}

#[test]
fn cluster_scoped_and_unserved_kinds_in_the_folder_do_not_disturb_the_rest() {
    let (plain, sandbox) = (scan(&sandbox(), "policies -n default"), sandbox());
    sandbox.write(
        "policies/more/nodes.json",
        policy("nodes", &["Node"]).to_string(),
    );
    sandbox.write(
        "policies/more/typo.json",
        policy("typo", &["Deploymnet"]).to_string(),
    );
    let run = scan(&sandbox, "policies -n default");
    assert_eq!(results(&run), results(&plain));
    assert_notice(
        &run,
        "-n leaves out the cluster-scoped kinds Node; add --cluster-wide-resources",
    );
    assert_notice(
        &run,
        "policy typo matches Deploymnet, which this cluster does not serve; did you mean Deployment?",
    );
}

#[test]
fn background_leaves_out_policies_that_turn_it_off() {
    let run = scan(&sandbox(), "policies -n staging --background");
    assert_eq!(
        failures(&run),
        ["pinned-nginx/no-latest-tag Pod staging/nginx"]
    );
}
