"""The Impersonate-* headers, with which one user makes a request as another."""

from collections.abc import Iterator
from urllib.parse import unquote

from kubejam_apiserver import status, users
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.front.attributes import RequestAttributes, utf8
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.users import ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, User

_EXTRA = "impersonate-extra-"
_GROUP = "authentication.k8s.io"


def impersonates(request: Request) -> bool:
    """Say whether the request has any of the headers. One search of their names is the cheapest test."""
    return "impersonate-" in " ".join(request.exchange.headers)


def impersonate(request: Request, caller: User, authorizer: Authorizer) -> User | None:
    """Return the user that the headers name, if any. Raise StatusError if the caller may not act as it."""
    name = utf8(request.header("impersonate-user"))
    uid = utf8(request.header("impersonate-uid"))
    groups = _values(request.header("impersonate-group"))
    extra = {
        unquote(header.removeprefix(_EXTRA)): _values(value)
        for header, value in request.exchange.headers.items()
        if header.startswith(_EXTRA)
    }
    if not name:
        if groups or uid or extra:
            problem = "requested a group, a UID or extras without impersonating a user"
            raise status.StatusError(500, "InternalError", f"Internal error occurred: {problem}")
        return None
    for asked in _permissions(User(name, groups, uid, extra)):
        authorizer.require(caller, asked)
    if not groups and (account := users.split_account(name)):
        groups = users.service_account(*account).groups
    if name == ANONYMOUS.name:
        groups += () if UNAUTHENTICATED in groups else (UNAUTHENTICATED,)
    elif AUTHENTICATED not in groups and UNAUTHENTICATED not in groups:
        groups += (AUTHENTICATED,)
    return User(name, groups, uid, extra)


def _permissions(user: User) -> Iterator[RequestAttributes]:
    """Yield what a caller needs in order to act as the user, in the order that the real server checks it."""
    if account := users.split_account(user.name):
        yield RequestAttributes("impersonate", "", "serviceaccounts", "", *account)
    else:
        yield RequestAttributes("impersonate", "", "users", name=user.name)
    for group in user.groups:
        yield RequestAttributes("impersonate", "", "groups", name=group)
    for key, values in user.extra.items():
        for value in values:
            yield RequestAttributes("impersonate", _GROUP, "userextras", key, name=value)
    if user.uid:
        yield RequestAttributes("impersonate", _GROUP, "uids", name=user.uid)


def _values(header: str) -> tuple[str, ...]:
    """Split the values of a repeated header, which the wire has joined."""
    return tuple(filter(None, utf8(header).split(", ")))
