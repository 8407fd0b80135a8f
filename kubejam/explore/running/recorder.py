"""Records the store's changes and the controller's requests, and lets a fault step in at a write.

A request is served by one task, from the filter through admission to the commit, during which the
store calls its watchers. So the current task tells whose write a change is.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import msgspec

from kubejam.explore.ignoring import BACKGROUND, LOCKS, Ignored
from kubejam.explore.judging.fields import changed_fields
from kubejam.explore.running.activity import Activity
from kubejam.explore.trace import Actor, Change, Moment, MomentKind, Ref, Trace, Write
from kubejam_apiserver.codecs.media import PROTOBUF
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.layout import everything_in
from kubejam_apiserver.users import ADMIN
from kubejam_base import realtime
from kubejam_etcdshim import api as etcd
from kubejam_wire.kube.objects import Object

_READS = ("get", "list", "watch")
_MOST_MOMENTS = 5000


class WriteHooks:
    async def before_commit(self, write: Write) -> None:
        """The write has passed admission. Raise StatusError to refuse it."""

    def after_commit(self, write: Write, request: Request) -> None:
        """The write is in the store, and its reply has not been sent."""


@dataclass(slots=True)
class _Call:
    request: Request
    write: Write | None = None
    committed: bool = False


class Recorder(Plugin):
    OPERATIONS = ("CREATE", "UPDATE", "DELETE")

    def __init__(self, server: ControlPlane, user: str, ignored: Ignored, activity: Activity) -> None:
        """`user` is the name under which the controller, and nothing else, makes its requests."""
        self.trace = Trace()
        self.step = 0
        self.hooks = WriteHooks()
        self.objects: dict[Ref, Object] = {}
        self.connected = asyncio.Event()
        """While it is clear, the controller's requests wait, except those that keep it the leader."""
        self.connected.set()
        self._server = server
        self._user = user
        self._ignored = ignored
        self._activity = activity
        self._began = realtime.monotonic()
        self._calls: dict[object, _Call] = {}
        self._node_tasks: WeakSet[Any] = WeakSet()
        self._workload_tasks: WeakSet[Any] = WeakSet()
        self._unlocking: dict[bytes, etcd.Put | etcd.Delete] = {}
        everything = everything_in(server.settings.etcd.prefix)
        self._prefix = everything.key
        self.on_events([etcd.Event(kv, None) for kv in server.store.store.range(everything).kvs], 0)
        server.store.watch(everything.key, everything.end, 0, self)
        server.add_filter(self._filter)
        for instance in {server.cluster.own, *server.cluster.instances}:
            instance.backend.registry.admission.extend([self])

    def note(self, kind: MomentKind, text: str) -> Moment:
        """Add a line to the timeline."""
        moment = Moment(realtime.monotonic() - self._began, kind, text)
        if len(self.trace.timeline) < _MOST_MOMENTS or kind in ("step", "fault"):
            self.trace.timeline.append(moment)
        return moment

    def release_locks(self) -> None:
        """Undo the controller's writes to Leases, so that its next process becomes the leader at once."""
        for operation in self._unlocking.values():
            self._server.store.commit((), [operation])
        self._unlocking.clear()

    async def _filter(self, proceed: Handler, request: Request) -> None:
        task = asyncio.current_task()
        if request.caller.name != self._user:
            if request.header("user-agent").startswith("kubelet/"):
                self._node_tasks.add(task)
            await proceed(request)
            return
        self._activity.has_connected = True
        group = request.api_version.rpartition("/")[0]
        resource = f"{request.plural}.{group}".rstrip(".")
        self._calls[task] = _Call(request)
        try:
            if request.plural and resource not in BACKGROUND:
                await self._serve(proceed, request, Ref(resource, request.namespace, request.name))
            else:
                await proceed(request)
        finally:
            del self._calls[task]

    async def _serve(self, proceed: Handler, request: Request, ref: Ref) -> None:
        await self.connected.wait()
        call = self._calls[asyncio.current_task()]
        is_read = request.verb in _READS
        version = request.query.get("resourceVersion")
        if is_read:
            self.trace.read.add(ref.resource)
            if version == "0":
                self.trace.read_from_cache.add(ref.resource)
        text = f"{request.verb} {ref} {request.subresource}".strip()
        moment = self.note("read" if is_read else "write", f"{text} at version 0" if version == "0" else text)
        moment.outcome = "no reply"
        try:
            with self._activity.serving(request, ref, is_read=is_read):
                await proceed(request)
        except StatusError as error:
            moment.outcome = f"{error.code} {error.reason}"
            raise
        else:
            if request.verb == "watch" and request.exchange.ended:
                moment.outcome = "expired"
            elif not (call.committed and request.exchange.gate):  # A gate withholds the reply.
                moment.outcome = str(request.exchange.status)
        finally:
            if call.write and request.verb == "create" and not ref.name:
                moment.text = f"create {call.write.ref}"

    async def validate(self, attributes: Attributes) -> None:
        task = asyncio.current_task()
        call = self._calls.get(task)
        if call is None:
            if attributes.user.name == ADMIN.name and task not in self._node_tasks:
                self._workload_tasks.add(task)
        elif not (call.committed or attributes.dry_run):
            call.write = await self._as_write(call.request, attributes)
            if call.write is not None:
                await self.hooks.before_commit(call.write)

    async def _as_write(self, request: Request, attributes: Attributes) -> Write | None:
        """Describe what a request is about to do, or return None if that is nothing that counts."""
        resource = attributes.resource.name
        ref = Ref(resource, attributes.namespace if attributes.resource.namespaced else "", attributes.name)
        old = self._ignored.remove_from(attributes.old or {}, resource, ref.name)
        new = self._ignored.remove_from(attributes.obj, resource, ref.name)
        if old is None or new is None:
            return None
        fields = frozenset(changed_fields(old, new) if attributes.operation == "UPDATE" else ())
        changes_something = {
            "CREATE": bool(attributes.subresource) or ref not in self.objects,
            "UPDATE": bool(fields),
            "DELETE": "deletionTimestamp" not in old["metadata"],
        }
        if not changes_something[attributes.operation]:
            return None
        if attributes.operation == "CREATE" and (prefix := new["metadata"].get("generateName")):
            ref = ref._replace(name=f"{prefix}*")
        conditional = attributes.operation != "CREATE" and (
            b"resourceVersion" in await request.exchange.body()
            or (request.verb == "update" and request.content_type == PROTOBUF)
        )
        position = len(self.trace.changes)
        return Write(self.step, request.verb, ref, attributes.subresource, fields, conditional, position)

    # The store calls the methods below.

    def on_events(self, events: Sequence[etcd.Event], revision: int) -> None:
        task = asyncio.current_task()
        call = self._calls.get(task)
        actor: Actor = "controller" if call else "workload" if task in self._workload_tasks else "cluster"
        for event in events:
            resource, *rest = event.kv.key.removeprefix(self._prefix).decode().split("/")
            if resource in LOCKS and call:
                key = event.kv.key
                undo = etcd.Put(key, event.previous.value) if event.previous else etcd.Delete(key)
                self._unlocking.setdefault(key, undo)
            elif rest and resource not in BACKGROUND:
                ref = Ref(resource, rest[0] if len(rest) > 1 else "", rest[-1])
                if self._record(actor, ref, event) and call and call.write and not call.committed:
                    call.committed = True
                    self.hooks.after_commit(call.write, call.request)
                    self.trace.writes.append(call.write)

    def on_cancel(self, error: etcd.EtcdError) -> None:
        """The built-in store ends only a watch that starts in the past."""

    def _record(self, actor: Actor, ref: Ref, event: etcd.Event) -> bool:
        old = self.objects.get(ref)
        new = None
        if not event.deleted:
            new = self._ignored.remove_from(msgspec.json.decode(event.kv.value), ref.resource, ref.name)
        if new == old:
            return False
        if new is None:
            del self.objects[ref]
        else:
            self.objects[ref] = new
        change = Change(self.step, actor, ref, old, new)
        self.trace.changes.append(change)
        self._activity.note_change(change)
        return True
