"""Failures, as the Status objects that the API answers with."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Protocol

from kubejam_apiserver.causes import Cause
from kubejam_wire.kube.objects import Object

_CAUSES_SHOWN = 100


class Named(Protocol):
    @property
    def group(self) -> str: ...
    @property
    def plural(self) -> str: ...


class StatusError(Exception):
    def __init__(self, code: int, reason: str, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.details = details

    def as_object(self) -> Object:
        status = _status("Failure", message=str(self), reason=self.reason, details=self.details)
        return status | {"code": self.code}


def _status(outcome: str, **fields: Any) -> Object:
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": outcome}
    return status | {name: value for name, value in fields.items() if value not in (None, "")}


def success(*, details: Object | None = None, code: int | None = None) -> Object:
    return _status("Success", details=details, code=code)


def details(group: str, kind: str, name: str, causes: Iterable[Cause] = ()) -> Object:
    listed = [{key: value for key, value in cause._asdict().items() if value} for cause in causes]
    fields = {"name": name, "group": group, "kind": kind, "causes": listed}
    return {key: value for key, value in fields.items() if value}


def _qualified(kind: str, group: str) -> str:
    return f"{kind}.{group}" if group else kind


def _about(
    code: int, reason: str, resource: Named, name: str, text: str, causes: Iterable[Cause] = ()
) -> StatusError:
    subject = f'{_qualified(resource.plural, resource.group)} "{name}"'
    about = details(resource.group, resource.plural, name, causes)
    return StatusError(code, reason, text.replace("{}", subject, 1), about)


def not_found(resource: Named, name: str) -> StatusError:
    return _about(404, "NotFound", resource, name, "{} not found")


def already_exists(resource: Named, name: str, *, terminating: bool = False) -> StatusError:
    prefix = "object is being deleted: " if terminating else ""
    return _about(409, "AlreadyExists", resource, name, prefix + "{} already exists")


def conflict(resource: Named, name: str, why: str) -> StatusError:
    return _about(409, "Conflict", resource, name, "Operation cannot be fulfilled on {}: " + why)


def forbidden(resource: Named, name: str, why: str, *causes: Cause) -> StatusError:
    return _about(403, "Forbidden", resource, name, "{} is forbidden: " + why, causes)


def joined_errors(errors: Iterable[str]) -> str:
    """Join the distinct errors that are not empty, as Kubernetes joins them."""
    distinct = list(dict.fromkeys(filter(None, errors)))
    return f"[{', '.join(distinct)}]" if len(distinct) > 1 else "".join(distinct)


def refuse_invalid(group: str, kind: str, name: str, causes: Iterable[Cause]) -> None:
    """Raise 422 if there is any cause."""
    found = list(islice(causes, _CAUSES_SHOWN))
    if found:
        summary = joined_errors(f"{cause.field}: {cause.message}" for cause in found)
        message = f'{_qualified(kind, group)} "{name}" is invalid: {summary}'
        raise StatusError(422, "Invalid", message, details(group, kind, name, found))


def refuse_options(kind: str, causes: Iterable[Cause]) -> None:
    refuse_invalid("meta.k8s.io", kind, "", causes)


def bad_request(message: str) -> StatusError:
    return StatusError(400, "BadRequest", message)


def wrong_namespace() -> StatusError:
    return bad_request(
        "the namespace of the provided object does not match the namespace sent on the request"
    )


def internal_error(problem: str) -> StatusError:
    about = {"causes": [{"message": problem}]}
    return StatusError(500, "InternalError", f"Internal error occurred: {problem}", about)


def no_such_route() -> StatusError:
    return StatusError(404, "NotFound", "the server could not find the requested resource", {})


def method_not_allowed() -> StatusError:
    message = "the server does not allow this method on the requested resource"
    return StatusError(405, "MethodNotAllowed", message, {})


def unsupported_media_type(accepted: Iterable[str]) -> StatusError:
    message = "the body of the request was in an unknown format - accepted media types include: "
    return StatusError(415, "UnsupportedMediaType", message + ", ".join(accepted))


def too_large(detail: str) -> StatusError:
    return StatusError(413, "RequestEntityTooLarge", f"Request entity too large: {detail}")


def not_emulated(what: str) -> StatusError:
    return StatusError(501, "NotImplemented", f"kubejam does not emulate {what}")


def expired(message: str) -> StatusError:
    return StatusError(410, "Expired", message)


def timed_out(why: str) -> StatusError:
    return StatusError(
        504, "Timeout", f"Timeout: request did not complete within requested timeout - {why}", {}
    )


def version_too_large(wanted: int, current: int) -> StatusError:
    cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
    message = f"Timeout: Too large resource version: {wanted}, current: {current}"
    return StatusError(504, "Timeout", message, {"causes": [cause], "retryAfterSeconds": 1})
