"""/healthz, /livez and /readyz, each with its checks below it."""

from kubejam_apiserver.filters.request import Request
from kubejam_apiserver.registry.registry import Registry

_PROBES = ("healthz", "livez", "readyz")
_CHECKS = ("ping", "etcd")


async def serve(request: Request, registry: Registry) -> None:
    """Answer if the path is a health route."""
    probe, _, check = request.path[1:].partition("/")
    if probe not in _PROBES or check not in ("", *_CHECKS):
        return
    if check != "ping":
        await registry.revision()
    if "verbose" in request.query and not check:
        request.reply_text("".join(f"[+]{name} ok\n" for name in _CHECKS) + f"{probe} check passed\n")
    else:
        request.reply_text("ok")
