"""Spreads endpoints over EndpointSlices. An endpoint stays in its slice, so a change rewrites only one."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from kubejam_apiserver.controllers.actions import controller_reference, create, delete, edit, fetch, key_of
from kubejam_apiserver.controllers.informer import Informer
from kubejam_apiserver.controllers.services.backends import Port, port_objects
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import Object, dig

SLICES = "endpointslices.discovery.k8s.io"

Group = tuple[str, tuple[Port, ...]]
"""An address type and some ports. Only the endpoints of one group can share a slice."""
Groups = dict[Group, list[Object]]

_SERVICE_NAME = "kubernetes.io/service-name"
_MANAGED_BY = "endpointslice.kubernetes.io/managed-by"


@dataclass(slots=True)
class _Slice:
    summary: Summary
    stored: Object
    group: Group
    endpoints: list[Object]


class SliceWriter:
    def __init__(self, slices: Informer[Summary], manager: str, most_endpoints: int) -> None:
        self._slices = slices
        self._manager = manager
        self._most_endpoints = most_endpoints

    def service_of(self, summary: Summary) -> Key | None:
        """Return the key of the Service that a slice belongs to, if this writer manages the slice."""
        labels = summary.metadata.labels
        is_ours = labels.get(_MANAGED_BY) == self._manager
        return (summary.metadata.namespace, labels.get(_SERVICE_NAME, "")) if is_ours else None

    async def delete_all(self, service: Key) -> None:
        for summary in self._slices_of(service):
            await delete(self._slices.collection, summary)

    async def write(self, owner: Object, labels: dict[str, str], groups: Groups) -> None:
        """Make the owner's slices hold exactly these endpoints. An empty group keeps one empty slice."""
        collection = self._slices.collection
        (namespace, name) = key_of(owner)
        meta = {
            "labels": labels | {_SERVICE_NAME: name, _MANAGED_BY: self._manager},
            "ownerReferences": [controller_reference(owner)],
        }
        unplaced = {
            group: {_identity(each): each for each in endpoints} for group, endpoints in groups.items()
        }
        slices = []
        for summary in self._slices_of((namespace, name)):
            if stored := await fetch(collection, summary.metadata.key):
                group = stored["addressType"], ports_of(stored)
                wanted = unplaced.get(group, {})
                listed = map(_identity, stored.get("endpoints") or ())
                slices.append(_Slice(summary, stored, group, [wanted.pop(e) for e in listed if e in wanted]))

        homeless = dict.fromkeys(groups)
        for each in slices:
            if each.group not in groups:  # The slice is reused for another group of its address type.
                covered = {other.group for other in slices}
                uncovered = (g for g in groups if g[0] == each.group[0] and g not in covered)
                each.group = next(uncovered, each.group)
            each.endpoints += self._take(unplaced.get(each.group, {}), len(each.endpoints))
            is_placeholder = each.group in homeless and not groups[each.group]
            if not each.endpoints and not is_placeholder:
                await delete(collection, each.summary)
                continue
            homeless.pop(each.group, None)
            fill = partial(_fill, meta, each.group[1], each.endpoints)
            if collection.decode(fill(dict(each.stored))) != each.stored:
                await edit(collection, each.summary.metadata.key, fill)

        for group, left in unplaced.items():
            while left or group in homeless:
                homeless.pop(group, None)
                blank = {"metadata": {"generateName": f"{name}-"}, "addressType": group[0]}
                await create(collection, namespace, _fill(meta, group[1], self._take(left, 0), blank))

    def _slices_of(self, service: Key) -> list[Summary]:
        found = self._slices.index(_by_service)[self._manager, *service].values()
        return [summary for summary in found if not summary.metadata.deletion_timestamp]

    def _take(self, endpoints: dict[Hashable, Object], present: int) -> list[Object]:
        """Remove and return as many endpoints as a slice has room for."""
        taken = list(islice(endpoints, max(0, self._most_endpoints - present)))
        return [endpoints.pop(each) for each in taken]


def _by_service(summary: Summary) -> list[Hashable]:
    labels = summary.metadata.labels
    return [(labels.get(_MANAGED_BY), summary.metadata.namespace, labels.get(_SERVICE_NAME))]


def _identity(endpoint: Object) -> Hashable:
    return tuple(endpoint.get("addresses") or ()), dig(endpoint, "targetRef", "name")


def ports_of(stored: Object) -> tuple[Port, ...]:
    ports = stored.get("ports") or ()
    return tuple(
        (p.get("name", ""), p.get("port"), p.get("protocol", "TCP"), p.get("appProtocol")) for p in ports
    )


def _fill(meta: Object, ports: tuple[Port, ...], endpoints: list[Object], target: Object) -> Object:
    target["metadata"] = target["metadata"] | meta
    target["ports"] = port_objects(ports) or None
    target["endpoints"] = endpoints or None
    return target
