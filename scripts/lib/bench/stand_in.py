"""A stand-in for the API server, for clusters that a real one would take too long to fill.

It serves discovery and paged lists, whole or as metadata, with or without gzip. It ignores
selectors, which a scan applies again itself.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import parse_qs, urlsplit

from .wire import Json, Request, Response

GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
LAST_DEFLATE_BLOCK = b"\x03\x00"
# The real server compresses only answers of this size or more.
COMPRESS_FROM_BYTES = 128 << 10


@dataclass
class Kind:
    """One served type with its objects, which differ only in their metadata."""

    api_version: str
    name: str
    # The metadata of each object, in the order of namespace and name.
    objects: list[Json]
    # The other fields of every object, as JSON that starts with a comma.
    rest: bytes = b""
    is_namespaced: bool = True

    @property
    def plural(self) -> str:
        return self.name.lower() + "s"

    @property
    def root(self) -> str:
        return ("/apis/" if "/" in self.api_version else "/api/") + self.api_version


class StandIn:
    def __init__(self, kinds: list[Kind]) -> None:
        self.kinds = {f"{kind.root}/{kind.plural}": kind for kind in kinds}
        self.documents = discovery(kinds)

    def answer(self, request: Request) -> Response:
        url = urlsplit(request.path)
        if url.path in self.documents:
            return json_response(200, self.documents[url.path])
        namespace = None
        path = url.path
        root, found, rest = path.partition("/namespaces/")
        if found and "/" in rest:
            namespace, plural = rest.split("/", 1)
            path = f"{root}/{plural}"
        elif found:
            return json_response(200, {"kind": "Namespace", "metadata": {"name": rest}})
        if path not in self.kinds:
            return json_response(404, {"kind": "Status", "code": 404, "reason": "NotFound"})
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        is_metadata_only = "as=PartialObjectMetadataList" in request.headers.get("Accept", "")
        pieces = page(self.kinds[path], namespace, query, is_metadata_only)
        headers = {"Content-Type": "application/json"}
        is_large = sum(map(len, pieces)) >= COMPRESS_FROM_BYTES
        if is_large and "gzip" in request.headers.get("Accept-Encoding", ""):
            return Response(200, gzip(pieces), headers | {"Content-Encoding": "gzip"})
        return Response(200, pieces, headers)


def json_response(status: int, document: Json) -> Response:
    return Response(status, [json.dumps(document).encode()], {"Content-Type": "application/json"})


def discovery(kinds: list[Kind]) -> dict[str, Json]:
    """Returns the documents of discovery, by their paths."""
    documents: dict[str, Json] = {
        "/version": {"major": "1", "minor": "34", "gitVersion": "v1.34.0"},
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []},
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    }
    for kind in kinds:
        if kind.root not in documents and "/" in kind.api_version:
            group, version = kind.api_version.split("/")
            only = {"groupVersion": kind.api_version, "version": version}
            entry = {"name": group, "versions": [only], "preferredVersion": only}
            documents["/apis"]["groups"].append(entry)
        empty: Json = {"kind": "APIResourceList", "groupVersion": kind.api_version, "resources": []}
        resource = {
            "name": kind.plural,
            "singularName": kind.name.lower(),
            "kind": kind.name,
            "namespaced": kind.is_namespaced,
            "verbs": ["get", "list", "watch"],
        }
        documents.setdefault(kind.root, empty)["resources"].append(resource)
    return documents


def page(kind: Kind, namespace: str | None, query: dict[str, str], is_metadata_only: bool) -> list[bytes]:
    """Returns one page of a list as JSON. Each large `rest` is a piece of its own."""
    objects = [it for it in kind.objects if namespace in (None, it.get("namespace"))]
    start = int(query.get("continue", 0))
    end = start + (int(query.get("limit", 0)) or len(objects))
    metadata: Json = {"resourceVersion": "1"}
    if end < len(objects):
        metadata |= {"continue": str(end), "remainingItemCount": len(objects) - end}
    head = {"kind": f"{kind.name}List", "apiVersion": kind.api_version, "metadata": metadata}
    rest = kind.rest
    if is_metadata_only:
        head |= {"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1"}
        rest = b',"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1"'
    pieces = [json.dumps(head)[:-1].encode() + b',"items":[']
    for position, own in enumerate(objects[start:end]):
        opening = b'{"metadata":' + json.dumps(own).encode()
        pieces += [b"," + opening if position else opening, rest, b"}"]
    pieces.append(b"]}\n")
    return pieces if len(rest) >= COMPRESS_FROM_BYTES else [b"".join(pieces)]


def gzip(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Compresses pieces into one gzip member. A piece that repeats is compressed only once."""
    checksum = size = 0
    yield GZIP_HEADER
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
        size += len(piece)
        yield deflate(piece)
    yield LAST_DEFLATE_BLOCK + struct.pack("<II", checksum, size % (1 << 32))


@cache
def deflate(piece: bytes) -> bytes:
    """Compresses a piece into blocks that refer to nothing before them, and that more can follow."""
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return compressor.compress(piece) + compressor.flush(zlib.Z_FULL_FLUSH)
