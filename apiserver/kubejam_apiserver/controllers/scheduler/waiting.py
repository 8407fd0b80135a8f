"""The pods that have no node yet: those to try next, and those that are parked because none fits.

Parked pods that ask for the same things form one group, and only a group's first pod is tried
again. That happens only after a change that could help it, and if only nodes stood in its way, it
is tried only against those that have changed. A long backlog therefore costs nothing while it waits.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count

from kubejam_apiserver.controllers.summaries import Key


@dataclass(slots=True, eq=False)
class Group:
    shape: bytes
    priority: int
    pods: OrderedDict[Key, None] = field(default_factory=OrderedDict)
    message: str = ""
    """Why no node fits. It is empty while the pods only wait for their volumes to be bound."""
    node_changes: int = 0
    """How many changes to nodes the scheduler had seen when it wrote the message."""
    changed_nodes: set[str] | None = None
    """The nodes that may fit by now. None stands for all."""
    topics: Iterable[Hashable] = ()


class WaitingPods:
    def __init__(self, on_ready: Callable[[], object]) -> None:
        self._on_ready = on_ready
        self._heap: list[tuple[int, int, Key]] = []
        self._ready: set[Key] = set()
        self._arrivals = count()
        self._groups: dict[bytes, Group] = {}
        self._group_of: dict[Key, Group] = {}
        self._listening: dict[Hashable, dict[Group, None]] = {}

    def push(self, key: Key, priority: int) -> None:
        if key not in self._ready:
            self._ready.add(key)
            heapq.heappush(self._heap, (-priority, next(self._arrivals), key))
            self._on_ready()

    def pop(self) -> Key | None:
        """Return the pod of the highest priority that has waited longest."""
        if not self._heap:
            return None
        key = heapq.heappop(self._heap)[2]
        self._ready.remove(key)
        if self._heap:
            self._on_ready()
        return key

    def group(self, shape: bytes) -> Group | None:
        return self._groups.get(shape)

    def park(self, key: Key, group: Group, topics: Iterable[Hashable]) -> None:
        """Park a pod. Its group is tried again when `wake` is called with one of the topics."""
        if self._group_of.get(key) is not group:
            self.unpark(key)
        self._stop_listening(group)
        self._groups[group.shape] = self._group_of[key] = group
        group.pods[key] = None
        group.topics = topics
        for topic in topics:
            self._listening.setdefault(topic, {})[group] = None

    def unpark(self, key: Key) -> None:
        """Take a pod out of its group, and give the next one its turn."""
        if group := self._group_of.pop(key, None):
            del group.pods[key]
            if not group.pods:
                self._stop_listening(group)
                del self._groups[group.shape]
            elif group.changed_nodes is None or group.changed_nodes:
                self.push(next(iter(group.pods)), group.priority)

    def wake(self, topic: Hashable, node: str | None = None) -> None:
        """Try again the groups that listen to a topic. Name the node if only that one has changed."""
        for group in self._listening.get(topic, ()):
            if node is None:
                group.changed_nodes = None
            elif group.changed_nodes is not None:
                group.changed_nodes.add(node)
            self.push(next(iter(group.pods)), group.priority)

    def _stop_listening(self, group: Group) -> None:
        for topic in group.topics:
            del self._listening[topic][group]
            if not self._listening[topic]:
                del self._listening[topic]
        group.topics = ()
