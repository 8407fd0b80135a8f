"""/healthz, /livez and /readyz, each with its checks below it."""

import asyncio
from urllib.parse import parse_qs

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError

_PROBES = ("healthz", "livez", "readyz")
_CHECKS = ("ping", "etcd")
_ETCD_TIMEOUT = 2.0


async def serve(request: Request, registry: Registry) -> None:
    """Answer if the path is a health route."""
    probe, _, check = request.path[1:].partition("/")
    if probe not in _PROBES or check not in ("", *_CHECKS):
        return
    excluded = parse_qs(request.exchange.target.partition("?")[2]).get("exclude", ())
    lines = {name: f"[+]{name} excluded: ok" if name in excluded else f"[+]{name} ok" for name in _CHECKS}
    failed = check != "ping" and "etcd" not in excluded and not await _etcd_answers(registry)
    if failed:
        lines["etcd"] = "[-]etcd failed: reason withheld"
    if check and failed:
        request.reply_text("internal server error: etcd does not answer\n", 500)
    elif failed or ("verbose" in request.query and not check):
        verdict = f"{probe} check {'failed' if failed else 'passed'}"
        request.reply_text("\n".join((*lines.values(), verdict, "")), 500 if failed else 200)
    else:
        request.reply_text("ok")


async def _etcd_answers(registry: Registry) -> bool:
    try:
        async with asyncio.timeout(_ETCD_TIMEOUT):
            await registry.revision()
    except (TimeoutError, StatusError):
        return False
    return True
