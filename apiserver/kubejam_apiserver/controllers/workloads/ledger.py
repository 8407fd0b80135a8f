"""What a controller knows about the pods of one owner, kept so that a change costs O(log n).

The owner's pods are divided into units. A unit is a pod, or for a DaemonSet a node. The controller
files each unit in groups such as "ready" or "outdated", and files it again only when it has
changed. A sync then reads the size or the first members of a group, and never walks all the pods.
"""

import heapq
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

from sortedcontainers import SortedList

from kubejam_wire.kube.ratelimit import Backoff

_AFTER_REJECTION = Backoff(1, 300)
_NO_MEMBERS = SortedList()


@dataclass(slots=True)
class _Rejections:
    count: int = 0
    latest: float = 0
    replaced: bool = True


class Ledger:
    def __init__(self) -> None:
        self.basis: object = None
        """The parts of the owner that its units' groups depend on."""
        self.stale: set[str] = set()
        """The units that must be filed again."""
        self.generation = 0
        """The owner's generation at the last sync that handled a change of its spec."""
        self.written = 0
        """The revision of the last write to a pod, which the informer must have seen before a sync."""
        self._groups: dict[Hashable, SortedList] = {}
        self._filed: dict[str, tuple[Any, Collection[Hashable]]] = {}
        self._reminders: list[tuple[float, str]] = []
        self._rejections: dict[str, _Rejections] = {}

    def __getitem__(self, group: Hashable) -> SortedList:
        """Return a group's members in ascending order."""
        return self._groups.get(group, _NO_MEMBERS)

    def count(self, group: Hashable) -> int:
        return len(self[group])

    def file(self, unit: str, member: Any = None, groups: Collection[Hashable] = ()) -> None:
        """Put a unit into these groups and no others. `member` stands for it there, and sets its order."""
        old_member, old_groups = self._filed.pop(unit, (None, ()))
        for group in old_groups:
            self._groups[group].remove(old_member)
            if not self._groups[group]:
                del self._groups[group]
        for group in groups:
            if group not in self._groups:
                self._groups[group] = SortedList()
            self._groups[group].add(member)
        if groups:
            self._filed[unit] = member, groups

    def rebase(self, basis: object) -> None:
        """Mark every unit as stale, because what its groups depend on has changed."""
        self.basis = basis
        self.stale.update(self._filed)

    def remind(self, unit: str, moment: float) -> None:
        """Make a unit stale again at a later time."""
        heapq.heappush(self._reminders, (moment, unit))

    def collect_reminders(self, now: float) -> None:
        while self._reminders and self._reminders[0][0] <= now:
            self.stale.add(heapq.heappop(self._reminders)[1])

    def next_reminder(self) -> float | None:
        return self._reminders[0][0] if self._reminders else None

    def note_rejection(self, slot: str, now: float) -> None:
        """Note that a pod was lost before it was ever of use. Pods that are lost together count once."""
        rejections = self._rejections.setdefault(slot, _Rejections())
        if rejections.replaced:
            self._rejections[slot] = _Rejections(rejections.count + 1, now, replaced=False)

    def note_creation(self, slot: str, revision: int) -> None:
        self.written = revision
        if slot in self._rejections:
            self._rejections[slot].replaced = True

    def forget_rejections(self, slot: str | None = None) -> None:
        if slot is None:
            self._rejections.clear()
        else:
            self._rejections.pop(slot, None)

    def replacement_delay(self, slot: str, now: float) -> float:
        """Return how long a slot must stay empty. Its first replacement is immediate."""
        rejections = self._rejections.get(slot)
        if rejections is None or rejections.count < 2:
            return 0
        return max(0, rejections.latest + _AFTER_REJECTION.delay(rejections.count - 2) - now)
