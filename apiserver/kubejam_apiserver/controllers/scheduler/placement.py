"""Whether a pod may run on a node: its node selector, required node affinity and tolerations."""

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.summaries import Node
from kubejam_apiserver.resources.kinds.scheduling import REQUIRED
from kubejam_apiserver.resources.taints import UNSCHEDULABLE, tolerated
from kubejam_wire.kube.objects import Object, dig


class Placement:
    def __init__(self, pod_spec: Object) -> None:
        self._tolerations = pod_spec.get("tolerations", ())
        self._selector = selectors.from_label_selector({"matchLabels": pod_spec.get("nodeSelector")})
        required = dig(pod_spec, "affinity", "nodeAffinity", REQUIRED)
        self._terms = required and [
            (
                selectors.from_expressions(term.get("matchExpressions")),
                selectors.from_expressions(term.get("matchFields")),
            )
            for term in required["nodeSelectorTerms"] or ()
        ]

    def obstacle(self, node: Node, effects: tuple[str, ...] = ("NoSchedule", "NoExecute")) -> str | None:
        """Why not, in the scheduler's words."""
        cordon = {"key": UNSCHEDULABLE, "effect": "NoSchedule"}
        if node.spec.unschedulable and not tolerated(cordon, self._tolerations):
            return "node(s) were unschedulable"
        for taint in node.spec.taints:
            if taint["effect"] in effects and not tolerated(taint, self._tolerations):
                return f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"
        return None if self._selects(node) else "node(s) didn't match Pod's node affinity/selector"

    def _selects(self, node: Node) -> bool:
        labels, fields = node.metadata.labels, {"metadata.name": node.metadata.name}
        return selectors.all_hold(self._selector, labels) and (
            self._terms is None
            or any(
                (on_labels or on_fields)
                and selectors.all_hold(on_labels, labels)
                and selectors.all_hold(on_fields, fields)
                for on_labels, on_fields in self._terms
            )
        )
