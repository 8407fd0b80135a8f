"""/version, and the documents that tell a client which resources there are."""

import hashlib
import re

from kubejam_apiserver import status
from kubejam_apiserver.codecs import accept
from kubejam_apiserver.codecs.accept import TEXT_ONLY, Form, Offer
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.codecs.media import JSON, PROTOBUF
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.version import VERSION
from kubejam_wire.kube.objects import Object, version_path

_KUBERNETES_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")
_AGGREGATED = Form("APIGroupDiscoveryList", "apidiscovery.k8s.io", "v2")
_ROOT_OFFER = Offer(TEXT_ONLY, frozenset([_AGGREGATED]))
_OFFER = Offer(TEXT_ONLY)
_FIXED_PATHS = (
    "/api",
    "/apis",
    "/healthz",
    "/livez",
    "/metrics",
    "/openapi/v2",
    "/openapi/v3",
    "/readyz",
    "/version",
)


def serve(request: Request, catalog: Catalog) -> None:
    """Answer if the path names a discovery document."""
    if (document := _document(request, catalog)) is None:
        return
    takes_head = document.get("kind") in ("APIGroupList", "APIGroup") or "paths" in document
    if request.verb != "get" or (request.exchange.method == "HEAD" and not takes_head):
        raise status.method_not_allowed()
    # These documents have no protobuf form here. Go's clients decode a reply by its Content-Type.
    accepted = request.header("accept").replace(PROTOBUF, JSON)
    offer = _ROOT_OFFER if request.path in ("/api", "/apis") else _OFFER
    pretty = request.wants_pretty or request.path in ("/", "/version")
    encoding, form = accept.choose(accepted, offer, pretty=pretty)
    if form != _AGGREGATED:
        request.reply_encoded(200, encode(document), encoding)
        return
    body = encode(_aggregated(catalog, core=request.path == "/api"))
    media_type = f"{encoding.media_type};g={form.group};v={form.version};as={form.kind}"
    request.reply_cacheable(hashlib.sha256(body).hexdigest().upper(), encoding.document(body), media_type)


def _document(request: Request, catalog: Catalog) -> Object | None:
    match request.path.split("/")[1:]:
        case ["version"]:
            return VERSION
        case [""]:
            groups = (f"/apis/{name}" for name in _groups(catalog))
            return {"paths": sorted((*_FIXED_PATHS, *groups, *map(version_path, catalog.versions)))}
        case ["api"]:
            address = request.header(":authority") or request.header("host")
            return {
                "kind": "APIVersions",
                "versions": ["v1"],
                "serverAddressByClientCIDRs": [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}],
            }
        case ["apis"]:
            listed = [_group(name, versions) for name, versions in _groups(catalog).items()]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}
        case ["apis", name] if versions := _groups(catalog).get(name):
            return {"kind": "APIGroup", "apiVersion": "v1", **_group(name, versions)}
        case ["api", version]:
            return _resource_list(catalog, version)
        case ["apis", name, version]:
            return _resource_list(catalog, f"{name}/{version}")
    return None


def _groups(catalog: Catalog) -> dict[str, list[str]]:
    """Return the versions of each group but the core group, with the preferred version first."""
    groups: dict[str, list[str]] = {}
    for api_version in catalog.versions:
        group, _, version = api_version.rpartition("/")
        if group:
            groups.setdefault(group, []).append(version)
    return {name: sorted(versions, key=_rank) for name, versions in groups.items()}


def _group(name: str, versions: list[str]) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _rank(version: str) -> tuple[int, int, int, str]:
    """Sort stable before beta before alpha, then by the higher number. Other names come last."""
    parts = _KUBERNETES_VERSION.fullmatch(version)
    if parts is None:
        return 3, 0, 0, version
    return (None, "beta", "alpha").index(parts[2]), -int(parts[1]), -int(parts[3] or 0), version


def _resource_list(catalog: Catalog, api_version: str) -> Object | None:
    if api_version not in catalog.versions:
        return None
    entries = [
        {key: value for key, value in entry.items() if key != "schema"}
        for resource in catalog.versions[api_version].values()
        for entry in (resource.discovery, *resource.subresources.values())
    ]
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": entries}


def _aggregated(catalog: Catalog, *, core: bool) -> Object:
    """Return every group with its versions and resources, so that a client needs only two requests."""
    items = []
    for group, versions in ({"": ["v1"]} if core else _groups(catalog)).items():
        listed = []
        for version in versions:
            resources = catalog.versions[f"{group}/{version}".lstrip("/")].values()
            entries = list(map(_aggregated_resource, resources))
            listed.append({"version": version, "resources": entries, "freshness": "Current"})
        items.append({"metadata": {"name": group} if group else {}, "versions": listed})
    api_version = f"{_AGGREGATED.group}/{_AGGREGATED.version}"
    return {"kind": _AGGREGATED.kind, "apiVersion": api_version, "metadata": {}, "items": items}


def _aggregated_resource(resource: Resource) -> Object:
    def response_kind(entry: Object) -> Object:
        own = {"group": resource.group, "version": resource.version} if resource.custom else {}
        return {key: entry.get(key, own.get(key, "")) for key in ("group", "version", "kind")}

    entry = resource.discovery
    described = {
        "resource": resource.plural,
        "responseKind": response_kind(entry),
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "singularResource": entry["singularName"],
        "verbs": entry["verbs"],
        "shortNames": entry.get("shortNames"),
        "categories": entry.get("categories"),
        "subresources": [
            {"subresource": name, "responseKind": response_kind(below), "verbs": below["verbs"]}
            for name, below in resource.subresources.items()
        ],
    }
    return {key: value for key, value in described.items() if value}
