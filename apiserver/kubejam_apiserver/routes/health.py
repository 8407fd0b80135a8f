"""/healthz, /livez and /readyz, and the path of each single check below them."""

import asyncio

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError

# Only the checks of etcd can fail. The others are about starting and stopping, when the port is closed.
_ETCD_CHECKS = ("etcd", "etcd-readiness")
_STARTED = (
    "poststarthook/crd-informer-synced",
    "poststarthook/rbac/bootstrap-roles",
    "poststarthook/bootstrap-controller",
    "autoregister-completion",
)
PROBES = {
    "healthz": ("ping", "log", "etcd", *_STARTED),
    "livez": ("ping", "log", "etcd", *_STARTED),
    "readyz": ("ping", "log", *_ETCD_CHECKS, "informer-sync", *_STARTED, "shutdown"),
}
_ETCD_TIMEOUT = 2.0


async def serve(request: Request, registry: Registry) -> None:
    """Answer if the path names a probe or one of its checks."""
    probe, _, check = request.path[1:].partition("/")
    if check in PROBES[probe]:
        if check in _ETCD_CHECKS and not await _etcd_answers(registry):
            request.reply_text("internal server error: etcd does not answer\n", 500)
        else:
            request.reply_text("ok")
    elif not check:
        await _serve_probe(request, registry, probe)


async def _serve_probe(request: Request, registry: Registry, probe: str) -> None:
    excluded = request.values("exclude")
    lines = {
        name: f"[+]{name} excluded: ok" if name in excluded else f"[+]{name} ok" for name in PROBES[probe]
    }
    failed = [name for name in _ETCD_CHECKS if name in lines and name not in excluded]
    if failed and await _etcd_answers(registry):
        failed = []
    if not failed and "verbose" not in request.query:
        request.reply_text("ok")
        return
    report = [*(lines | {name: f"[-]{name} failed: reason withheld" for name in failed}).values()]
    if unknown := ",".join(f'"{name}"' for name in excluded if name not in lines):
        report.append(f"warn: some health checks cannot be excluded: no matches for {unknown}")
    report.append(f"{probe} check {'failed' if failed else 'passed'}\n")
    request.reply_text("\n".join(report), 500 if failed else 200)


async def _etcd_answers(registry: Registry) -> bool:
    try:
        async with asyncio.timeout(_ETCD_TIMEOUT):
            await registry.revision()
    except (TimeoutError, StatusError):
        return False
    return True
