"""A request, together with the collection that it is about and the parts that serve it."""

from collections.abc import Awaitable, Callable

import msgspec

from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource


class Call(msgspec.Struct):
    request: Request
    collection: Collection
    registry: Registry
    authenticator: Authenticator
    authorizer: Authorizer

    @property
    def resource(self) -> Resource:
        return self.collection.resource


Route = Callable[[Call], Awaitable[None]]
