"""NodeRestriction, which lets a kubelet change only its own Node and the pods that are bound to it.

Each check yields the reasons to refuse a write, of which the first is given.
"""

from collections.abc import Callable, Iterable, Iterator

from cryptography.x509.oid import NameOID

from kubejam_apiserver import status
from kubejam_apiserver.admission.certificates import subject_values
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.graph import pod_references, values_at
from kubejam_apiserver.causes import show
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.users import NODE_PREFIX
from kubejam_wire.kube.objects import LEASE_NAMESPACE, MIRROR_ANNOTATION, Object, dig

Reasons = Iterator[str]

_KUBELET_LABELS = frozenset(
    (
        *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
        *(f"beta.kubernetes.io/{name}" for name in ("instance-type", "os", "arch")),
        *(
            f"{domain}.kubernetes.io/{name}"
            for domain in ("topology", "failure-domain.beta")
            for name in ("zone", "region")
        ),
    )
)
_KUBELET_SIGNERS = ("kubernetes.io/kubelet-serving", "kubernetes.io/kube-apiserver-client-kubelet")
_RESIZE_FIELDS = ("capacity", "conditions", "allocatedResources", "allocatedResourceStatuses")
_ONLY_ITS_OWN = "with spec.nodeName set to itself"


class NodeRestriction(Plugin):
    """The table of plugins shows it only the writes of kubelets."""

    def __init__(self, registry: Registry, authorizer: Authorizer) -> None:
        self._registry = registry
        self._authorizer = authorizer
        self._checks: dict[str, Callable[[str, Attributes], Reasons]] = {
            "pods": self._pod,
            "nodes": _node,
            "serviceaccounts": self._token,
            "persistentvolumeclaims": _claim,
            "leases.coordination.k8s.io": _lease,
            "csinodes.storage.k8s.io": _csi_node,
            "resourceslices.resource.k8s.io": _slice,
            "certificatesigningrequests.certificates.k8s.io": _certificate_request,
        }

    async def mutate(self, attributes: Attributes) -> None:
        check = self._checks.get(attributes.resource.name)
        if not (node := attributes.user.node):
            reasons: Reasons = iter([f"could not determine node from user {show(attributes.user.name)}"])
        else:
            reasons = check(node, attributes) if check else iter(())
        for why in reasons:
            raise status.forbidden(attributes.resource, attributes.shown_name, why)

    def _stored(self, resource: str, namespace: str, name: str) -> Object:
        if (record := self._registry.peek(resource, namespace, name)) is None:
            raise status.not_found(self._registry.catalog[resource], name)
        return record.decode()

    def _pod(self, node: str, write: Attributes) -> Reasons:
        who = f"node {show(node)}"
        old = write.old or {}
        match write.subresource, write.operation:
            case "", "CREATE":
                yield from self._mirror_pod(node, write.obj)
            case "", "DELETE":
                if old["spec"].get("nodeName") != node:
                    yield f"{who} can only delete pods {_ONLY_ITS_OWN}"
            case "", operation:
                yield f'unexpected operation "{operation}", {who} can only create and delete mirror pods'
            case "status", _:
                if old["spec"].get("nodeName") != node:
                    yield f"{who} can only update pod status for pods {_ONLY_ITS_OWN}"
                if _changed(write, "metadata", "labels"):
                    yield f"{who} cannot update labels through pod status"
                if _changed(write, "status", "resourceClaimStatuses"):
                    yield f"{who} cannot update resource claim statues"
            case "eviction", _:
                if self._stored("pods", write.namespace, write.name)["spec"].get("nodeName") != node:
                    yield f"node {node} can only evict pods {_ONLY_ITS_OWN}"
            case other, _:
                yield f"unexpected pod subresource {show(other)}, only 'status' and 'eviction' are allowed"

    def _mirror_pod(self, node: str, pod: Object) -> Reasons:
        who = f"node {show(node)}"
        if MIRROR_ANNOTATION not in pod["metadata"].get("annotations", {}):
            yield f'pod does not have "{MIRROR_ANNOTATION}" annotation, {who} can only create mirror pods'
        if pod["spec"].get("nodeName") != node:
            yield f"{who} can only create pods {_ONLY_ITS_OWN}"
        owners = pod["metadata"].get("ownerReferences", ())
        if len(owners) > 1:
            yield f"{who} can only create pods with a single owner reference set to itself"
        if [(each["apiVersion"], each["kind"], each["name"]) for each in owners] != [("v1", "Node", node)]:
            yield f"{who} can only create pods with an owner reference set to itself"
        if not owners[0].get("controller"):
            yield f"{who} can only create pods with a controller owner reference set to itself"
        if owners[0].get("blockOwnerDeletion"):
            yield f"{who} must not set blockOwnerDeletion on an owner reference"
        if (uid := self._stored("nodes", "", node)["metadata"]["uid"]) != owners[0]["uid"]:
            yield f"node {node} UID mismatch: expected {owners[0]['uid']} got {uid}"
        for plural, _ in pod_references(pod):
            yield f"{who} can not create pods that reference {plural}"

    def _token(self, node: str, write: Attributes) -> Reasons:
        if write.subresource != "token":
            return
        spec = write.obj["spec"]
        bound = spec.get("boundObjectRef") or {}
        if (bound.get("apiVersion"), bound.get("kind")) != ("v1", "Pod") or not bound.get("name"):
            yield "node requested token not bound to a pod"
        if not bound.get("uid"):
            yield "node requested token with a pod binding without a uid"
        pod = self._stored("pods", write.namespace, bound["name"])
        if bound["uid"] != (uid := pod["metadata"]["uid"]):
            yield (
                f"the UID in the bound object reference ({bound['uid']}) does not match the UID in record "
                f"({uid}). The object might have been deleted and then recreated"
            )
        if pod["spec"].get("nodeName") != node:
            yield "node requested token bound to a pod scheduled on a different node"
        audience, *others = spec.get("audiences") or [""]
        if others:
            yield "node may only request 0 or 1 audiences"
        asked = RequestAttributes(
            "request-serviceaccounts-token-audience", "", audience, "", write.namespace, write.name
        )
        if audience not in self._audiences(pod) and not self._authorizer.authorize(write.user, asked).allowed:
            yield (
                f"audience {show(audience)} not found in pod spec volume, "
                f"{write.user.name} is not authorized to request tokens for this audience"
            )

    def _audiences(self, pod: Object) -> Iterator[str]:
        """Yield the audiences that a pod's projected tokens and the drivers of its volumes ask for."""
        for token in values_at(pod, "spec.volumes.projected.sources.serviceAccountToken"):
            yield token.get("audience", "")
        claims = [name for plural, name in pod_references(pod) if plural == "persistentvolumeclaims"]
        stored = self._existing("persistentvolumeclaims", pod["metadata"]["namespace"], claims)
        volumes = self._existing("persistentvolumes", "", values_at(stored, "spec.volumeName"))
        names = [*values_at(pod, "spec.volumes.csi.driver"), *values_at(volumes, "spec.csi.driver")]
        yield from values_at(
            self._existing("csidrivers.storage.k8s.io", "", names), "spec.tokenRequests.audience"
        )

    def _existing(self, resource: str, namespace: str, names: Iterable[str]) -> list[Object]:
        records = (self._registry.peek(resource, namespace, name) for name in names)
        return [record.decode() for record in records if record is not None]


def _changed(write: Attributes, *path: str) -> bool:
    return bool((dig(write.obj, *path) or None) != (dig(write.old, *path) or None))


def _node(node: str, write: Attributes) -> Reasons:
    refused = f"node {show(node)} is not allowed to"
    if write.name != node:
        yield f"{refused} modify node {show(write.name)}"
    if write.operation == "DELETE":
        return
    labels = write.obj["metadata"].get("labels", {})
    before = dig(write.old, "metadata", "labels") or {}
    changed = {key for key, _ in labels.items() ^ before.items()}
    reserved = ", ".join(sorted(filter(_is_reserved, changed)))
    if write.old is None:
        if "configSource" in write.obj["spec"]:
            yield f"{refused} create pods with a non-nil configSource"
        if reserved:
            yield f"{refused} set the following labels: {reserved}"
        return
    if "configSource" in write.obj["spec"] and _changed(write, "spec", "configSource"):
        yield f"{refused} update configSource to a new non-nil configSource"
    for section, field in (("spec", "taints"), ("metadata", "ownerReferences")):
        if _changed(write, section, field):
            yield f"{refused} modify {field}"
    if reserved:
        yield f"is not allowed to modify labels: {reserved}"


def _is_reserved(label: str) -> bool:
    """Say whether a label is one of Kubernetes' own that is not the kubelet's to set."""
    domain = "." + label.rpartition("/")[0]
    for_kubelets = label in _KUBELET_LABELS or domain.endswith(
        (".kubelet.kubernetes.io", ".node.kubernetes.io")
    )
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not for_kubelets


def _claim(node: str, write: Attributes) -> Reasons:
    if write.subresource != "status" or write.old is None:
        yield "may only update PVC status"
        return
    ignored = {"metadata": ("resourceVersion", "managedFields"), "spec": (), "status": _RESIZE_FIELDS}
    for section, fields in ignored.items():
        for field in sorted({*write.obj[section], *write.old[section]} - {*fields}):
            if _changed(write, section, field):
                allowed = "fields other than status.quantity and status.conditions"
                yield f"node {show(node)} is not allowed to update {allowed}: {section}.{field}"


def _lease(node: str, write: Attributes) -> Reasons:
    if write.namespace != LEASE_NAMESPACE:
        yield f'can only access leases in the "{LEASE_NAMESPACE}" system namespace'
    if write.name != node:
        yield "can only access node lease with the same name as the requesting node"


def _csi_node(node: str, write: Attributes) -> Reasons:
    if write.name != node:
        yield "can only access CSINode with the same name as the requesting node"


def _slice(node: str, write: Attributes) -> Reasons:
    if write.operation != "UPDATE" and dig(write.old or write.obj, "spec", "nodeName") != node:
        verb = write.operation.lower()
        yield f"can only {verb} ResourceSlice with the same NodeName as the requesting node"


def _certificate_request(node: str, write: Attributes) -> Reasons:
    for_kubelet = write.operation == "CREATE" and write.obj["spec"]["signerName"] in _KUBELET_SIGNERS
    if for_kubelet and subject_values(write.obj, NameOID.COMMON_NAME) != [NODE_PREFIX + node]:
        yield f"can only create a node CSR with CN={NODE_PREFIX}{node}"
