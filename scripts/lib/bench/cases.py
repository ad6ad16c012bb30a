"""The cases. Those that share a setting stand together, so that it is set up once."""

from collections.abc import Callable
from dataclasses import dataclass

from . import settings
from .settings import Recipe, Setting

POLICIES = "fixtures/bench"
BUILT_IN = "cli/src/load/builtin/baseline.yaml cli/src/load/builtin/restricted.yaml"
REPORT = "--policy-report --output-format json"
FAR_SECONDS = 0.05
PODS = "/api/v1/pods"
WORKLOADS = [
    PODS,
    "/api/v1/replicationcontrollers",
    *(f"/apis/apps/v1/{kind}s" for kind in ("deployment", "replicaset", "statefulset", "daemonset")),
    *(f"/apis/batch/v1/{kind}s" for kind in ("job", "cronjob")),
]


@dataclass
class Case:
    name: str
    about: str
    setting: Recipe
    # The arguments of `kyverno apply`. {folder} is the setting's folder.
    arguments: str
    target: str
    # The paths that hold what the scan needs, each once. Fetching them is the download.
    downloads: Callable[[Setting], list[str]] = lambda _: WORKLOADS
    downloads_at_once: int = 2
    # What is added to each request.
    latency_seconds: float = 0
    # Whether the timed runs go to the API server itself, and not through the proxy.
    is_direct: bool = False
    runs: int = 1
    # The exit status that the scan must have.
    status: int = 1
    # Whether the Kyverno project's CLI can finish it, and so is timed beside ours.
    has_reference: bool = False


def pods_and_each_namespace(_: Setting) -> list[str]:
    names = map(settings.namespace_name, range(settings.APP_NAMESPACES))
    return [PODS, *(f"/api/v1/namespaces/{name}/configmaps" for name in names)]


def custom_lists(_: Setting) -> list[str]:
    numbers = range(settings.CUSTOM_KINDS)
    return [f"/apis/group{number // 10}.example.com/v1/widget{number}s" for number in numbers]


def on_all_pods(name: str, about: str, target: str) -> Case:
    """Makes a case whose policy, in the file of the same name, queries the list of all Pods."""
    arguments = f"{POLICIES}/{name}.yaml {REPORT}"
    return Case(name, about, settings.APPS, arguments, target, downloads=lambda _: [PODS])


def on_large_objects(kind: str, reads: str, target: str) -> Case:
    return Case(
        f"{kind.lower()}-{reads}",
        f"1,500 {kind}s of 1 MB, and a rule that reads their {reads}",
        settings.LARGE_OBJECTS,
        f"{POLICIES}/reads-{reads}.yaml --kind {kind} {REPORT}",
        target,
        downloads=lambda _: [f"/api/v1/{kind.lower()}s"],
    )


def on_many_namespaces(name: str, flags: str, target: str) -> Case:
    return Case(
        name,
        f"2,000 namespaces, 50 ms away, {flags or 'whole'}",
        settings.NAMESPACES,
        f"{POLICIES}/pinned-images.yaml {REPORT} {flags}",
        target,
        latency_seconds=FAR_SECONDS,
    )


def on_many_kinds(name: str, flags: str, target: str) -> Case:
    return Case(
        name,
        f"300 custom kinds in 2,000 namespaces, 50 ms away, {flags or 'whole'}",
        settings.MANY_KINDS,
        f"{POLICIES}/every-kind.yaml {REPORT} {flags}",
        target,
        downloads=custom_lists,
        downloads_at_once=6,
        latency_seconds=FAR_SECONDS,
    )


def on_files(name: str, about: str, flags: str, status: int) -> Case:
    arguments = f"{POLICIES}/pinned-images.yaml {flags}"
    return Case(name, about, settings.FILES, arguments, "linear", status=status)


def on_signed_images(name: str, setting: Recipe, target: str) -> Case:
    return Case(
        name,
        f"{setting.size:,} Pods in a file, with 50 signed images in a registry 50 ms away",
        setting,
        f"{{folder}}/signed-images.yaml -r {{folder}}/pods.yaml --registry {REPORT}",
        target,
        latency_seconds=FAR_SECONDS,
        status=0,
        has_reference=setting is settings.FEW_SIGNED_PODS,
    )


CASES = [
    Case(
        "ordinary",
        "1,250 apps and the built-in policies",
        settings.APPS,
        f"{BUILT_IN} {REPORT}",
        "ratio 1.2",
        is_direct=True,
        runs=9,
        has_reference=True,
    ),
    on_all_pods("pods-per-node", "each of 5,000 Pods counts those on its node", "1 s of CPU"),
    on_all_pods("pods-per-node-cel", "the same in CEL", "1 s of CPU"),
    on_all_pods("unique-user", "each of 5,000 Pods reads those of other owners", "15 s of CPU"),
    Case(
        "distinct-lookups",
        "400 Pods with another apiCall each, 50 ms away, --concurrent 32",
        settings.APPS,
        f"{POLICIES}/distinct-lookups.yaml -l sampled --concurrent 32 {REPORT}",
        "2 s",
        downloads=lambda setting: settings.sampled_pods(setting.size),
        downloads_at_once=32,
        latency_seconds=FAR_SECONDS,
    ),
    Case(
        "large-answer",
        "an apiCall of 20,000 Pods, beside a small one for each namespace",
        settings.MANY_APPS,
        f"{POLICIES}/large-answer.yaml {REPORT}",
        "each answer once",
        downloads=pods_and_each_namespace,
    ),
    Case(
        "by-owner",
        "5,000 apps and 500 policies, --by-owner",
        settings.MANY_APPS,
        "{folder}/many-policies.yaml --by-owner",
        "192 MiB",
    ),
    on_many_namespaces("namespaces", "", "-"),
    on_many_namespaces("shard", "--shard 0/3", "1.5 times the wall, 3 times the requests above"),
    on_many_namespaces("glob", "-n team-0*", "the same"),
    on_many_namespaces("publish", "--publish", "30 s"),
    on_many_kinds("kinds", "", "-"),
    on_many_kinds("kinds-shard", "--shard 0/3", "1.5 times the wall, 3 times the requests above"),
    on_large_objects("ConfigMap", "data", "128 MiB"),
    on_large_objects("Secret", "data", "128 MiB, 1.3 times the CPU above"),
    on_large_objects("ConfigMap", "metadata", "64 MiB"),
    on_large_objects("Secret", "metadata", "64 MiB"),
    on_signed_images("images", settings.FEW_SIGNED_PODS, "151 requests"),
    on_signed_images("images-replicas", settings.SIGNED_PODS, "the same requests"),
    on_files("faulty-stream", "20,000 faulty documents", "-r {folder}/stream.yaml", 2),
    on_files("faulty-list", "20,000 faulty items on one line", "-r {folder}/list.json", 2),
    on_files(
        "sarif",
        "SARIF for 5,000 violations in one object",
        "-r {folder}/wide.yaml --all-violations --report sarif",
        1,
    ),
]
