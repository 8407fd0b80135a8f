"""Who is asking. Whoever is known may do anything: authorization is not emulated."""

import hmac

from kubejam_apiserver.filters.request import ANONYMOUS, Request, User
from kubejam_apiserver.status import StatusError

ADMIN = User("admin", ("system:masters", "system:authenticated"))

_OPEN_ROUTES = ("healthz", "livez", "readyz", "version")


class Authenticator:
    def __init__(self, admin_token: str) -> None:
        self._admin_token = admin_token.encode()

    def authenticate(self, request: Request) -> User:
        scheme, _, token = request.header("authorization").strip().partition(" ")
        if scheme.lower() == "bearer" and token:
            if hmac.compare_digest(token.encode(), self._admin_token):
                return ADMIN
        elif request.path.partition("/")[2].partition("/")[0] in _OPEN_ROUTES:
            return ANONYMOUS
        raise StatusError(401, "Unauthorized", "Unauthorized")
