"""The query parameters of reads and writes, checked as the real server checks them."""

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.options import Write, ignore_annotation
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.storage.paging import Continuation, ListOptions
from kubejam_apiserver.storage.selection import Selection, parse_selection

_MATCH = "resourceVersionMatch"
_MANAGER_LENGTH = 128


def selection(call: Call) -> Selection:
    request = call.request
    labels = request.query.get("labelSelector", "")
    fields = request.query.get("fieldSelector", "")
    return parse_selection(call.resource.rules, request.namespace, labels, fields, request.name)


def resource_version(request: Request) -> int | None:
    text = request.query.get("resourceVersion")
    if text and not (text.isascii() and text.isdigit() and len(text) < 19):
        raise status.bad_request(f'invalid resource version: "{text}" is not a decimal number')
    return int(text) if text else None


def list_options(request: Request) -> ListOptions:
    status.refuse_options("ListOptions", _list_causes(request))
    request.integer("timeoutSeconds")  # It means nothing to a list, but must still be a number.
    version = resource_version(request)
    limit = max(0, request.integer("limit") or 0)
    if token := request.query.get("continue"):
        continuation = Continuation.decode(token)
        if version:
            raise status.bad_request("specifying resource version is not allowed when using continue")
        return ListOptions(limit=limit, continuation=continuation)
    match = request.query.get(_MATCH)
    # Before resourceVersionMatch existed, a version beside a limit meant exactly that version.
    exact = match == "Exact" or bool(not match and version and limit)
    return ListOptions(version, exact, limit)


def _list_causes(request: Request) -> Causes:
    query = request.query
    if match := query.get(_MATCH):
        if not query.get("resourceVersion"):
            yield causes.forbidden(_MATCH, f"{_MATCH} is forbidden unless resourceVersion is provided")
        if query.get("continue"):
            yield causes.forbidden(_MATCH, f"{_MATCH} is forbidden when continue is provided")
        yield from causes.check_choice(_MATCH, match, ("Exact", "NotOlderThan", ""))
        if match == "Exact" and query.get("resourceVersion") == "0":
            yield causes.forbidden(_MATCH, f'{_MATCH} "exact" is forbidden for resourceVersion "0"')
    if "sendInitialEvents" in query:
        yield causes.forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list")


def check_watch_options(request: Request) -> None:
    request.integer("limit")  # It means nothing to a watch, but must still be a number.
    if _MATCH in request.query or "sendInitialEvents" in request.query:
        status.refuse_options("ListOptions", _watch_causes(request))


def _watch_causes(request: Request) -> Causes:
    match = request.query.get(_MATCH)
    streaming = "sendInitialEvents" in request.query
    if streaming and match != "NotOlderThan":
        yield causes.forbidden(_MATCH, f"sendInitialEvents requires setting {_MATCH} to NotOlderThan")
    if match:
        if not streaming:
            problem = f"{_MATCH} is forbidden for watch unless sendInitialEvents is provided"
            yield causes.forbidden(_MATCH, problem)
        yield from causes.check_choice(_MATCH, match, ("NotOlderThan",))
        if request.query.get("continue"):
            yield causes.forbidden(_MATCH, f"{_MATCH} is forbidden when continue is provided")


def write_options(request: Request) -> Write:
    query = request.query
    if query:
        status.refuse_options(f"{request.verb.title()}Options", _write_causes(request))
    manager = query.get("fieldManager") or request.header("user-agent").partition("/")[0]
    if not manager.isprintable():
        manager = "".join(filter(str.isprintable, manager))
    return Write(
        manager=manager[:_MANAGER_LENGTH] or "unknown",
        subresource=request.subresource,
        dry_run="dryRun" in query,
        warnings=request.warnings,
        user=request.user,
        options={name: query[name] for name in ("fieldManager", "fieldValidation") if query.get(name)},
        annotate=request.trail.annotate if request.trail else ignore_annotation,
    )


def _write_causes(request: Request) -> Causes:
    query = request.query
    for mode in request.values("dryRun"):
        yield from causes.check_choice("dryRun", mode, ("All",))
    validation = query.get("fieldValidation")
    yield from causes.check_choice("fieldValidation", validation, ("", "Ignore", "Strict", "Warn"))
    manager = query.get("fieldManager", "")
    if len(manager.encode()) > _MANAGER_LENGTH:
        yield causes.too_long("fieldManager", _MANAGER_LENGTH)
    if not manager.isprintable():
        yield causes.invalid("fieldManager", manager, "must consist of printable characters")
