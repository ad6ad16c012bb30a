"""The clusters and files that the cases scan."""

import base64
import json
import random
import re
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .registry import signed_images
from .stand_in import Kind, StandIn
from .wire import Endpoint, Front, Json, proxy_to

FIXTURES = Path("fixtures/bench")
APP_NAMESPACES = 50
PODS_PER_APP = 4
PODS_PER_NODE = 30
POLICY_COUNT = 500
CUSTOM_KINDS = 300
IMAGE_COUNT = 50


@dataclass
class Setting:
    """What is there to scan."""

    # Holds generated files, and the output of the last scan.
    folder: Path
    size: int
    # `None` for files.
    front: Front | None = None
    # The real server behind the front, if there is one.
    api_server: Endpoint | None = None
    # The front of a registry, if the objects' images are read.
    registry: Front | None = None


@dataclass(frozen=True)
class Recipe:
    """How to set up a setting, given its folder and its size."""

    about: str
    size: int
    start: Callable[[Path, int], AbstractContextManager[Setting]]


@contextmanager
def api_server() -> Iterator[Endpoint]:
    """Runs etcd and kube-apiserver, which end when their script's standard input closes."""
    with subprocess.Popen(["scripts/lib/serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        line = script.stdout.readline().strip() if script.stdout else ""
        if not line:
            raise SystemExit("error: the API server did not start")
        kubeconfig = (Path(line) / "kubeconfig").read_text()
        [port] = re.findall(r"127\.0\.0\.1:(\d+)", kubeconfig)
        [token] = re.findall(r'token: "(\w+)"', kubeconfig)
        yield Endpoint(int(port), token, Path(line) / "certificates/apiserver.crt")


def in_parallel(count: int, work: Callable[[int], object]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(count)))


def namespace_name(number: int) -> str:
    return f"team-{number:04}"


def create_namespace(server: Endpoint, number: int) -> None:
    server.create("/api/v1/namespaces", {"metadata": {"name": namespace_name(number)}})


def pod_spec(app: int) -> Json:
    """Returns the spec of an app's Pods. Every tenth app shares its user IDs with the next."""
    spec: Json = json.loads((FIXTURES / "pod-spec.json").read_text())
    for position, container in enumerate(spec["containers"]):
        user = 10_000 + 2 * (app + (app % 10 == 0)) + position
        container.setdefault("securityContext", {})["runAsUser"] = user
    return spec


def owned_by(kind: str, owner: Json) -> Json:
    reference = {key: owner["metadata"][key] for key in ("name", "uid")}
    reference |= {"apiVersion": "apps/v1", "kind": kind, "controller": True}
    return {"ownerReferences": [reference]}


def sampled_pods(apps: int) -> list[str]:
    """Returns the paths of the Pods with the label `sampled`: 400 among 1,250 apps."""
    return [
        f"/api/v1/namespaces/{namespace_name(app % APP_NAMESPACES)}/pods/app-{app}-0"
        for app in range(apps)
        if is_sampled(app)
    ]


def is_sampled(app: int) -> bool:
    return app % 25 < 8


def create_app(server: Endpoint, app: int) -> None:
    """Creates a Deployment with its ReplicaSet and Pods, as the controllers would."""
    namespace = f"namespaces/{namespace_name(app % APP_NAMESPACES)}"
    labels = {"app": f"app-{app}"}
    template: Json = {"metadata": {"labels": labels}, "spec": pod_spec(app)}
    spec = {"replicas": PODS_PER_APP, "selector": {"matchLabels": labels}, "template": template}
    metadata: Json = {"name": f"app-{app}", "labels": labels}
    workloads = f"/apis/apps/v1/{namespace}"
    deployment = server.create(f"{workloads}/deployments", {"metadata": metadata, "spec": spec})
    metadata |= owned_by("Deployment", deployment)
    replica_set = server.create(f"{workloads}/replicasets", {"metadata": metadata, "spec": spec})
    for number in range(PODS_PER_APP):
        own = {"name": f"app-{app}-{number}"} | owned_by("ReplicaSet", replica_set)
        sampled = {"sampled": "yes"} if number == 0 and is_sampled(app) else {}
        node = {"nodeName": f"node-{(app * PODS_PER_APP + number) // PODS_PER_NODE}"}
        pod = {"metadata": own | {"labels": labels | sampled}, "spec": template["spec"] | node}
        server.create(f"/api/v1/{namespace}/pods", pod)


def write_many_policies(path: Path) -> None:
    """Writes policies that each want a label on Pods. The apps lack that of every tenth."""
    template = (FIXTURES / "one-of-many.yaml").read_text()
    policies = []
    for number in range(POLICY_COUNT):
        key = "app" if number % 10 else f"label-{number}"
        policies.append(template.replace("NUMBER", str(number)).replace("KEY", key))
    path.write_text("---\n".join(policies))


@contextmanager
def apps(folder: Path, size: int) -> Iterator[Setting]:
    write_many_policies(folder / "many-policies.yaml")
    with api_server() as server, proxy_to(server) as front:
        in_parallel(APP_NAMESPACES, lambda number: create_namespace(server, number))
        in_parallel(size, lambda app: create_app(server, app))
        yield Setting(folder, size, front, server)


def define_report(server: Endpoint, kind: str, scope: str) -> None:
    """Defines one of the two kinds of policy report, without a schema."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha2", "served": True, "storage": True}
    spec = {
        "group": "wgpolicyk8s.io",
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
    }
    definition = {"metadata": {"name": f"{kind.lower()}s.wgpolicyk8s.io"}, "spec": spec}
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


@contextmanager
def namespaces(folder: Path, size: int) -> Iterator[Setting]:
    def create(number: int) -> None:
        create_namespace(server, number)
        pod = {"metadata": {"name": "app"}, "spec": pod_spec(number)}
        server.create(f"/api/v1/namespaces/{namespace_name(number)}/pods", pod)

    with api_server() as server, proxy_to(server) as front:
        define_report(server, "PolicyReport", "Namespaced")
        define_report(server, "ClusterPolicyReport", "Cluster")
        in_parallel(size, create)
        yield Setting(folder, size, front, server)


def namespace_kind(count: int) -> Kind:
    objects = [{"name": namespace_name(number)} for number in range(count)]
    return Kind("v1", "Namespace", objects, is_namespaced=False)


@contextmanager
def large_objects(folder: Path, size: int) -> Iterator[Setting]:
    data = base64.b64encode(random.Random(1).randbytes(750_000))
    rest = b',"data":{"bundle":"%b"}' % data
    objects = [{"namespace": namespace_name(0), "name": f"large-{n:05}"} for n in range(size)]
    kinds = [Kind("v1", name, objects, rest) for name in ("ConfigMap", "Secret")]
    with Front(StandIn([namespace_kind(1), *kinds]).answer) as front:
        yield Setting(folder, size, front)


@contextmanager
def custom_kinds(folder: Path, size: int) -> Iterator[Setting]:
    kinds = [namespace_kind(size)]
    for number in range(CUSTOM_KINDS):
        homes = sorted({namespace_name((number + 97 * step) % size) for step in range(20)})
        objects = [{"namespace": home, "name": "one"} for home in homes]
        api_version = f"group{number // 10}.example.com/v1"
        kinds.append(Kind(api_version, f"Widget{number}", objects, b',"spec":{"size":1}'))
    with Front(StandIn(kinds).answer) as front:
        yield Setting(folder, size, front)


@contextmanager
def files(folder: Path, size: int) -> Iterator[Setting]:
    # A name must be a string.
    faulty = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": n}} for n in range(size)]
    (folder / "stream.yaml").write_text("".join(f"---\n{json.dumps(pod)}\n" for pod in faulty))
    one_line = {"apiVersion": "v1", "kind": "List", "items": faulty}
    (folder / "list.json").write_text(json.dumps(one_line))
    containers = "".join(f"  - {{name: c{n}, image: 'app:latest'}}\n" for n in range(size // 4))
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: wide}\nspec:\n  containers:\n"
    (folder / "wide.yaml").write_text(pod + containers)
    yield Setting(folder, size)


@contextmanager
def pods_with_signed_images(folder: Path, size: int) -> Iterator[Setting]:
    """Writes Pods, and a policy that verifies them. Replicas stand together, as in a cluster."""
    names = [f"app-{number}" for number in range(IMAGE_COUNT)]
    with signed_images(folder, names) as registry, proxy_to(registry) as front:
        pods = []
        for number in range(size):
            image = f"127.0.0.1:{front.endpoint.port}/{names[number * IMAGE_COUNT // size]}:v1"
            pod: Json = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod-{number}"}}
            pods.append(pod | {"spec": {"containers": [{"name": "app", "image": image}]}})
        (folder / "pods.yaml").write_text("".join(f"---\n{json.dumps(pod)}\n" for pod in pods))
        key = json.dumps((folder / "cosign.pub").read_text())
        policy = (FIXTURES / "signed-images.yaml").read_text().replace("KEY", key)
        (folder / "signed-images.yaml").write_text(policy)
        yield Setting(folder, size, registry=front)


APPS = Recipe("kube-apiserver with {size} apps", 1250, apps)
MANY_APPS = Recipe("kube-apiserver with {size} apps", 5000, apps)
NAMESPACES = Recipe("kube-apiserver with {size} namespaces", 2000, namespaces)
LARGE_OBJECTS = Recipe("a stand-in with {size} ConfigMaps and Secrets of 1 MB", 1500, large_objects)
MANY_KINDS = Recipe("a stand-in with {size} namespaces and 300 custom kinds", 2000, custom_kinds)
SIGNED_PODS = Recipe("a registry, and a file of {size} Pods", 5000, pods_with_signed_images)
FEW_SIGNED_PODS = Recipe("a registry, and a file of {size} Pods", 50, pods_with_signed_images)
FILES = Recipe("files of {size} documents", 20_000, files)
