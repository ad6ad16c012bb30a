//! A scan survives a fault with the same results, or says that it is incomplete.

use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;

use super::assert_one_gap;
use super::world::{judging, object};
use crate::sandbox::Run;
use crate::support::{
    Action, ApiServer, Fault, Proxy, objects, pod, policy, results, scan, wait_until,
};

/// Three pages of Pods, large enough to be compressed; two of a custom resource; one small one.
const PAGE_SIZE: usize = 6;
const PODS: usize = 16;

/// The results of a scan without faults. The first use fills the cluster.
pub fn clean() -> &'static [String] {
    static CLEAN: LazyLock<Vec<String>> = LazyLock::new(|| {
        let server = ApiServer::shared();
        server.define("faults.test", "Crack", &["v1"], true);
        let create = |mut object: serde_json::Value, padding: usize| {
            object["metadata"]["labels"]["suite"] = json!("faults");
            object["metadata"]["annotations"] = json!({"padding": "x".repeat(padding)});
            server.create(&object);
        };
        for namespace in ["faults", "faults-b"] {
            server.create_namespace(namespace, json!({"watched": "yes"}));
            (0..PODS / 2).for_each(|n| {
                create(
                    pod(namespace, &format!("pod-{n}"), json!({"ok": "yes"})),
                    1500,
                )
            });
            (0..4).for_each(|n| {
                create(
                    object("faults.test/v1", "Crack", namespace, &format!("crack-{n}")),
                    2000,
                )
            });
            create(object("v1", "ConfigMap", namespace, "settings"), 0);
        }
        let clean = results(&through(&Proxy::start(server, []), 500, ""));
        assert_eq!(clean.len(), PODS + 8 + 2);
        clean
    });
    &CLEAN
}

/// A scan of three kinds, whose policy looks up each Namespace.
pub fn through(proxy: &Proxy, page_size: usize, args: &str) -> Run {
    let mut policy = policy("labelled", &["Pod", "ConfigMap", "Crack"]);
    let matched = &mut policy["spec"]["rules"][0]["match"]["any"][0]["resources"];
    matched["namespaceSelector"] = json!({"matchLabels": {"watched": "yes"}});
    let sandbox = proxy.sandbox();
    sandbox.write("policy.json", policy.to_string());
    scan(
        &sandbox,
        &format!("policy.json -l suite=faults --batch-size {page_size} {args}"),
    )
}

fn under(faults: impl IntoIterator<Item = Fault>, args: &str) -> (Run, Proxy) {
    clean();
    let proxy = Proxy::start(ApiServer::shared(), faults);
    (through(&proxy, PAGE_SIZE, args), proxy)
}

#[track_caller]
fn assert_survives(faults: impl IntoIterator<Item = Fault>, args: &str) -> Proxy {
    let (run, proxy) = under(faults, args);
    assert_eq!((run.code, run.stderr.as_str()), (1, ""), "{run}");
    assert_eq!(results(&run), clean());
    assert!(proxy.strikes() > 0, "no fault struck");
    proxy
}

/// The fault, twice in discovery and a lookup, and once on the first and a later page of each list.
fn everywhere(action: &Action) -> Vec<Fault> {
    let on = |path: &str, times: usize| action.clone().on(path).times(times);
    let mut faults = vec![
        on("/api", 2),
        on("/apis", 2),
        on("/namespaces/faults", 2),
        on("/configmaps", 1),
    ];
    faults.extend(
        ["/pods", "/cracks"]
            .into_iter()
            .flat_map(|path| [on(path, 1).later_pages(), on(path, 1)]),
    );
    faults
}

#[test]
fn passing_server_errors() {
    for code in [500, 503, 504] {
        assert_eq!(
            assert_survives(everywhere(&Action::Status(code)), "").strikes(),
            11
        );
    }
}

#[test]
fn broken_answers() {
    for action in [Action::Cut, Action::HangUp, Action::Garbage] {
        assert_survives(everywhere(&action), "");
    }
    assert_survives(
        ["/apis", "/configmaps", "/cracks"].map(|path| Action::Truncate.on(path).times(1)),
        "",
    );
}

#[test]
fn stalls() {
    let faults = [
        Action::Stall.on("/pods").times(1),
        Action::StallMidway.on("/cracks").later_pages().times(1),
    ];
    assert_eq!(assert_survives(faults, "--request-timeout 3s").strikes(), 2);
}

#[test]
fn a_429_holds_back_every_request_for_as_long_as_it_asks() {
    let proxy = assert_survives([Action::Throttle(1).on("/pods").times(1)], "--concurrent 2");
    let pods = proxy.requests_to("/pods");
    assert!(pods[1].at - pods[0].at >= Duration::from_secs(1));
    assert_survives([Action::Status(429).on("/pods").times(3)], "");
}

#[test]
fn the_first_retry_after_is_honoured_though_it_outlasts_the_retry_timeout() {
    let throttle = Action::Throttle(1).on("/pods").times(1);
    assert_survives([throttle], "--retry-timeout 200ms");
}

#[test]
fn an_expired_token_resumes_where_it_was() {
    for path in ["/pods", "/cracks"] {
        let proxy = assert_survives([Action::Expire { resumable: true }.on(path).times(1)], "");
        assert_eq!(
            proxy
                .requests_to(path)
                .iter()
                .filter(|page| page.parameter("continue").is_none())
                .count(),
            1
        );
    }
}

#[test]
fn an_expired_token_without_a_way_on_restarts_the_list_and_repeats_nothing() {
    let expire = |resumable: bool, path: &str| Action::Expire { resumable }.on(path);
    assert_survives(
        [
            expire(false, "/pods").times(1),
            expire(false, "/cracks").times(1),
        ],
        "",
    );
    assert_survives([expire(false, "/pods").after(1).times(2)], "");
    assert_survives(
        [
            Action::EmptyPage.on("/pods").later_pages().times(1),
            expire(false, "/pods").times(1),
        ],
        "",
    );
    assert_survives([expire(false, "")], "");
    assert_survives([expire(true, "")], "");
}

#[test]
fn empty_pages() {
    assert_survives(
        [
            Action::EmptyPage.on("/cracks").times(1),
            Action::EmptyPage.on("/pods").after(1).times(3),
        ],
        "",
    );
    assert_one_gap(
        &under([Action::EmptyPage.on("/pods")], "").0,
        "cannot list pods: the server's pages are empty",
    );
}

#[test]
fn a_server_that_ignores_continue_tokens_is_not_followed_for_ever() {
    let first_page = std::sync::OnceLock::new();
    let same_page = Action::edit(move |request| {
        request.query = first_page.get_or_init(|| request.query.clone()).clone()
    });
    let (run, _) = under([same_page.on("/pods").later_pages()], "");
    assert_one_gap(&run, "the server's pages repeat themselves");
    assert_eq!(
        objects(&run)
            .iter()
            .filter(|object| object.starts_with("Pod"))
            .count(),
        12
    );
}

#[test]
fn a_server_that_refuses_field_selectors_is_filtered_here() {
    let (run, _) = under(
        [Action::Status(400).on("/pods").times(1)],
        "--kind Pod -r pod-3",
    );
    assert_eq!(
        (run.code, objects(&run)),
        (
            0,
            vec!["Pod faults-b/pod-3".into(), "Pod faults/pod-3".into()]
        )
    );
}

#[test]
fn objects_and_namespaces_that_come_and_go() {
    let server = ApiServer::shared();
    let create = |namespace: &str, name: &str| {
        server.create(&pod(namespace, name, json!({"suite": "churn"})))
    };
    ["churn-b", "churn-c"]
        .iter()
        .for_each(|name| server.create_namespace(name, json!({})));
    ["b", "d", "f", "h"]
        .iter()
        .for_each(|name| drop(create("churn-b", name)));
    create("churn-c", "doomed");
    let churn = Action::edit(move |_| {
        server.create_namespace("churn-a", json!({}));
        for (namespace, name) in [("churn-a", "a"), ("churn-b", "c"), ("churn-b", "g")] {
            server.create(&pod(namespace, name, json!({"suite": "churn"})));
        }
        for path in [
            "churn-b/pods/d",
            "churn-b/pods/f",
            "churn-c/pods/doomed",
            "churn-c",
        ] {
            server.delete(&format!("/api/v1/namespaces/{path}"));
        }
    });
    // The list starts again after `d`, which is gone by then.
    let faults = [
        Action::Expire { resumable: false }.on("/pods").times(1),
        churn.on("/pods").after(1).times(1),
    ];
    let proxy = Proxy::start(server, faults);
    let run = scan(
        &judging(proxy.sandbox(), &["Pod"]),
        "policy.json -l suite=churn --batch-size 2",
    );
    assert_eq!(
        (run.code, objects(&run)),
        (
            1,
            ["b", "d", "g", "h"]
                .map(|name| format!("Pod churn-b/{name}"))
                .into()
        )
    );
}

#[test]
fn a_lasting_fault_is_a_gap_and_the_rest_is_reported() {
    for (action, cause) in [
        (
            Action::Status(500),
            "the server answered 500 Internal Server Error: injected",
        ),
        (Action::Throttle(3600), "the server answered 429"),
        (Action::Status(404), "the server answered 404"),
        (Action::Status(410), "the server answered 410"),
        (Action::Cut, "the connection broke"),
    ] {
        let (run, _) = under([action.on("/cracks")], "--retry-timeout 500ms");
        assert_one_gap(&run, &format!("cannot list cracks.faults.test: {cause}"));
        assert_eq!(results(&run), clean()[..PODS + 2]);
    }
    let (run, _) = under(
        [Action::Status(503).on("/pods").later_pages()],
        "--retry-timeout 0 --allow-incomplete",
    );
    assert!(
        run.code == 1
            && run.stderr.contains("cannot list pods")
            && objects(&run).len() == 6 + 8 + 2,
        "{run}"
    );
}

#[test]
fn a_lasting_stall_is_a_gap() {
    let (run, proxy) = under(
        [Action::Stall.on("/cracks")],
        "--request-timeout 2s --retry-timeout 1s",
    );
    assert_one_gap(
        &run,
        "the request timed out after 2s; raise --request-timeout",
    );
    assert_eq!(proxy.strikes(), 3);
}

#[test]
fn a_lasting_fault_in_discovery_or_a_lookup_is_a_gap() {
    assert_one_gap(
        &under([Action::Status(503).on("/apis")], "--retry-timeout 300ms").0,
        "cannot get /apis",
    );
    let (run, _) = under(
        [Action::Status(503).on("/namespaces/faults")],
        "--retry-timeout 300ms",
    );
    assert!(
        run.code == 2
            && run
                .stderr
                .contains("cannot get namespaces: the server answered 503"),
        "{run}"
    );
}

#[test]
fn many_lists_share_one_allowance_for_retries() {
    let spare = |path: &str| Action::Delay(Duration::ZERO).on(path);
    let proxy = Proxy::start(
        ApiServer::shared(),
        [spare("/api"), spare("/apis"), Action::Status(500).on("")],
    );
    let run = scan(
        &judging(proxy.sandbox(), &["*"]),
        "policy.json --concurrent 1 --retry-timeout 1s --compat 1.19",
    );
    let lists = run.stderr.matches("incomplete: cannot list").count();
    assert!(run.code == 2 && lists > 40, "{run}");
    assert!(
        proxy.requests().len() < lists + 30,
        "{} requests for {lists} lists",
        proxy.requests().len()
    );
}

#[test]
fn the_client_is_polite() {
    let slow = Action::Delay(Duration::from_millis(20)).on("");
    let proxy = assert_survives([slow], "-n faults-b,faults --concurrent 2");
    assert!(proxy.most_in_flight() <= 2);
    for request in proxy.requests() {
        assert_eq!(request.method, "GET");
        assert!(
            request
                .header("user-agent")
                .unwrap()
                .starts_with("kyverno-rs/")
        );
    }
}

#[test]
fn a_signal_ends_a_stalled_scan_and_says_that_it_is_partial() {
    for signal in ["INT", "TERM"] {
        let proxy = Proxy::start(ApiServer::shared(), [Action::Stall.on("/pods")]);
        let sandbox = judging(proxy.sandbox(), &["Pod"]);
        let mut command = sandbox.command("apply --cluster policy.json");
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("the list stalls", || proxy.strikes() > 0);
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("partial"),
            "{output:?}"
        );
        assert_eq!(
            proxy.strikes(),
            1,
            "it did not wait for the request to time out"
        );
    }
}
