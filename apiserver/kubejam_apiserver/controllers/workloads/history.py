"""The templates that a workload has had: their hashes, and the ControllerRevisions that store them."""

import zlib
from collections.abc import Callable

import msgspec

from kubejam_apiserver import names
from kubejam_apiserver.controllers.actions import controller_reference, create, delete, edit, fetch
from kubejam_apiserver.controllers.environment import Environment
from kubejam_apiserver.controllers.informer import Informer
from kubejam_apiserver.controllers.summaries import Summary
from kubejam_wire.kube.objects import Object, dig

REVISION_LABEL = "controller-revision-hash"

_HASH_LABELS = {"DaemonSet": REVISION_LABEL, "StatefulSet": "controller.kubernetes.io/hash"}


def template_hash(template: Object, collisions: int = 0) -> str:
    digest = zlib.crc32(msgspec.json.encode([template, collisions], order="sorted"))
    return "".join(names.SUFFIX_ALPHABET[ord(digit) % 27] for digit in str(digest))


def revision_name(owner: Object, digest: str) -> str:
    return f"{owner['metadata']['name'][:223]}-{digest}"


class _Revision(Summary, frozen=True):
    revision: int = 0


class History:
    def __init__(self, revisions: Informer[_Revision]) -> None:
        self._revisions = revisions

    @classmethod
    async def open(cls, env: Environment) -> "History":
        return cls(await env.informer("controllerrevisions.apps", _Revision))

    async def record(self, owner: Object) -> str:
        """Make the owner's template its newest revision, and return the template's hash."""
        meta = owner["metadata"]
        template = owner["spec"]["template"]
        digest = template_hash(template)
        key = meta["namespace"], revision_name(owner, digest)
        owned = self._revisions.controlled_by(meta["uid"])
        number = 1 + max((each.revision for each in owned if each.metadata.key != key), default=0)
        ownership = {"ownerReferences": [controller_reference(owner)]}
        current = self._revisions.objects.get(key)
        if current is None:
            labels = template["metadata"].get("labels", {}) | {_HASH_LABELS[owner["kind"]]: digest}
            own = {"name": key[1], "labels": labels, "annotations": meta.get("annotations"), **ownership}
            data = {"spec": {"template": template | {"$patch": "replace"}}}
            revision = {"metadata": own, "data": data, "revision": number}
            await create(self._revisions.collection, key[0], revision)
        elif current.revision < number or current not in owned:

            def renew(revision: Object) -> None:
                revision["revision"] = max(number, revision["revision"])
                revision["metadata"] |= ownership

            await edit(self._revisions.collection, key, renew)
        return digest

    async def trim(self, owner: Object, in_use: Callable[[str], bool]) -> None:
        """Delete the oldest revisions beyond the history limit. `in_use` is asked about each one's name."""
        owned = self._revisions.controlled_by(owner["metadata"]["uid"])
        unused = sorted((each for each in owned if not in_use(each.metadata.name)), key=lambda r: r.revision)
        for revision in unused[: max(0, len(unused) - max(0, owner["spec"]["revisionHistoryLimit"]))]:
            await delete(self._revisions.collection, revision)

    async def template(self, namespace: str, name: str) -> Object | None:
        template = dig(await fetch(self._revisions.collection, (namespace, name)), "data", "spec", "template")
        return {key: value for key, value in template.items() if key != "$patch"} if template else None
