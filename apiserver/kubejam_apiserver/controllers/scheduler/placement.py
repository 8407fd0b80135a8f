"""Whether a node's labels, taints and cordon allow a pod. None of that depends on other pods."""

from typing import Literal, NamedTuple

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.node_selector import NodeSelector
from kubejam_apiserver.controllers.summaries import REQUIRED, Node
from kubejam_apiserver.resources.taints import NOT_READY, UNSCHEDULABLE, tolerated
from kubejam_wire.kube.objects import Object, dig

Cause = Literal["node", "pods", "volumes"]


class Obstacle(NamedTuple):
    """Why a pod cannot go to a node."""

    reasons: tuple[str, ...]
    """They are in the words of the real scheduler."""
    cause: Cause = "node"
    """What must change: the node or its own pods, pods anywhere, or volumes and claims."""
    preemption_may_help: bool = False


NOT_SELECTED = Obstacle(("node(s) didn't match Pod's node affinity/selector",))

_CORDONED = Obstacle(("node(s) were unschedulable",))
_TAINTED = Obstacle(("node(s) had untolerated taint(s)",))
# A Ready node takes pods even where no node lifecycle controller runs to remove this taint.
_FROM_ADMISSION = {"key": NOT_READY, "effect": "NoSchedule"}
_CORDON = {"key": UNSCHEDULABLE, "effect": "NoSchedule"}
_BLOCKING = ("NoSchedule", "NoExecute")


class Placement:
    def __init__(self, pod_spec: Object) -> None:
        self.tolerations = pod_spec.get("tolerations", ())
        self._labels = selectors.from_label_selector({"matchLabels": pod_spec.get("nodeSelector")})
        required = dig(pod_spec, "affinity", "nodeAffinity", REQUIRED)
        self._affinity = None if required is None else NodeSelector(required.get("nodeSelectorTerms"))

    def obstacle(self, node: Node, effects: tuple[str, ...] = _BLOCKING) -> Obstacle | None:
        return self.repulsion(node, effects) or (None if self.selects(node) else NOT_SELECTED)

    def repulsion(self, node: Node, effects: tuple[str, ...] = _BLOCKING) -> Obstacle | None:
        """Return the cordon or the taint that keeps the pod away."""
        if node.spec.unschedulable and not tolerated(_CORDON, self.tolerations):
            return _CORDONED
        taints = (taint for taint in node.spec.taints if taint["effect"] in effects)
        taints = (taint for taint in taints if taint != _FROM_ADMISSION or not node.ready)
        return None if all(tolerated(taint, self.tolerations) for taint in taints) else _TAINTED

    def selects(self, node: Node) -> bool:
        has_labels = selectors.all_hold(self._labels, node.metadata.labels)
        return has_labels and (self._affinity is None or self._affinity.matches(node))

    def possible_labels(self) -> list[tuple[str, str]] | None:
        """Return labels of which every selected node has at least one, or None if there is no such list."""
        alternatives = [self._labels]
        if not self._labels and self._affinity is not None:
            alternatives = [on_labels for on_labels, _ in self._affinity.terms]
        labels = []
        for requirements in alternatives:
            if (choice := next((each for each in requirements if each.operator == "In"), None)) is None:
                return None
            labels += [(choice.key, value) for value in choice.values]
        return labels
