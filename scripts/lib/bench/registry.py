"""A real registry on loopback, with images that cosign has signed."""

import hashlib
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from .wire import Endpoint, Front, Json, Response

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
START_SECONDS = 60


@contextmanager
def signed_images(folder: Path, names: list[str]) -> Iterator[Endpoint]:
    """Runs a registry that has `NAME:v1` for each name. The key is `cosign.pub` in `folder`."""
    tools = subprocess.check_output(["scripts/lib/locate-signing-tools"], text=True)
    cosign, program = tools.splitlines()
    with serve(program, folder) as registry:
        for name in names:
            push(registry, name)
        images = [f"127.0.0.1:{registry.port}/{name}:v1" for name in names]
        flags = "--yes --use-signing-config=false --tlog-upload=false --new-bundle-format=false"
        run_cosign([cosign, "generate-key-pair"], folder)
        run_cosign([cosign, "sign", "--key", "cosign.key", *flags.split(), *images], folder)
        yield registry


@contextmanager
def serve(program: str, folder: Path) -> Iterator[Endpoint]:
    storage = {"filesystem": {"rootdirectory": str(folder / "storage")}}
    settings = {"version": "0.1", "http": {"addr": "127.0.0.1:0"}, "storage": storage}
    (folder / "registry.yml").write_text(json.dumps(settings))
    log = folder / "registry.log"
    command = [program, "serve", "registry.yml"]
    environment = {"OTEL_TRACES_EXPORTER": "none"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            yield Endpoint(wait_for_port(log))
        finally:
            server.kill()


def wait_for_port(log: Path) -> int:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if found := re.search(r"listening on 127\.0\.0\.1:(\d+)", log.read_text()):
            return int(found[1])
        time.sleep(0.1)
    raise SystemExit(f"error: the registry did not start\n{log.read_text()}")


def push(registry: Endpoint, name: str) -> None:
    """Pushes an image that has a configuration and no layers."""
    config = json.dumps({"os": "linux", "config": {"Labels": {"name": name}}}).encode()
    digest = f"sha256:{hashlib.sha256(config).hexdigest()}"
    upload = urlsplit(write(registry, "POST", f"/v2/{name}/blobs/uploads/", b"", CONFIG))
    target = f"{upload.path}?{upload.query}&digest={digest}"
    write(registry, "PUT", target, config, "application/octet-stream")
    manifest: Json = {"schemaVersion": 2, "mediaType": MANIFEST, "layers": []}
    manifest["config"] = {"mediaType": CONFIG, "digest": digest, "size": len(config)}
    write(registry, "PUT", f"/v2/{name}/manifests/v1", json.dumps(manifest).encode(), MANIFEST)


def write(registry: Endpoint, method: str, path: str, body: bytes, media_type: str) -> str:
    """Sends a request that must succeed, and returns the `Location` of its answer."""
    response = registry.send(method, path, body, {"Content-Type": media_type})
    answer = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{method} {path} gave {response.status}: {answer!r}")
    return response.headers["Location"]


def run_cosign(command: list[str], folder: Path) -> None:
    """Runs cosign behind a proxy that refuses everything, so that it reaches only loopback."""
    with Front(lambda _: Response(403, [])) as proxy:
        address = f"http://127.0.0.1:{proxy.endpoint.port}"
        environment = {"HOME": str(folder), "COSIGN_PASSWORD": "", "HTTPS_PROXY": address}
        ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise SystemExit(f"error: cosign failed\n{ended.stderr}")
