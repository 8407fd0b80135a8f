"""What the pods on each node use, and where the pods are that a selector matches."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.informer import Informer
from kubejam_apiserver.controllers.queue import K
from kubejam_apiserver.controllers.summaries import REQUIRED, Key, Meta, Summary
from kubejam_apiserver.pod_resources import pod_resources
from kubejam_apiserver.selectors import Requirements
from kubejam_wire.kube.objects import Object, dig

_CENSUSES_KEPT = 256
_NO_REQUESTS = Counter[str]()


class HostPort(NamedTuple):
    ip: str
    protocol: str
    number: int

    def conflicts_with(self, other: "HostPort") -> bool:
        same_ip = self.ip == other.ip or "0.0.0.0" in (self.ip, other.ip)
        return same_ip and (self.protocol, self.number) == (other.protocol, other.number)


class Term(NamedTuple):
    """The pods that an affinity term or a spread constraint is about, and the label that groups nodes."""

    topology_key: str
    labels: Requirements | None
    """None matches no pod."""
    namespaces: tuple[str, ...]
    namespace_labels: Requirements | None = None
    counts_terminating: bool = True

    @classmethod
    def of(cls, term: Object, pod: Meta) -> "Term":
        """Read an affinity term, or a spread constraint, of a pod."""
        labels = None
        if (selector := term.get("labelSelector")) is not None:
            labels = selectors.from_label_selector(selector)
            for keys, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
                present = (key for key in term.get(keys, ()) if key in pod.labels)
                labels += tuple(selectors.Requirement(key, operator, (pod.labels[key],)) for key in present)
        by_label = term.get("namespaceSelector")
        namespaces = tuple(term.get("namespaces") or ([pod.namespace] if by_label is None else ()))
        namespace_labels = None if by_label is None else selectors.from_label_selector(by_label)
        return cls(term.get("topologyKey", ""), labels, namespaces, namespace_labels, "maxSkew" not in term)


class Demands(NamedTuple):
    """What a pod takes from its node, and asks of its neighbours."""

    meta: Meta
    priority: int
    requests: Counter[str]
    host_ports: tuple[HostPort, ...]
    repels: tuple[Term, ...]

    @classmethod
    def of(cls, meta: Meta, spec: Object) -> "Demands":
        if "containers" not in spec:  # Without full scheduling, a pod takes only a place.
            return cls(meta, 0, _NO_REQUESTS, (), ())
        repels = tuple(
            Term.of(term, meta) for term in dig(spec, "affinity", "podAntiAffinity", REQUIRED) or ()
        )
        return cls(meta, spec.get("priority", 0), pod_resources(spec), tuple(_host_ports(spec)), repels)


@dataclass(slots=True)
class NodeUsage:
    pods: dict[Key, Demands] = field(default_factory=dict)
    requests: Counter[str] = field(default_factory=Counter)
    host_ports: Counter[HostPort] = field(default_factory=Counter)
    controllers: Counter[str] = field(default_factory=Counter)
    """The number of pods by the UID of their controller."""


class Usage:
    def __init__(self, namespaces: Informer[Summary]) -> None:
        self.nodes: defaultdict[str, NodeUsage] = defaultdict(NodeUsage)
        self.repelling: dict[Term, Counter[str]] = {}
        """For each required anti-affinity term, how many pods on each node have it."""
        self.priorities = Counter[int]()
        self._namespaces = namespaces
        self._node_of: dict[Key, str] = {}
        self._censuses: OrderedDict[Term, Counter[str]] = OrderedDict()
        namespaces.subscribe(lambda key, old, new: self._censuses.clear())

    def place_of(self, key: Key) -> tuple[str, Demands] | None:
        node = self._node_of.get(key)
        return None if node is None else (node, self.nodes[node].pods[key])

    def move(self, key: Key, place: tuple[str, Demands] | None) -> None:
        """Count a pod on this node with these demands, or with None on no node."""
        before = self.place_of(key)
        if before is not None and before != place:
            self._count(*before, -1)
            del self._node_of[key], self.nodes[before[0]].pods[key]
            if not self.nodes[before[0]].pods:
                del self.nodes[before[0]]
        if place is not None:
            self._node_of[key], self.nodes[place[0]].pods[key] = place
            if place != before:
                self._count(*place, 1)

    def on(self, node: str) -> NodeUsage:
        return self.nodes.get(node) or NodeUsage()

    def census(self, term: Term) -> Counter[str]:
        """Return how many pods on each node a term matches. It is counted once, and then kept current."""
        if (census := self._censuses.pop(term, None)) is None:
            placed = ((node, pod) for node, usage in self.nodes.items() for pod in usage.pods.values())
            census = Counter(node for node, pod in placed if self.matches(term, pod.meta))
        self._censuses[term] = census
        if len(self._censuses) > _CENSUSES_KEPT:
            self._censuses.popitem(last=False)
        return census

    def matches(self, term: Term, pod: Meta) -> bool:
        if term.labels is None or (pod.deletion_timestamp and not term.counts_terminating):
            return False
        if pod.namespace not in term.namespaces:
            namespace = self._namespaces.objects.get(("", pod.namespace))
            if term.namespace_labels is None or namespace is None:
                return False
            if not selectors.all_hold(term.namespace_labels, namespace.metadata.labels):
                return False
        return selectors.all_hold(term.labels, pod.labels)

    def _count(self, node: str, pod: Demands, sign: int) -> None:
        usage = self.nodes[node]
        _adjust(self.priorities, pod.priority, sign)
        for resource, amount in pod.requests.items():
            usage.requests[resource] += sign * amount
        for port in pod.host_ports:
            _adjust(usage.host_ports, port, sign)
        if controller := pod.meta.controller:
            _adjust(usage.controllers, controller.uid, sign)
        for term in pod.repels:
            _adjust(self.repelling.setdefault(term, Counter()), node, sign)
            if not self.repelling[term]:
                del self.repelling[term]
        for term, census in self._censuses.items():
            if self.matches(term, pod.meta):
                _adjust(census, node, sign)


def _adjust(counter: Counter[K], key: K, change: int) -> None:
    counter[key] += change
    if not counter[key]:
        del counter[key]


def _host_ports(spec: Object) -> Iterator[HostPort]:
    sidecars = (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    for container in (*spec.get("containers", ()), *sidecars):
        for port in container.get("ports", ()):
            if port.get("hostPort"):
                yield HostPort(port.get("hostIP") or "0.0.0.0", port.get("protocol", "TCP"), port["hostPort"])
