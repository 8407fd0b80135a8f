"""ControllerRevisions: the templates that a DaemonSet or a StatefulSet has had."""

from collections.abc import Container

from kubejam_apiserver.controllers.actions import create, delete, edit, fetch
from kubejam_apiserver.controllers.environment import Environment
from kubejam_apiserver.controllers.summaries import Summary
from kubejam_apiserver.controllers.workloads.owner import template_hash
from kubejam_apiserver.controllers.workloads.pods import controller_reference
from kubejam_wire.kube.objects import Object, dig

REVISION_LABEL = "controller-revision-hash"

_RESOURCE = "controllerrevisions.apps"


def revision_name(owner: Object, digest: str) -> str:
    return f"{owner['metadata']['name'][:223]}-{digest}"


async def record_revision(env: Environment, owner: Object, in_use: Container[str | None]) -> str:
    """Make the owner's template its newest revision, and return that revision's hash.

    Old revisions past the history limit go, unless their name is in use.
    """
    informer = await env.informer(_RESOURCE, Summary)
    meta, template = owner["metadata"], owner["spec"]["template"]
    digest = template_hash(template)
    key = meta["namespace"], revision_name(owner, digest)
    others = []
    for summary in informer.controlled_by(meta["uid"]):
        if summary.metadata.key != key and (found := await fetch(informer.collection, summary.metadata.key)):
            others.append((found["revision"], summary))
    others.sort(key=lambda pair: pair[0])
    number = others[-1][0] + 1 if others else 1
    ownership = {"ownerReferences": [controller_reference(owner)]}
    if (current := await fetch(informer.collection, key)) is None:
        labels = template["metadata"].get("labels", {}) | {REVISION_LABEL: digest}
        own = {"name": key[1], "labels": labels, "annotations": meta.get("annotations"), **ownership}
        data = {"spec": {"template": template | {"$patch": "replace"}}}
        await create(informer.collection, key[0], {"metadata": own, "data": data, "revision": number})
    elif current["revision"] < number or not current["metadata"].items() >= ownership.items():
        fresh = {"revision": max(number, current["revision"]), "metadata": current["metadata"] | ownership}
        await edit(informer.collection, key, lambda revision: revision.update(fresh))
    unused = [summary for _, summary in others if summary.metadata.name not in in_use]
    for summary in unused[: max(0, len(unused) - owner["spec"]["revisionHistoryLimit"])]:
        await delete(informer.collection, summary)
    return digest


async def template_of(env: Environment, namespace: str, name: str) -> Object | None:
    revision = await fetch(await env.registry.named(_RESOURCE), (namespace, name))
    template = dig(revision, "data", "spec", "template")
    return {key: value for key, value in template.items() if key != "$patch"} if template else None
