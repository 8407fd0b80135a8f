"""A NodeSelector, as the node affinity of a pod or of a volume has it."""

from collections.abc import Iterable

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.summaries import Node
from kubejam_wire.kube.objects import Object


class NodeSelector:
    """Matches a node that meets all the requirements of any one term. An empty term matches none."""

    def __init__(self, terms: Iterable[Object] | None) -> None:
        self.terms = [
            (
                selectors.from_expressions(term.get("matchExpressions")),
                selectors.from_expressions(term.get("matchFields")),
            )
            for term in terms or ()
        ]

    def matches(self, node: Node) -> bool:
        fields = {"metadata.name": node.metadata.name}
        return any(
            (on_labels or on_fields)
            and selectors.all_hold(on_labels, node.metadata.labels)
            and selectors.all_hold(on_fields, fields)
            for on_labels, on_fields in self.terms
        )
