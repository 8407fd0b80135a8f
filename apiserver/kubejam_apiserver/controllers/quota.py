"""Keeps the status of each ResourceQuota: its limits, and what the objects in its namespace use of them."""

from functools import partial

from kubejam_apiserver.controllers.actions import fetch, update_status
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.quotas import usage
from kubejam_apiserver.quotas.amounts import Amounts, add
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, pod_is_finished

_DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"
_RECOUNT_DELAY = 1.0
"""Admission charges a quota before the object is stored, so a count at once could miss that object."""
_RECOUNT_INTERVAL = 300.0
"""A pod that is stuck in deletion stops counting when its time is up, and no event says so."""


class _Quota(Summary, frozen=True):
    spec: Object
    status: Object


class ResourceQuotas(Controller):
    async def start(self) -> None:
        self._quotas = await self.env.informer("resourcequotas", _Quota)
        self._queue = self.env.queue(self._sync)
        self._quotas.subscribe(self._on_quota)
        self.env.registry.observe(self._on_open)

    def _on_quota(self, key: Key, old: _Quota | None, new: _Quota | None) -> None:
        if new is None:
            self._queue.cancel_timer(key)
        elif old is None or old.spec != new.spec or new.spec.get("hard") != new.status.get("hard"):
            self._queue.add(key)
        else:
            self._queue.cancel_timer(key)
            self._queue.add_after(key, _RECOUNT_DELAY)

    def _on_open(self, collection: Collection) -> None:
        name = collection.resource.name
        if name == _DEFINITIONS:
            self.env.follow(collection, self._on_definition)
        elif collection.resource.namespaced and collection.resource.rules.cached:
            self.env.follow(collection, partial(self._on_object, name))

    def _on_definition(self, event_type: str, record: Record) -> None:
        for key in self._quotas.objects:
            self._queue.add(key)

    def _on_object(self, resource: str, event_type: str, record: Record) -> None:
        """Admission has charged for what an object adds, so only what it gives back is counted at once."""
        for key, quota in self._quotas.in_namespace(record.namespace).items():
            if resource not in map(usage.counted_resource, quota.spec.get("hard", ())):
                continue
            if event_type == "DELETED" or (resource == "pods" and pod_is_finished(record.decode())):
                self._queue.add(key)
            elif event_type == "ADDED" or resource in usage.MEASURED:
                self._queue.add_after(key, _RECOUNT_DELAY)

    async def _sync(self, key: Key) -> None:
        if (quota := await fetch(self._quotas.collection, key)) is None:
            return
        hard = quota["spec"].get("hard", {})
        catalog = self.env.registry.catalog
        used: Amounts = {}
        examined = 0
        for resource in {usage.counted_resource(name) or "" for name in hard}:
            if resource in catalog and catalog[resource].rules.cached:
                records = self.env.registry.cached(resource, key[0])
                total = _total(quota, resource, records)
                used |= {
                    name: total.get(name, "0") for name in hard if usage.counted_resource(name) == resource
                }
                examined += len(records)
        self._queue.pace(key, examined)
        await update_status(self._quotas.collection, quota, {"hard": hard, "used": used})
        self._queue.add_after(key, _RECOUNT_INTERVAL)


def _total(quota: Object, resource: str, records: list[Record]) -> Amounts:
    if resource not in usage.MEASURED:
        return usage.counts(resource, 0 if usage.scopes_of(quota) else len(records))
    total: Amounts = {}
    for obj in map(Record.decode, records):
        if usage.in_scope(quota, resource, obj):
            add(total, usage.usage_of(resource, obj))
    return total
