"""Gets the ConfigMaps, Secrets and tokens that a pod's volumes and environment need."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress

from kubejam_kubelet.events import WARNING, Subject
from kubejam_kubelet.objects.manager import Manager, ReadError
from kubejam_kubelet.objects.references import CONFIGMAP, SECRET, Use
from kubejam_kubelet.pods.context import PodContext
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.kube.ratelimit import Backoff

log = logging.getLogger(__name__)

_MOUNT_RETRY = Backoff(0.5, 122)
_KINDS = {CONFIGMAP: "ConfigMap", SECRET: "Secret"}
_KEY_NAMES = {CONFIGMAP: "config key", SECRET: "secret key"}


async def mount_volumes(context: PodContext, subject: Subject, spec: Object, uses: Iterable[Use]) -> None:
    """Return once every volume is mounted. One that fails is tried again, with back-off."""
    needed: dict[str, list[Use]] = {}
    tokens: dict[str, list[Object]] = {}
    for use in uses:
        if use.volume is not None:
            needed.setdefault(use.volume, []).append(use)
    for name, source in _token_sources(spec) if context.release.requests_tokens else ():
        tokens.setdefault(name, []).append(source)

    async def problem_of(volume: str) -> str | None:
        while sources := tokens.get(volume):
            if problem := await _request_token(context, subject, spec, sources[-1]):
                return problem
            sources.pop()
        return await first_problem(context.objects, needed.get(volume, ()))

    async def mount(volume: str) -> None:
        failures = 0
        while problem := await problem_of(volume):
            message = f'MountVolume.SetUp failed for volume "{volume}" : {problem}'
            context.events.record(subject, WARNING, "FailedMount", message)
            await context.clock.sleep(_MOUNT_RETRY.delay(failures))
            failures += 1

    await asyncio.gather(*map(mount, needed | tokens))


async def first_problem(objects: Manager, uses: Iterable[Use]) -> str | None:
    """Read the objects, and return the kubelet's message for the first one that cannot be used."""
    for use in uses:
        try:
            version = await objects.read(use.reference)
        except ReadError as error:
            return str(error)
        kind, namespace, name = use.reference
        if use.optional:
            continue
        if version is None:
            return f'{kind} "{name}" not found'
        for key in use.keys:
            if key in version.keys:
                continue
            if use.volume is not None:
                return f"{kind} references non-existent {_KEY_NAMES[kind]}: {key}"
            return f"couldn't find key {key} in {_KINDS[kind]} {namespace}/{name}"
    return None


async def refresh(objects: Manager, uses: Iterable[Use]) -> None:
    """Read objects whose absence stops nothing. Reading them keeps their watches open."""
    for use in uses:
        with suppress(ReadError):
            await objects.read(use.reference)


def _token_sources(spec: Object) -> Iterator[tuple[str, Object]]:
    for volume in spec.get("volumes") or ():
        for source in dig(volume, "projected", "sources") or ():
            if "serviceAccountToken" in source:
                yield volume["name"], source["serviceAccountToken"]


async def _request_token(context: PodContext, subject: Subject, spec: Object, source: Object) -> str | None:
    """Request a token and drop it. Return a message if the request should be sent again."""
    account = spec.get("serviceAccountName") or "default"
    wanted = {
        "audiences": [source["audience"]] if source.get("audience") else [],
        "expirationSeconds": source.get("expirationSeconds", 3600),
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": subject.name, "uid": subject.uid},
    }
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": wanted}
    try:
        path = f"/api/v1/namespaces/{subject.namespace}/serviceaccounts/{account}/token"
        await context.client.post(path, request)
    except REQUEST_ERRORS as error:
        # Nothing uses the token, so a fleet whose user may not create tokens still runs its pods.
        if not (isinstance(error, ApiError) and error.code in (403, 404)):
            return f"failed to fetch token: {error}"
        log.debug("%s/%s gets no token: %s", subject.namespace, subject.name, error)
    return None
