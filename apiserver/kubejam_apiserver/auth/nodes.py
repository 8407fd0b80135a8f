"""The Node authorizer, which lets a kubelet read only what its own pods need.

It cannot see the object of a write, so the admission plugin NodeRestriction checks those. Each
function below returns None to allow a request, or else the reason that the real server gives.
"""

from collections.abc import Callable

from kubejam_apiserver.auth import default_policy, rules
from kubejam_apiserver.auth.decision import ALLOWED, Decision
from kubejam_apiserver.auth.graph import NodeGraph
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.selectors import Requirement
from kubejam_wire.kube.objects import LEASE_NAMESPACE

_READS = ("get", "list", "watch")
_CHANGES = ("update", "patch")
_ON_ONE_OBJECT = ("get", "create", "update", "patch", "delete")
_OWN_OBJECT = "with the same name as the requesting node"
_POD_WRITES = {"": ("create", "delete"), "status": _CHANGES, "eviction": ("create",)}
_NODE_WRITES = {"": ("create", *_CHANGES), "status": _CHANGES}


class NodeAuthorizer:
    def __init__(self, registry: Registry) -> None:
        self._graph = NodeGraph(registry)
        self._rules = default_policy.cluster_rules("system:node")
        self._checks: dict[tuple[str, str], Callable[[str, RequestAttributes], str | None]] = {
            ("", "secrets"): self._read,
            ("", "configmaps"): self._read,
            ("", "persistentvolumeclaims"): self._claim,
            ("", "persistentvolumes"): self._get,
            ("", "serviceaccounts"): self._service_account,
            ("", "pods"): self._pod,
            ("", "nodes"): _node,
            ("coordination.k8s.io", "leases"): _lease,
            ("resource.k8s.io", "resourceclaims"): self._get,
            ("resource.k8s.io", "resourceslices"): self._slice,
            ("storage.k8s.io", "volumeattachments"): self._get,
            ("storage.k8s.io", "csinodes"): _csi_node,
        }

    def authorize(self, node: str, asked: RequestAttributes) -> Decision:
        if not node:
            return Decision(False, 'unknown node for user "system:node:"')
        if check := self._checks.get((asked.group, asked.resource)):
            reason = check(node, asked)
            return ALLOWED if reason is None else Decision(False, reason)
        return Decision(rules.allows(self._rules, asked))

    def _related(self, node: str, asked: RequestAttributes) -> str | None:
        if not asked.name:
            return "No Object name found"
        if self._graph.reaches(node, (asked.resource, asked.namespace, asked.name)):
            return None
        return f"no relationship found between node '{node}' and this object"

    def _get(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.verb != "get":
            return "can only get individual resources of this type"
        return "cannot get subresource" if asked.subresource else self._related(node, asked)

    def _read(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.verb not in _READS:
            return "can only read resources of this type"
        if asked.subresource:
            return "cannot read subresource"
        return (
            self._related(node, asked) if asked.namespace else "can only read namespaced object of this type"
        )

    def _claim(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.subresource != "status":
            return self._get(node, asked)
        return self._related(node, asked) if asked.verb in _CHANGES else "can only get/update/patch this type"

    def _service_account(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.verb == "get" and not asked.subresource:
            return self._get(node, asked)
        if asked.verb != "create" or not asked.name:
            return "can only create tokens for individual service accounts"
        if asked.subresource != "token":
            return "can only create token subresource of serviceaccount"
        return self._related(node, asked)

    def _pod(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.subresource or asked.verb not in _READS:
            return None if asked.verb in _POD_WRITES.get(asked.subresource, ()) else ""
        if asked.verb != "get":
            if _selects(node, asked):
                return None
            if not asked.name:
                return "can only list/watch pods with spec.nodeName field selector"
        return self._related(node, asked)

    def _slice(self, node: str, asked: RequestAttributes) -> str | None:
        if asked.subresource:
            return "cannot authorize ResourceSlice subresources"
        if asked.verb in _ON_ONE_OBJECT:
            return None if asked.verb == "create" else self._related(node, asked)
        if asked.verb in ("list", "watch", "deletecollection") and _selects(node, asked):
            return None
        return "can only list/watch/deletecollection resourceslices with nodeName field selector"


def _selects(node: str, asked: RequestAttributes) -> bool:
    return Requirement("spec.nodeName", "In", (node,)) in asked.fields


def _node(node: str, asked: RequestAttributes) -> str | None:
    if asked.subresource or asked.verb not in _READS:
        return None if asked.verb in _NODE_WRITES.get(asked.subresource, ()) else ""
    other = f"'{asked.name}'" if asked.name else "all nodes"
    return None if asked.name == node else f"node '{node}' cannot read {other}, only its own Node object"


def _lease(node: str, asked: RequestAttributes) -> str | None:
    if asked.verb not in _ON_ONE_OBJECT:
        return "can only get, create, update, patch, or delete a node lease"
    if asked.namespace != LEASE_NAMESPACE:
        return f'can only access leases in the "{LEASE_NAMESPACE}" system namespace'
    return (
        None if asked.verb == "create" or asked.name == node else f"can only access node lease {_OWN_OBJECT}"
    )


def _csi_node(node: str, asked: RequestAttributes) -> str | None:
    if asked.verb not in _ON_ONE_OBJECT:
        return "can only get, create, update, patch, or delete a CSINode"
    if asked.subresource:
        return "cannot authorize CSINode subresources"
    return None if asked.verb == "create" or asked.name == node else f"can only access CSINode {_OWN_OBJECT}"
