"""HTTP on loopback: a client, a server that counts and delays requests, and a proxy."""

import http.client
import json
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# The first byte that a client of TLS sends.
TLS_HANDSHAKE = b"\x16"


class Endpoint:
    """A server on loopback, with a connection for each thread. It has TLS if it has a token."""

    def __init__(self, port: int, token: str | None = None, authority: Path | None = None) -> None:
        self.port = port
        self.token = token
        self.authority = authority
        self.tls = ssl.create_default_context(cafile=authority) if authority else None
        self.local = threading.local()

    def send(self, method: str, path: str, body: bytes, headers: dict[str, str]) -> http.client.HTTPResponse:
        """Sends a request. The caller must read the whole response."""
        if not hasattr(self.local, "connection"):
            self.local.connection = (
                http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
                if self.tls
                else http.client.HTTPConnection("127.0.0.1", self.port)
            )
        connection: http.client.HTTPConnection = self.local.connection
        if self.token:
            headers = headers | {"Authorization": f"Bearer {self.token}"}
        connection.request(method, path, body or None, headers)
        return connection.getresponse()

    def create(self, collection: str, manifest: Json) -> Json:
        """Creates an object, and returns it as the server has it."""
        body = json.dumps(manifest).encode()
        response = self.send("POST", collection, body, {"Content-Type": "application/json"})
        answer: Json = json.load(response)
        if response.status != 201:
            raise RuntimeError(f"cannot create an object in {collection}: {answer}")
        return answer

    def drain(self, path: str) -> None:
        """Downloads a path, uncompressed, and throws the answer away."""
        response = self.send("GET", path, b"", {})
        while response.read(1 << 20):
            pass
        if response.status != 200:
            raise RuntimeError(f"GET {path} gave {response.status}")

    def write_kubeconfig(self, folder: Path) -> Path:
        cluster = {"server": f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"}
        if self.authority:
            cluster["certificate-authority"] = str(self.authority)
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": "bench", "user": {"token": self.token} if self.token else {}}],
        }
        path = folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return path


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Response:
    status: int
    # The body, in pieces that are sent as they are made.
    pieces: Iterable[bytes]
    headers: dict[str, str] = field(default_factory=dict)


class Front(ThreadingHTTPServer):
    """The server that a scan talks to. It counts each request, delays it, and has it answered."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.latency_seconds = 0.0
        self.endpoint = Endpoint(self.server_address[1])
        self.request_count = 0
        self.count_lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take_request_count(self) -> int:
        """Returns the number of requests since the last call."""
        with self.count_lock:
            count, self.request_count = self.request_count, 0
        return count

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A scan may hang up on a page that it no longer wants.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Front

    def handle(self) -> None:
        # A client of a registry tries TLS first, and would wait for an answer to its handshake.
        if self.connection.recv(1, socket.MSG_PEEK) != TLS_HANDSHAKE:
            super().handle()

    def respond(self) -> None:
        with self.server.count_lock:
            self.server.request_count += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        names = ("Accept", "Accept-Encoding", "Content-Type")
        headers = {name: self.headers[name] for name in names if name in self.headers}
        time.sleep(self.server.latency_seconds)
        response = self.server.answer(Request(self.command, self.path, headers, body))
        self.send_response(response.status)
        for name, value in (response.headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, response.pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *details: Any, **more: Any) -> None:
        pass


def proxy_to(server: Endpoint) -> Front:
    """Starts a front that passes each request on to `server`."""

    def forward(request: Request) -> Response:
        response = server.send(request.method, request.path, request.body, request.headers)
        names = ("Content-Type", "Content-Encoding", "Retry-After")
        headers = {name: response.headers[name] for name in names if name in response.headers}
        return Response(response.status, iter(lambda: response.read(1 << 16), b""), headers)

    return Front(forward)
