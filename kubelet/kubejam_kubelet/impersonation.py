"""Lets each node act as `system:node:NAME`, by impersonation from the kubeconfig's user.

An administrator is exempt from API Priority and Fairness, and is authorized by other rules than a
node. A fleet that uses an administrator's name therefore never reaches the limits of real kubelets.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from kubejam_base.errors import CannotRun
from kubejam_kubelet.node.heartbeat import LEASES
from kubejam_kubelet.node.identity import Identity
from kubejam_wire.kube.access import Access, Credential, Credentials
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, connect

NodeIdentity = Literal["auto", "node", "user"]

NODES_GROUP = "system:nodes"

_REQUEST_TIMEOUT = 30.0


class _Impersonating(Credentials):
    def __init__(self, own: Credentials, user: str, groups: Iterable[str]) -> None:
        super().__init__()
        self._own = own
        self._headers = (("impersonate-user", user), *(("impersonate-group", group) for group in groups))
        self._made_from: Credential | None = None

    def current(self) -> Credential:
        if (own := self._own.current()) is not self._made_from:
            self._made_from = own
            self._held = replace(own, headers=(*own.headers, *self._headers))
        return self._held

    async def ready(self) -> Credential:
        await self._own.ready()
        return self.current()

    def rejected(self) -> None:
        self._own.rejected()


def impersonating(access: Access, user: str, groups: Iterable[str] = ()) -> Access:
    """Return the same access under another user's name. An empty name changes nothing."""
    return replace(access, credentials=_Impersonating(access.credentials, user, groups)) if user else access


def node_user(node: Identity) -> str:
    return f"system:node:{node.name}"


def as_node(access: Access, node: Identity) -> Access:
    return impersonating(access, node_user(node), [NODES_GROUP])


async def choose_identity(access: Access, node: Identity, wanted: NodeIdentity) -> tuple[bool, str]:
    """Return whether nodes like this one act under their own names, and a warning if `auto` cannot."""
    if wanted == "user":
        return False, ""
    if not (obstacle := await _obstacle(as_node(access, node), node)):
        return True, ""
    if wanted == "node":
        raise CannotRun(f"the nodes cannot act as system:node:NAME, because {obstacle}")
    return False, f"The nodes will act as the kubeconfig's user, not as system:node:NAME, because {obstacle}."


async def _obstacle(access: Access, node: Identity) -> str:
    """Make one read that only a node is allowed. It comes before the user has agreed to any write."""
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        try:
            await client.get(f"{LEASES}/{node.name}")
        except REQUEST_ERRORS as error:
            if not isinstance(error, ApiError) or error.code >= 500 or error.code == 429:
                raise CannotRun(f"cannot check whether the nodes may use their own names: {error}") from error
            if "impersonat" in str(error):
                return "that user may not impersonate them"
            if error.code != 404:
                return "the server does not authorize nodes (is its Node authorizer on?)"
    return ""
