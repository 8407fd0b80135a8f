"""Pod affinity, pod anti-affinity and topology spread: the rules about where other pods are.

A domain is a value of the topology key, such as one zone, with all the nodes that have that value.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from kubejam_apiserver.controllers.scheduler.placement import Obstacle, Placement
from kubejam_apiserver.controllers.scheduler.usage import Term, Usage
from kubejam_apiserver.controllers.summaries import PREFERRED, REQUIRED, Key, Meta, Node
from kubejam_wire.kube.objects import Object, dig

_SPREAD = "node(s) didn't match pod topology spread constraints"
_UNLABELED = Obstacle((f"{_SPREAD} (missing required label)",))
_SKEWED = Obstacle((_SPREAD,), "pods", True)
_NO_AFFINITY = Obstacle(("node(s) didn't match pod affinity rules",), "pods")
_REPELS = Obstacle(("node(s) didn't match pod anti-affinity rules",), "pods", True)
_IS_REPELLED = Obstacle(("node(s) didn't satisfy existing pods anti-affinity rules",), "pods", True)


class _Domains(NamedTuple):
    topology_key: str
    pods: Counter[str]

    def pods_near(self, node: Node) -> int:
        domain = node.metadata.labels.get(self.topology_key)
        return 0 if domain is None else self.pods[domain]


def has_topology_rules(spec: Object) -> bool:
    affinity = spec.get("affinity", {})
    return "topologySpreadConstraints" in spec or "podAffinity" in affinity or "podAntiAffinity" in affinity


class Topology:
    """Counts the pods that matter to one pod, and then judges nodes by those counts."""

    def __init__(
        self, meta: Meta, spec: Object, placement: Placement, nodes: Mapping[Key, Node], usage: Usage
    ) -> None:
        self._nodes = nodes
        self._usage = usage
        affinity = spec.get("affinity", {})

        wanted = [Term.of(term, meta) for term in dig(affinity, "podAffinity", REQUIRED) or ()]
        self._wanted = [self._domains(term) for term in wanted]
        # The first of a group of pods that want each other must be able to start the group.
        is_first = not any(domains.pods for domains in self._wanted)
        self._starts_group = is_first and all(usage.matches(term, meta) for term in wanted)

        avoided = (Term.of(term, meta) for term in dig(affinity, "podAntiAffinity", REQUIRED) or ())
        self._avoided = [(self._domains(term), _REPELS) for term in avoided]
        for term, census in usage.repelling.items():
            if usage.matches(term, meta):
                self._avoided.append((self._domains(term, census), _IS_REPELLED))

        self._weighted = [
            (sign * entry["weight"], self._domains(Term.of(entry["podAffinityTerm"], meta)))
            for sign, kind in ((1, "podAffinity"), (-1, "podAntiAffinity"))
            for entry in dig(affinity, kind, PREFERRED) or ()
        ]

        self._limited: list[tuple[_Domains, int]] = []
        """Each hard spread constraint's domains, with the most pods that a domain may have now."""
        self._spread: list[_Domains] = []
        constraints = spec.get("topologySpreadConstraints", ())
        for constraint in constraints:
            term = Term.of(constraint, meta)
            mode = constraint["whenUnsatisfiable"]
            keys = {each["topologyKey"] for each in constraints if each["whenUnsatisfiable"] == mode}
            domains = self._eligible_domains(term, constraint, keys, placement)
            if mode == "DoNotSchedule":
                has_enough = len(domains.pods) >= constraint.get("minDomains", 1)
                fewest = min(domains.pods.values()) if has_enough else 0
                self._limited.append((domains, fewest + constraint["maxSkew"] - usage.matches(term, meta)))
            else:
                self._spread.append(domains)

    def obstacle(self, node: Node) -> Obstacle | None:
        labels = node.metadata.labels
        for domains, most in self._limited:
            if domains.topology_key not in labels:
                return _UNLABELED
            if domains.pods_near(node) > most:
                return _SKEWED
        for domains in self._wanted:
            if domains.topology_key not in labels or not (self._starts_group or domains.pods_near(node)):
                return _NO_AFFINITY
        return next((obstacle for domains, obstacle in self._avoided if domains.pods_near(node)), None)

    def attraction(self, node: Node) -> float:
        """Return the weight of the preferred affinity near a node, less that of preferred anti-affinity."""
        return sum(weight * domains.pods_near(node) for weight, domains in self._weighted)

    def crowding(self, node: Node) -> float | None:
        """Return the pods near a node that soft spread constraints count, or None if there are none."""
        if not self._spread:
            return None
        return sum(
            domains.pods_near(node)
            if domains.topology_key in node.metadata.labels
            else domains.pods.total() + 1
            for domains in self._spread
        )

    def _domains(self, term: Term, census: Counter[str] | None = None) -> _Domains:
        pods = Counter[str]()
        for name, count in (self._usage.census(term) if census is None else census).items():
            node = self._nodes.get(("", name))
            if node is not None and term.topology_key in node.metadata.labels:
                pods[node.metadata.labels[term.topology_key]] += count
        return _Domains(term.topology_key, pods)

    def _eligible_domains(
        self, term: Term, constraint: Object, keys: set[str], placement: Placement
    ) -> _Domains:
        """Count over the nodes that a spread constraint takes into account. Empty domains are listed too."""
        census = self._usage.census(term)
        honors_affinity = constraint.get("nodeAffinityPolicy", "Honor") == "Honor"
        honors_taints = constraint.get("nodeTaintsPolicy") == "Honor"
        pods = Counter[str]()
        for (_, name), node in self._nodes.items():
            if not keys <= node.metadata.labels.keys() or (honors_affinity and not placement.selects(node)):
                continue
            if not (honors_taints and placement.repulsion(node)):
                pods[node.metadata.labels[term.topology_key]] += census[name]
        return _Domains(term.topology_key, pods)
