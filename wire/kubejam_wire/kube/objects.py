"""API objects as plain JSON, and the few facts about them that both ends of the wire share."""

import datetime
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from kubejam_base import realtime

Object = dict[str, Any]

CLOCK_PATH = "/kubejam/v1/clock"
LEASE_NAMESPACE = "kube-node-lease"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
TTL_ANNOTATION = "node.alpha.kubernetes.io/ttl"
HEARTBEAT_ANNOTATION = "kubejam/heartbeat"
"""Counts heartbeats that a timestamp in whole seconds could not tell from the one before."""


def timestamp(seconds: float | None = None) -> str:
    return _format_second((realtime.time() if seconds is None else seconds) // 1)


@lru_cache(maxsize=64)
def _format_second(second: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def micro_timestamp() -> str:
    return realtime.utc_now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse_timestamp(text: str) -> float:
    return datetime.datetime.fromisoformat(text).timestamp()


def version_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def dig(value: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None if the path ends early."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def condition(obj: Object, kind: str) -> Object | None:
    conditions: Iterable[Object] = dig(obj, "status", "conditions") or ()
    return next((entry for entry in conditions if entry.get("type") == kind), None)


def condition_is_true(obj: Object, kind: str) -> bool:
    return (condition(obj, kind) or {}).get("status") == "True"


def pod_is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def containers(pod_spec: Object) -> Iterable[Object]:
    """Yield a pod's init containers, its regular containers and its ephemeral containers."""
    for field in ("initContainers", "containers", "ephemeralContainers"):
        yield from pod_spec.get(field) or ()
