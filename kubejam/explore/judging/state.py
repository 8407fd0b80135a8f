"""The state of a cluster, in a form that can be compared with that of another run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kubejam.explore.judging.fields import Fields, flatten
from kubejam.explore.judging.words import Vocabulary, words_in
from kubejam.explore.trace import CREATIONS, DELETIONS, Change, FieldPath, Ref
from kubejam_wire.kube.objects import Object

_ADDRESSES = {"pods": ("status", "podIP"), "services": ("spec", "clusterIP")}
_HARMFUL_TO_REPEAT = ("jobs.batch",)


class Member(NamedTuple):
    ref: Ref
    fields: Fields


def general_ref(ref: Ref, obj: Object, vocabulary: Vocabulary) -> Ref:
    """Return the name that an object has in every run."""
    prefix = obj["metadata"].get("generateName")
    name = f"{prefix}*" if prefix and ref.name[:-5] == prefix[:58] else ref.name
    return Ref(ref.resource, vocabulary.name(ref.namespace), vocabulary.name(name))


class State:
    """Objects whose names differ only in their random parts form a group, and have no order in it.

    A UID or a random name inside a value becomes a note of what it refers to. So a reference to an
    object that is gone, or that never was, differs from one to an object that exists.
    """

    def __init__(
        self, changes: Sequence[Change], vocabulary: Vocabulary, outdated_from: int | None = None
    ) -> None:
        """From the change at `outdated_from` on, the controller may have acted on an outdated view.

        An object that it creates then and that goes again is not counted. Neither, at any time, is
        one whose owners are already gone, since the garbage collector is there for that.
        """
        self.counts: Counter[tuple[Ref, FieldPath]] = Counter()
        self.written: set[Ref] = set()
        """The groups that the controller or the workload has written to."""
        self.managed: set[Ref] = set()
        """The groups in which the controller has created or removed an object."""
        self._vocabulary = vocabulary
        self._groups: defaultdict[Ref, dict[Ref, Object]] = defaultdict(dict)
        self._members: dict[Ref, list[Member]] = {}
        self._meanings: dict[str, str] = {}
        self._replay(changes, len(changes) if outdated_from is None else outdated_from)

    def members(self, group: Ref) -> list[Member]:
        if group not in self._members:
            objects = self._groups.get(group, {})
            self._members[group] = [Member(ref, flatten(obj, self._general)) for ref, obj in objects.items()]
        return self._members[group]

    def _general(self, text: str) -> str:
        return self._vocabulary.text(text, self._meanings.get)

    def _replay(self, changes: Sequence[Change], outdated_from: int) -> None:
        group_of: dict[Ref, Ref] = {}
        uids: set[str] = set()
        harmless: set[Ref] = set()
        for position, (_, actor, ref, old, new) in enumerate(changes):
            obj = new or old or {}
            uid = obj["metadata"].get("uid", "")
            if old is None:
                group_of[ref] = general_ref(ref, obj, self._vocabulary)
            group = group_of[ref]
            if actor != "cluster":
                self.written.add(group)
            if actor == "controller" and None in (old, new):
                self.managed.add(group)
            if old is None:
                uids.add(uid)
                self.counts[group, CREATIONS] += 1
                owners = {owner.get("uid") for owner in obj["metadata"].get("ownerReferences", ())}
                outdated = position >= outdated_from and ref.resource not in _HARMFUL_TO_REPEAT
                if outdated or (owners and owners.isdisjoint(uids)):
                    harmless.add(ref)
            if new is not None:
                self._groups[group][ref] = new
                self._note_address(ref, new)
                continue
            del self._groups[group][ref]
            uids.discard(uid)
            self._note_identity(ref, group, obj, "<the name of a deleted object>", "a deleted")
            if ref in harmless:
                harmless.remove(ref)
                self.counts[group, CREATIONS] -= 1
            else:
                self.counts[group, DELETIONS] += 1
        for group, objects in self._groups.items():
            for ref, obj in objects.items():
                self._note_identity(ref, group, obj, "*", "the")

    def _note_identity(self, ref: Ref, group: Ref, obj: Object, name_note: str, article: str) -> None:
        self._meanings |= dict.fromkeys(self._vocabulary.random_words(ref.name), name_note)
        kind = obj.get("kind", "object")
        self._meanings[obj["metadata"].get("uid", "")] = f"<the UID of {article} {kind} {group.name}>"

    def _note_address(self, ref: Ref, obj: Object) -> None:
        """Addresses are handed out in turn, so they depend on the order of events."""
        section, key = _ADDRESSES.get(ref.resource, ("", ""))
        if "." in (address := obj.get(section, {}).get(key, "")):
            self._meanings |= dict.fromkeys(words_in(address), "<an address>")
