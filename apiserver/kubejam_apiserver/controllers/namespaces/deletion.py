"""Empties a namespace that is being deleted, its pods first, and then removes its finalizer."""

from collections import Counter
from functools import partial

import msgspec

from kubejam_apiserver.controllers.actions import delete, edit
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Key, Meta, Summary
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds.cluster import CONTENT_FINALIZER
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.objects import Object

_summarize = msgspec.json.Decoder(Summary).decode

_WHEN_ALL_IS_WELL = {
    "NamespaceDeletionDiscoveryFailure": ("ResourcesDiscovered", "All resources successfully discovered"),
    "NamespaceDeletionGroupVersionParsingFailure": (
        "ParsedGroupVersions",
        "All legacy kube types successfully parsed",
    ),
    "NamespaceDeletionContentFailure": (
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
    ),
    "NamespaceContentRemaining": ("ContentRemoved", "All content successfully removed"),
    "NamespaceFinalizersRemaining": ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
}


class NamespaceDeletion(Controller):
    async def start(self) -> None:
        self._namespaces = await self.env.informer("namespaces", Summary)
        self._terminating: set[str] = set()
        self._queue = self.env.queue(self._empty, CONCURRENT_SYNCS)
        self._namespaces.subscribe(self._on_namespace)
        self.env.registry.observe(self._follow)

    def _follow(self, collection: Collection) -> None:
        if collection.resource.namespaced and collection.resource.rules.cached:
            self.env.follow(collection, self._on_content)

    def _on_namespace(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        if new is None:
            self._terminating.discard(key[1])
        elif new.metadata.deletion_timestamp and key[1] not in self._terminating:
            self._terminating.add(key[1])
            self._queue.add(key[1])

    def _on_content(self, event_type: str, record: Record) -> None:
        if event_type == "DELETED" and record.namespace in self._terminating:
            self._queue.add(record.namespace)

    async def _empty(self, namespace: str) -> None:
        if namespace not in self._terminating:
            return
        collections = [each for each in self.env.registry.opened() if each.resource.namespaced]
        collections.sort(key=lambda each: each.resource.name != "pods")
        refusals: list[StatusError] = []
        remaining: dict[str, list[Meta]] = {}
        for collection in collections:
            try:
                for summary in await _contents(collection, namespace):
                    if not summary.metadata.deletion_timestamp:
                        await delete(collection, summary)
            except StatusError as error:  # A webhook may refuse one kind, and the others still go.
                refusals.append(error)
            if left := await _contents(collection, namespace):
                resource = collection.resource
                remaining[f"{resource.plural}.{resource.group}"] = [summary.metadata for summary in left]
                if resource.name == "pods":  # They must not outlive the NetworkPolicies that confine them.
                    break
        self._queue.pace(namespace, sum(map(len, remaining.values())))
        key = "", namespace
        await edit(self._namespaces.collection, key, partial(_report, remaining, refusals), "status")
        if refusals:
            raise refusals[0]
        if not remaining:
            await edit(self._namespaces.collection, key, _finalize, "finalize")
        elif any(not meta.deletion_timestamp for left in remaining.values() for meta in left):
            self._queue.add_after(namespace, 1)  # It was admitted just before the deletion began.


async def _contents(collection: Collection, namespace: str) -> list[Summary]:
    page = await collection.storage.page(Selection(collection.resource.rules, namespace), ListOptions())
    return [_summarize(record.value) for record in page.records]


def _report(remaining: dict[str, list[Meta]], refusals: list[StatusError], namespace: Object) -> None:
    finalizers = Counter(name for left in remaining.values() for meta in left for name in meta.finalizers)
    problems = {
        "NamespaceDeletionContentFailure": (
            "ContentDeletionFailed",
            f"Failed to delete all resource types, {len(refusals)} remaining",
            map(str, refusals),
        ),
        "NamespaceContentRemaining": (
            "SomeResourcesRemain",
            "Some resources are remaining",
            (f"{name} has {len(left)} resource instances" for name, left in remaining.items()),
        ),
        "NamespaceFinalizersRemaining": (
            "SomeFinalizersRemain",
            "Some content in the namespace has finalizers remaining",
            (f"{name} in {count} resource instances" for name, count in finalizers.items()),
        ),
    }
    for kind, (reason, message) in _WHEN_ALL_IS_WELL.items():
        bad_reason, summary, details = problems.get(kind, ("", "", ()))
        if listed := ", ".join(sorted(details)):
            set_condition(
                namespace["status"], kind, "True", reason=bad_reason, message=f"{summary}: {listed}"
            )
        else:
            set_condition(namespace["status"], kind, "False", reason=reason, message=message)


def _finalize(namespace: Object) -> None:
    finalizers = namespace["spec"].get("finalizers", ())
    namespace["spec"]["finalizers"] = [name for name in finalizers if name != CONTENT_FINALIZER]
