"""The objects of one resource, and the phases that every write to them passes.

The phases are in the real server's order. The caller has already decoded the object.

| Phase                | Create                  | Update                  | Delete                   |
|----------------------|-------------------------|-------------------------|--------------------------|
| track ownership      | managedFields           | managedFields           |                          |
| mutating admission   | yes                     | yes                     | yes, with the old object |
| prepare              | name, UID, status       | what may not change     | preconditions            |
| validate             | the kind's rules        | the kind's rules        |                          |
| validating admission | yes                     | yes                     | yes, with the old object |
| commit               | if the name is free     | if nothing has changed  | mark it, or remove it    |

An update or a deletion commits only if the stored object has not changed since it was read.
Otherwise it starts again. An update that changes nothing is not committed.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from kubejam_apiserver import causes, names, status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.ownership import managers
from kubejam_apiserver.registry import deletion as deleting
from kubejam_apiserver.registry.admission import AdmissionChain, Attributes, Phase
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.resources.kinds import metadata
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import Reading
from kubejam_apiserver.storage.etcd import EtcdStorage
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, timestamp

if TYPE_CHECKING:
    from kubejam_apiserver.registry.converted import ConvertedRecord, ConvertedStorage

_NAME_ATTEMPTS = 8
_MAX_STORED_BYTES = 1536 << 10  # etcd's default limit on a request
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"
_SET_BY_SERVER = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")


class Written(NamedTuple):
    record: Record
    created: bool = False


class Deleted(NamedTuple):
    record: Record
    gone: bool


class Collection:
    def __init__(self, resource: Resource, storage: EtcdStorage, admission: AdmissionChain) -> None:
        self.resource = resource
        self.storage = storage
        self._rules = resource.rules
        self._admission = admission

    def __repr__(self) -> str:
        return f"<Collection {self.resource.name}>"

    def decode(self, value: Object, reading: Reading | None = None) -> Object:
        """Return a well-typed copy with its defaults, or raise ShapeError."""
        return self.resource.decode(value, reading)

    def load(self, record: Record) -> Object:
        return self.resource.from_stored(record.decode())

    async def get(self, namespace: str, name: str, min_version: int = 0) -> Record:
        record = await self.storage.get(namespace, name, min_version)
        if record is None:
            raise status.not_found(self.resource, name)
        return record

    async def create(self, namespace: str, obj: Object, write: Write) -> Record:
        """Store a decoded object, which this call may change."""
        self._place(obj["metadata"], namespace)
        for field in _SET_BY_SERVER:
            obj["metadata"].pop(field, None)
        attributes = await self._mutate(obj, None, write)
        obj = attributes.obj
        meta = obj["metadata"]
        self._place(meta, namespace)
        self._rules.record_user(obj, write.user.info())
        await self._prepare_create(obj)
        attributes.name = meta.get("name", "")
        await self._admit("allocate", attributes, write)
        self._refuse(
            meta,
            metadata.validate_name(meta, self._rules.name_rule),
            metadata.validate_metadata(meta, {}),
            self._rules.validate(obj),
            self._rules.validate_create(obj),
        )
        write.warnings.extend(self._rules.warnings(obj, None))
        await self._admit("validate", attributes, write)
        if meta.pop("resourceVersion", "").lstrip("0").isdecimal():
            raise status.StatusError(500, "", "resourceVersion should not be set on objects to be created")
        record = self._encode(obj)
        if not write.dry_run and (stored := await self.storage.put(record, replacing=0)):
            return stored
        existing = await self.storage.get(record.namespace, record.name)
        if write.dry_run and existing is None:
            return await self._rehearse(record)
        raise status.already_exists(
            self.resource, record.name, terminating=bool(existing and existing.terminating)
        )

    async def update(
        self,
        namespace: str,
        name: str,
        change: Callable[[Record], Object],
        write: Write,
        *,
        otherwise: Callable[[], Object] | None = None,
    ) -> Written:
        """Store the decoded object that `change` returns. If none exists, create what `otherwise` returns."""
        while True:
            current = await self.storage.get(namespace, name)
            if current is not None:
                obj = self._named(change(current), name)
                if record := await self._replace(current, obj, write):
                    return Written(record)
            elif otherwise is None:
                raise status.not_found(self.resource, name)
            else:
                obj = self._named(otherwise(), name)
                obj["metadata"].pop("resourceVersion", None)
                return Written(await self.create(namespace, obj, replace(write, upsert=True)), created=True)

    async def edit(self, namespace: str, name: str, edit: Callable[[Object], object], write: Write) -> Record:
        """Update through a function that changes the current object in place."""

        def change(current: Record) -> Object:
            obj = self.load(current)
            edit(obj)
            return self.decode(obj)

        return (await self.update(namespace, name, change, write)).record

    async def delete(self, namespace: str, name: str, deletion: Deletion) -> Deleted:
        while True:
            current = await self.get(namespace, name)
            obj = current.decode()
            deleting.check_preconditions(self.resource, obj["metadata"], deletion)
            await self._admit_deletion(current, deletion)
            if why := self._rules.check_delete(obj):
                raise status.forbidden(self.resource, name, why)
            grace = obj["metadata"].get("deletionGracePeriodSeconds")
            deleting.mark(self._rules, obj, deletion)
            marked = Record.of(obj, current.revision)
            gone = deleting.may_go(self._rules, obj)
            if deletion.dry_run:
                return Deleted(marked, gone)
            record: Record | None = current
            # Watchers see the end of a grace period, but not a finalizer removed with its object.
            shown = not gone or grace != obj["metadata"].get("deletionGracePeriodSeconds")
            if shown and marked.value != current.value:
                record = await self.storage.put(marked, replacing=current.revision)
            if record is not None and gone:
                record = await self.storage.delete(record)
            if record is not None:
                return Deleted(record, gone)

    async def admit(self, namespace: str, asked: Object, write: Write) -> Object:
        """Run admission for a request that stores nothing itself, such as a Binding. Return it as mutated."""
        attributes = Attributes.of_write(
            self.resource, namespace, asked["metadata"]["name"], asked, None, write
        )
        await self._admission.admit(attributes)
        return attributes.obj

    @cached_property
    def _blank(self) -> bytes:
        return msgspec.json.encode(self.decode({}))

    async def _mutate(self, obj: Object, old: Object | None, write: Write) -> Attributes:
        """Record the writer in managedFields, and run mutating admission."""
        meta = obj["metadata"]
        _drop_repeated_owners(meta, write)
        if write.manager is not None:
            managers.track_update(self.resource, old, obj, write.manager, write.subresource)
        attributes = Attributes.of_write(
            self.resource, meta.get("namespace", ""), meta.get("name", ""), obj, old, write
        )
        await self._admit("mutate", attributes, write)
        return attributes

    async def _admit(self, phase: Phase, attributes: Attributes, write: Write) -> None:
        if write.admitted:
            return
        if write.projection is None or phase == "allocate":
            await self._admission.run(phase, attributes)
            return
        show, merge = write.projection
        shown = replace(attributes, obj=show(attributes.obj), old=attributes.old and show(attributes.old))
        await self._admission.run(phase, shown)
        if shown.obj != show(attributes.obj):
            attributes.obj = merge(attributes.obj, shown.obj)

    async def _admit_deletion(self, current: Record, deletion: Deletion) -> None:
        if not deletion.admitted:
            attributes = Attributes(
                "DELETE",
                self.resource,
                "",
                current.namespace,
                current.name,
                {},
                self.load(current),
                deletion.user,
                deletion.dry_run,
                deletion.warnings,
                deleting.as_options(deletion),
                deletion.annotate,
            )
            await self._admission.admit(attributes)

    def _place(self, meta: Object, namespace: str) -> None:
        if not self.resource.namespaced:
            meta.pop("namespace", None)
        elif meta.setdefault("namespace", namespace) != namespace:
            raise status.wrong_namespace()

    def _named(self, obj: Object, name: str) -> Object:
        given = obj["metadata"].get("name", "")
        if given != name:
            raise status.bad_request(
                f"the name of the object ({given}) does not match the name on the URL ({name})"
            )
        return obj

    async def _prepare_create(self, obj: Object) -> None:
        meta = obj["metadata"]
        for _ in range(_NAME_ATTEMPTS if not meta.get("name") and meta.get("generateName") else 0):
            meta["name"] = names.generate_name(meta["generateName"])
            if await self.storage.get(meta.get("namespace", ""), meta["name"]) is None:
                break
        meta["uid"] = names.random_uuid()
        meta["creationTimestamp"] = timestamp()
        if self._rules.has_generation:
            meta["generation"] = 1
        if "status" in self.resource.subresources and not self._rules.keeps_status_on_create:
            _copy(obj, msgspec.json.decode(self._blank), "status")
        self._rules.drop_disabled(obj, None)
        self._rules.prepare_create(obj)

    async def _replace(self, current: Record, obj: Object, write: Write) -> Record | None:
        """Return None if the stored object has changed since `current` was read."""
        old = self.load(current)
        self._place(obj["metadata"], current.namespace)
        attributes = await self._mutate(obj, old, write)
        self._place(attributes.obj["metadata"], current.namespace)
        self._check_version(attributes.obj["metadata"], current)
        obj = attributes.obj = self._prepare_update(attributes.obj, old, write.subresource)
        meta = obj["metadata"]
        old_meta = old["metadata"]
        await self._admit("allocate", attributes, write)
        if (
            write.subresource not in ("status", "binding")
            and self._rules.has_generation
            and self._rules.starts_generation(obj, old)
        ):
            meta["generation"] = old_meta.get("generation", 0) + 1
        own = self._rules.check_change(obj, old, write.subresource, self.decode)
        self._refuse(
            meta,
            metadata.validate_metadata(meta, old_meta),
            metadata.validate_metadata_update(meta, old_meta),
            causes.check_unchanged("metadata.name", meta.get("name", ""), current.name),
            own,
        )
        if not write.subresource:
            write.warnings.extend(self._rules.warnings(obj, old))
        await self._admit("validate", attributes, write)
        if managers.same_but_for_times(obj, old) and not self._is_outdated(current):
            return current
        record = self._encode(obj, current.revision)
        if write.dry_run:
            return await self._rehearse(record)
        if "deletionTimestamp" in meta and deleting.may_go(self._rules, obj):
            return record if await self.storage.delete(current) else None
        return await self.storage.put(record, replacing=current.revision)

    async def _rehearse(self, record: Record) -> Record:
        """Return the result of a dry run, which must fail too if the object cannot be converted."""
        if self.resource.converted_by_webhook:
            return (await cast("ConvertedStorage", self.storage).round_trip(record))[1]
        return record

    def _is_outdated(self, record: Record) -> bool:
        """Tell whether an object is stored in an earlier storage version. Any update then migrates it."""
        if (versions := self.resource.versions) is None:
            return False
        stored = cast("ConvertedRecord", record).source if self.resource.converted_by_webhook else record
        return bool(stored.decode()["apiVersion"] != versions.stored)

    def _check_version(self, meta: Object, current: Record) -> None:
        given = meta.get("resourceVersion") or "0"
        if given == "0" and self._rules.needs_version_to_update:
            cause = causes.invalid("metadata.resourceVersion", 0, "must be specified for an update")
            status.refuse_invalid(self.resource.group, self.resource.plural, current.name, [cause])
        if given not in ("0", str(current.revision)):
            raise status.conflict(self.resource, current.name, _MODIFIED)

    def _prepare_update(self, obj: Object, old: Object, subresource: str) -> Object:
        meta = obj["metadata"]
        old_meta = old["metadata"]
        meta.pop("selfLink", None)
        _copy(meta, old_meta, "resourceVersion", "creationTimestamp", "generation")
        for field in old_meta.keys() & {"uid", "deletionGracePeriodSeconds"}:
            meta.setdefault(field, old_meta[field])
        if "deletionTimestamp" in old_meta:
            _copy(meta, old_meta, "deletionTimestamp")
        self._rules.drop_disabled(obj, old)
        if subresource == "status":
            _copy(meta, old_meta, *self._rules.metadata_fixed_in_status)
            self._rules.prepare_status(obj, old)
            return _copy(old | {"metadata": meta}, obj, "status")
        if subresource in self._rules.subresource_paths:
            obj = self._rules.prepare_subresource(obj, old, subresource)
        elif not subresource:
            if "status" in self.resource.subresources:
                _copy(obj, old, "status")
            self._rules.prepare_update(obj, old)
        return obj

    def _refuse(self, meta: Object, *checks: Iterable[Cause]) -> None:
        resource = self.resource
        status.refuse_invalid(resource.group, resource.kind, meta.get("name", ""), chain(*checks))

    def _encode(self, obj: Object, revision: int = 0) -> Record:
        record = Record.of(self.resource.to_stored(obj), revision)
        if len(record.value) > _MAX_STORED_BYTES:
            raise status.too_large(f"etcd stores no object of more than {_MAX_STORED_BYTES} bytes")
        return record


def _copy(target: Object, source: Object, *fields: str) -> Object:
    """Make the fields as they are in `source`, present or not."""
    for field in fields:
        if field in source:
            target[field] = source[field]
        else:
            target.pop(field, None)
    return target


def _drop_repeated_owners(meta: Object, write: Write) -> None:
    owners = meta.get("ownerReferences", ())
    if len(owners) < 2:
        return
    distinct = {msgspec.json.encode(owner, order="sorted"): owner for owner in owners}
    if len(distinct) < len(owners):
        meta["ownerReferences"] = list(distinct.values())
        write.warnings.append(".metadata.ownerReferences contains duplicate entries, which were dropped")
