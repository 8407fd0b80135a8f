"""/version, and the documents that tell a client which resources there are."""

import re

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.version import VERSION
from kubejam_wire.kube.objects import Object, version_path

_KUBERNETES_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")


def document(request: Request, catalog: Catalog) -> Object | None:
    match request.path.split("/")[1:]:
        case ["version"]:
            return VERSION
        case [""]:
            return {"paths": _paths(catalog)}
        case ["api"]:
            address = request.header(":authority") or request.header("host")
            return {
                "kind": "APIVersions",
                "versions": ["v1"],
                "serverAddressByClientCIDRs": [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}],
            }
        case ["apis"]:
            groups = [_group(name, versions) for name, versions in _groups(catalog).items()]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}
        case ["apis", name] if versions := _groups(catalog).get(name):
            return {"kind": "APIGroup", "apiVersion": "v1", **_group(name, versions)}
        case ["api", version]:
            return _resource_list(catalog, version)
        case ["apis", name, version]:
            return _resource_list(catalog, f"{name}/{version}")
    return None


def _paths(catalog: Catalog) -> list[str]:
    groups = (f"/apis/{name}" for name in _groups(catalog))
    fixed = ("/api", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version")
    return sorted((*fixed, *groups, *map(version_path, catalog.versions)))


def _groups(catalog: Catalog) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for api_version in catalog.versions:
        group, _, version = api_version.rpartition("/")
        if group:
            groups.setdefault(group, []).append(version)
    return groups


def _group(name: str, versions: list[str]) -> Object:
    listed = [{"groupVersion": f"{name}/{v}", "version": v} for v in sorted(versions, key=_rank)]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _rank(version: str) -> tuple[int, int, int, str]:
    """Stable before beta before alpha, then the higher number; other names last, by alphabet."""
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
