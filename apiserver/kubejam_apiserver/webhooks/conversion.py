"""Converts custom resources between versions by calling their definition's webhook."""

import uuid
from collections.abc import Sequence
from typing import Any

from kubejam_apiserver import status
from kubejam_apiserver.calls import WebhookCall
from kubejam_apiserver.causes import show
from kubejam_apiserver.resources.kinds.metadata import validate_metadata
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import ShapeError, check_size
from kubejam_apiserver.webhooks.client import CallFailed, WebhookClient, response_of, review_version
from kubejam_wire.kube.objects import Object

OBJECTS_PER_CALL = 100

_TIMEOUT = 30
_MAY_CHANGE = ("labels", "annotations")


async def convert(
    client: WebhookClient, resource: Resource, objects: Sequence[Object], version: str
) -> list[Object]:
    """Return the objects at an `apiVersion`, or raise StatusError. Those that have it need no call."""
    converted = list(objects)
    others = [position for position, obj in enumerate(objects) if obj["apiVersion"] != version]
    for start in range(0, len(others), OBJECTS_PER_CALL):
        positions = others[start : start + OBJECTS_PER_CALL]
        batch = [objects[position] for position in positions]
        try:
            for position, obj in zip(positions, await _call(client, resource, batch, version), strict=True):
                converted[position] = obj
        except (CallFailed, ShapeError) as error:
            source = f"{batch[0]['apiVersion']}, Kind={resource.kind}"
            raise status.StatusError(500, "", f"conversion webhook for {source} failed: {error}") from None
    return converted


async def _call(
    client: WebhookClient, resource: Resource, objects: list[Object], version: str
) -> list[Object]:
    assert resource.versions is not None and resource.versions.webhook is not None
    webhook = resource.versions.webhook
    review = {
        "kind": "ConversionReview",
        "apiVersion": f"apiextensions.k8s.io/{review_version(webhook.get('conversionReviewVersions'))}",
        "request": {"uid": str(uuid.uuid4()), "desiredAPIVersion": version, "objects": objects},
    }
    call = WebhookCall(resource.name, "", group=resource.group, resource=resource.plural)
    response = response_of(await client.review(call, webhook["clientConfig"], review, _TIMEOUT), review)
    result = response.get("result")
    result = result if isinstance(result, dict) else {}
    if result.get("status") != "Success":
        unexplained = f"response.result.status was '{result.get('status', '')}', not 'Success'"
        raise CallFailed(result.get("message") or unexplained)
    answers = response.get("convertedObjects")
    if not isinstance(answers, list) or len(answers) != len(objects):
        count = len(answers) if isinstance(answers, list) else 0
        raise CallFailed(f"returned {count} objects, expected {len(objects)}")
    return [
        resource.versions.prune(_checked(answer, obj, version))
        for answer, obj in zip(answers, objects, strict=True)
    ]


def _checked(answer: Any, original: Object, version: str) -> Object:
    """Return a converted object with the original's metadata. Only its labels and annotations may change."""
    if not isinstance(answer, dict) or not isinstance(given := answer.get("metadata"), dict):
        raise CallFailed("returned invalid metadata: missing metadata in converted object")
    check_size(answer)
    if answer.get("apiVersion") != version:
        raise CallFailed(f"invalid groupVersion (expected {version}, received {answer.get('apiVersion')})")
    if answer.get("kind") != original["kind"]:
        raise CallFailed(f"invalid kind (expected {original['kind']}, received {answer.get('kind')})")
    before = original["metadata"]
    for field in ("name", "namespace", "uid"):
        if given.get(field, "") != before.get(field, ""):
            wording = "UID" if field == "uid" else field
            raise CallFailed(
                f"must have the same {wording}: {before.get(field, '')} != {given.get(field, '')}"
            )
    meta = {field: value for field, value in before.items() if field not in _MAY_CHANGE}
    for field in _MAY_CHANGE:
        if pairs := given.get(field):
            if not isinstance(pairs, dict) or not all(isinstance(value, str) for value in pairs.values()):
                raise CallFailed(f"returned invalid metadata: invalid metadata.{field}: {show(pairs)}")
            meta[field] = pairs
    for cause in validate_metadata({field: meta.get(field) for field in _MAY_CHANGE}, before):
        raise CallFailed(f"returned invalid metadata: {cause.field}: {cause.message}")
    return answer | {"metadata": meta}
