"""OpenAPI, reduced to what clients use: the schemas, and each resource's patch operation.

Version 3 is an index and one document per group version. Version 2 is an empty protobuf message,
which sends kubectl and helm to the server for validation.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes.patching import patch_types
from kubejam_wire.kube.objects import Object, version_path

_V2_PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_INFO = {"title": "Kubernetes", "version": "1.34"}
_PARAMETERS = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string", "force": "boolean"}
_KIND = "x-kubernetes-group-version-kind"


def serve(request: Request, catalog: Catalog) -> None:
    """Answer if the path is an OpenAPI route."""
    if request.path == "/openapi/v2":
        if "protobuf" in request.header("accept"):
            request.reply(200, b"", _V2_PROTOBUF)
        else:
            request.reply_json({"swagger": "2.0", "info": _INFO, "paths": {}, "definitions": {}})
        return
    versions = {version_path(name): tuple(listed.values()) for name, listed in catalog.versions.items()}
    if request.path == "/openapi/v3":
        urls = {path[1:]: f"/openapi/v3{path}?hash={_hash(listed)}" for path, listed in versions.items()}
        request.reply_json({"paths": {path: {"serverRelativeURL": url} for path, url in urls.items()}})
    elif resources := versions.get(request.path.removeprefix("/openapi/v3")):
        tag = _hash(resources)
        if request.query.get("hash", tag) != tag:
            request.reply(301, b"", JSON, [("location", f"{request.path}?hash={tag}")])
        else:
            request.reply_cacheable(tag, _document(resources), JSON)


@lru_cache(maxsize=4096)
def _hash(resources: tuple[Resource, ...]) -> str:
    content = msgspec.json.encode([(resource.discovery, resource.custom) for resource in resources])
    return hashlib.sha256(content).hexdigest().upper()


@lru_cache(maxsize=32)
def _document(resources: tuple[Resource, ...]) -> bytes:
    schemas = {_type_name(r): _custom_schema(r) for r in resources if r.custom is not None}
    paths = dict(map(_path, resources))
    wanted = set(_references([paths, schemas]))
    while missing := wanted - schemas.keys():
        schemas |= {name: builtin.schema(name) for name in missing}
        wanted = set(_references([schemas[name] for name in missing]))
    components = {"schemas": dict(sorted(schemas.items()))}
    return msgspec.json.encode({"openapi": "3.0.0", "info": _INFO, "paths": paths, "components": components})


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        if builtin.has_schema(name := value["$ref"].rpartition("/")[2]):
            yield name
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def _reference(type_name: str) -> Object:
    return {"$ref": f"#/components/schemas/{type_name}"}


def _identity(resource: Resource) -> Object:
    return {"group": resource.group, "version": resource.version, "kind": resource.kind}


def _type_name(resource: Resource) -> str:
    custom = ".".join((*reversed(resource.group.split(".")), resource.version, resource.kind))
    return str(resource.discovery.get("schema", custom))


def _custom_schema(resource: Resource) -> Object:
    assert resource.custom is not None
    schema = resource.custom["schema"]["openAPIV3Schema"]
    own = {name: {"type": "string"} for name in ("apiVersion", "kind")}
    metadata = {"metadata": {"allOf": [_reference(builtin.META + "ObjectMeta")]}}
    properties = own | schema.get("properties", {}) | metadata
    return {**schema, "properties": properties, _KIND: [_identity(resource)]}


def _path(resource: Resource) -> tuple[str, Object]:
    scope = "/namespaces/{namespace}" if resource.namespaced else ""
    path = f"{version_path(resource.api_version)}{scope}/{resource.plural}"
    reply = {"application/json": {"schema": _reference(_type_name(resource))}}
    operation = {
        "parameters": [{"name": n, "in": "query", "schema": {"type": t}} for n, t in _PARAMETERS.items()],
        "responses": {"200": {"description": "OK", "content": reply}},
        _KIND: _identity(resource),
    }
    if "patch" not in resource.discovery["verbs"]:
        return path, {"post" if "create" in resource.discovery["verbs"] else "get": operation}
    body = {"schema": _reference(builtin.META + "Patch")}
    operation["requestBody"] = {"content": dict.fromkeys(patch_types(resource), body), "required": True}
    return f"{path}/{{name}}", {"patch": operation | {"x-kubernetes-action": "patch"}}
