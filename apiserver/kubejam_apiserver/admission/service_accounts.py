"""Gives each pod its service account's token volume, and with it one reference that pods share.

Through Kubernetes 1.20 that reference is the account's token Secret. Since then the token is
projected, and the reference is the namespace's root CA ConfigMap.
"""

import random
import zlib

from kubejam_apiserver import names, status
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import MIRROR_ANNOTATION, Object, containers

DEFAULT_ACCOUNT = "default"
ROOT_CA = "kube-root-ca.crt"

_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_READABLE = 0o644


def token_secret_name(namespace: str, account: str) -> str:
    """Derive the name from the account, so that admission need not wait for the Secret to exist."""
    rng = random.Random(zlib.crc32(f"{namespace}/{account}".encode()))
    return f"{account[:240]}-token-{''.join(rng.choices(names.SUFFIX_ALPHABET, k=5))}"


class ServiceAccountAdmission(Plugin):
    OPERATIONS = ("CREATE",)
    RESOURCES = ("pods",)

    def __init__(self, registry: Registry, *, token_secrets: bool) -> None:
        self._registry = registry
        self._token_secrets = token_secrets

    async def mutate(self, attributes: Attributes) -> None:
        if attributes.subresource:
            return
        if MIRROR_ANNOTATION in attributes.obj["metadata"].get("annotations", ()):
            _check_mirror_pod(attributes)
            return
        spec = attributes.obj["spec"]
        name = spec["serviceAccount"] = spec.setdefault("serviceAccountName", DEFAULT_ACCOUNT)
        account = await self._account(attributes, name)
        if account.get("imagePullSecrets"):
            spec.setdefault("imagePullSecrets", account["imagePullSecrets"])
        if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
            self._mount(spec, self._volume(attributes.namespace, name))

    async def _account(self, attributes: Attributes, name: str) -> Object:
        accounts = await self._registry.named("serviceaccounts")
        if record := await accounts.storage.get(attributes.namespace, name):
            return record.decode()
        if name == DEFAULT_ACCOUNT:  # Its controller may be a moment behind, or switched off.
            return {}
        missing = f'serviceaccount "{name}" not found'
        why = f"error looking up service account {attributes.namespace}/{name}: {missing}"
        raise status.forbidden(attributes.resource, attributes.shown_name, why)

    def _volume(self, namespace: str, account: str) -> Object:
        if self._token_secrets:
            secret = token_secret_name(namespace, account)
            name = secret.replace(".", "-")[-63:].lstrip("-")
            return {"name": name, "secret": {"secretName": secret, "defaultMode": _READABLE}}
        own_namespace = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
        sources = [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": ROOT_CA, "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": own_namespace}]}},
        ]
        projected = {"sources": sources, "defaultMode": _READABLE}
        return {"name": names.generate_name("kube-api-access-"), "projected": projected}

    def _mount(self, spec: Object, volume: Object) -> None:
        lacking = [
            container
            for container in containers(spec)
            if all(mount["mountPath"] != _MOUNT_PATH for mount in container.get("volumeMounts", ()))
        ]
        for container in lacking:
            mount = {"name": volume["name"], "readOnly": True, "mountPath": _MOUNT_PATH}
            container.setdefault("volumeMounts", []).append(mount)
        if lacking and all(other["name"] != volume["name"] for other in spec.get("volumes", ())):
            spec.setdefault("volumes", []).append(volume)


def _check_mirror_pod(attributes: Attributes) -> None:
    """A node creates its mirror pods itself, so they must not give it any credentials."""
    from kubejam_apiserver.auth.graph import pod_references, values_at

    pod = attributes.obj
    referenced = {plural for plural, _ in pod_references(pod)}
    for found, what in (
        ("serviceaccounts" in referenced, "reference service accounts"),
        ("secrets" in referenced, "reference secrets"),
        (
            [*values_at(pod, "spec.volumes.projected.sources.serviceAccountToken")],
            "use ServiceAccountToken volume projections",
        ),
    ):
        if found:
            raise status.forbidden(attributes.resource, attributes.shown_name, f"a mirror pod may not {what}")
