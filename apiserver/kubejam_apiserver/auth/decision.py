"""The answer of an authorizer, and the 403 that a refusal becomes."""

from typing import NamedTuple

from kubejam_apiserver import status
from kubejam_apiserver.causes import show
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.users import User


class Decision(NamedTuple):
    """An authorizer that does not allow a request has no opinion, so a later one may still allow it."""

    allowed: bool
    reason: str = ""
    error: str = ""
    """An access review has this field. No mode that is emulated fills it in."""


ALLOWED = Decision(True)

_HTML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def forbidden(user: User, asked: RequestAttributes, reason: str) -> status.StatusError:
    """Return the real server's 403 for a request that no authorizer has allowed."""
    if asked.path is not None:
        target = f"path {show(asked.path)}"
    else:
        scope = f"in the namespace {show(asked.namespace)}" if asked.namespace else "at the cluster scope"
        target = f"resource {show(asked.full_resource)} in API group {show(asked.group)} {scope}"
    why = f"User {show(user.name)} cannot {asked.verb} {target}".translate(_HTML_ESCAPES)
    subject = ".".join(filter(None, (asked.resource, asked.group)))
    if asked.name:
        subject += f" {show(asked.name)}"
    message = ": ".join(filter(None, (f"{subject} is forbidden" if subject else "forbidden", why, reason)))
    details = status.details(asked.group, asked.resource, asked.name)
    return status.StatusError(403, "Forbidden", message, details)
