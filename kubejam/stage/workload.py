"""A template of manifests, created once per Job with `%JOB_ID%` replaced by 1, 2, 3 and so on.

An object whose name and namespace lack `%JOB_ID%` is shared by all Jobs, and created once.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from kubejam.manifests import Manifest, parse_manifests
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput
from kubejam_base.tasks import together
from kubejam_wire.kube.client import MERGE_PATCH, ApiError, Client
from kubejam_wire.kube.objects import Object, dig, version_path

PLACEHOLDER = "%JOB_ID%"

# YAML does not let a plain value start with %, so a word stands in while the file is parsed.
_STAND_IN = "xKUBEJAMxJOBxIDx"
_FINISHING = {("batch/v1", "Job"): "jobs", ("v1", "Pod"): "pods"}
_FROM_ANOTHER_CLUSTER = ("resourceVersion", "uid", "ownerReferences", "managedFields")
_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
# Enough to stay ahead of the kubelet on a busy machine, so that Jobs queue up as they did upstream.
_CREATING_AT_ONCE = 4
_NAMESPACES = "/api/v1/namespaces"


def load_template(path: Path) -> list[Manifest]:
    try:
        text = read_text(Path("/dev/stdin") if str(path) == "-" else path)
        parsed = parse_manifests(text.replace(PLACEHOLDER, _STAND_IN), str(path))
    except BadInput as error:
        raise BadInput(str(error).replace(_STAND_IN, PLACEHOLDER)) from None
    template = [Manifest(m.source, m.line, _replace(m.obj, _STAND_IN, PLACEHOLDER)) for m in parsed]
    catalog = Catalog()
    for manifest in template:
        _resource(catalog, manifest)
    work = [manifest for manifest in template if _finishes(manifest)]
    if not work:
        raise BadInput(f"{path} holds no Job or Pod that finishes, so there is nothing to measure")
    if not any(map(_per_job, work)):
        kind = work[0].obj["kind"]
        raise work[0].error(f"put {PLACEHOLDER} in the {kind}'s name, so that each one has its own")
    return template


def count_work(template: list[Manifest], jobs: int) -> int:
    """Return how many Jobs and bare Pods the workload has."""
    return sum(jobs if _per_job(manifest) else 1 for manifest in template if _finishes(manifest))


def work_paths(template: list[Manifest]) -> set[str]:
    """Return the collections to watch in order to see the workload finish."""
    kinds = {_kind(manifest) for manifest in template if _finishes(manifest)}
    return {f"{version_path(kind[0])}/{_FINISHING[kind]}" for kind in kinds}


async def create_workload(client: Client, template: list[Manifest], jobs: int) -> None:
    """Create the objects of every Job, and any namespace that the template uses without defining it."""
    catalog = Catalog()
    numbers = iter(range(1, jobs + 1))
    namespaces = {item["metadata"]["name"] for item in (await client.get(_NAMESPACES))["items"]}
    # A Job's namespace comes first, and the Job itself last, whatever the order in the file.
    ordered = sorted(template, key=lambda m: (m.obj["kind"] != "Namespace", _finishes(m)))

    async def create_jobs(some: Iterator[int]) -> None:
        for job in some:
            for manifest in ordered if job == 1 else filter(_per_job, ordered):
                resource = _resource(catalog, manifest)
                try:
                    await _create(client, resource, _instance(manifest, job), namespaces)
                except ApiError as error:
                    problem = f"the API refused the {resource.kind} that starts here: {error}"
                    raise manifest.error(problem) from None

    await create_jobs(islice(numbers, 1))  # With it come the objects that the others share.
    await together(create_jobs(numbers) for _ in range(_CREATING_AT_ONCE))


async def _create(client: Client, resource: Resource, obj: Object, namespaces: set[str]) -> None:
    path = version_path(resource.api_version)
    name = obj["metadata"].get("name")
    if resource.namespaced:
        namespace = obj["metadata"].get("namespace") or "default"
        if namespace not in namespaces:
            await client.post(_NAMESPACES, {"metadata": {"name": namespace}})
            namespaces.add(namespace)
        path += f"/namespaces/{namespace}"
    elif resource.name == "namespaces":
        if name in namespaces:
            return
        namespaces.add(name)
    path = f"{path}/{resource.plural}"
    strict = {"fieldValidation": "Strict"}
    try:
        await client.request("POST", path, strict, obj)
    except ApiError as error:
        if error.code != 409 or (resource.kind, name) not in _IN_EVERY_NAMESPACE:
            raise
        await client.request("PATCH", f"{path}/{name}", strict, obj, MERGE_PATCH)


def _instance(manifest: Manifest, job: int) -> Object:
    obj = _replace(manifest.obj, PLACEHOLDER, str(job))
    for field in _FROM_ANOTHER_CLUSTER:
        obj["metadata"].pop(field, None)
    return obj


def _replace(obj: Object, old: str, new: str) -> Object:
    text = msgspec.json.encode(obj).replace(old.encode(), new.encode())
    return msgspec.json.decode(text, type=Object)


def _kind(manifest: Manifest) -> tuple[str, str]:
    return manifest.obj["apiVersion"], manifest.obj["kind"]


def _finishes(manifest: Manifest) -> bool:
    if _kind(manifest) == ("v1", "Pod"):
        return dig(manifest.obj, "spec", "restartPolicy") in ("Never", "OnFailure")
    return _kind(manifest) in _FINISHING


def _per_job(manifest: Manifest) -> bool:
    meta = manifest.obj["metadata"]
    return not meta.get("name") or PLACEHOLDER in meta["name"] + (meta.get("namespace") or "")


def _resource(catalog: Catalog, manifest: Manifest) -> Resource:
    api_version, kind = _kind(manifest)
    if resource := catalog.by_kind(api_version, kind):
        return resource
    near = next((r for r in catalog if r.kind.lower() == kind.lower()), None)
    hint = f"; write apiVersion: {near.api_version} and kind: {near.kind}" if near else ""
    raise manifest.error(f"Kubernetes 1.34 has no kind {kind} in {api_version}{hint}")
