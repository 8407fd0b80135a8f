"""The objects that every cluster starts with."""

from kubejam_apiserver.admission.scheduling import PRIORITY_CLASSES, USUAL_PREEMPTION
from kubejam_apiserver.admission.services import NETWORK
from kubejam_apiserver.auth.modes import RBAC
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.kinds.cluster import SYSTEM_PRIORITIES
from kubejam_apiserver.seeding import seed
from kubejam_apiserver.settings import ServerSettings
from kubejam_wire.kube.objects import LEASE_NAMESPACE, Object

_NAMESPACES = ("default", "kube-system", "kube-public", LEASE_NAMESPACE)


async def create_system_objects(registry: Registry, port: int, settings: ServerSettings) -> None:
    for name in _NAMESPACES:
        await _create(registry, "namespaces", {"metadata": {"name": name}})
    labels = {"component": "apiserver", "provider": "kubernetes"}
    spec = {"clusterIP": str(NETWORK[1]), "ports": [{"name": "https", "port": 443, "targetPort": port}]}
    await _create(registry, "services", {"metadata": {"name": "kubernetes", "labels": labels}, "spec": spec})
    for name, value in SYSTEM_PRIORITIES.items():
        fields = {
            "metadata": {"name": name, "generation": 1},
            "value": value,
            "preemptionPolicy": USUAL_PREEMPTION,
        }
        await seed(await registry.named(PRIORITY_CLASSES), fields)
    if RBAC in settings.authorization_modes:
        from kubejam_apiserver.auth import default_policy

        await default_policy.reconcile(registry)


async def _create(registry: Registry, resource: str, obj: Object) -> None:
    collection = await registry.named(resource)
    namespace = "default" if collection.resource.namespaced else ""
    if await collection.storage.get(namespace, obj["metadata"]["name"]) is None:
        await collection.create(namespace, collection.decode(obj), Write("kube-apiserver"))
