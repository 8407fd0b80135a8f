"""Calls mutating webhooks one after another, and applies their patches."""

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.admission.dynamic.review import Review
from kubejam_apiserver.admission.dynamic.webhooks import Invocation, Response, Webhooks
from kubejam_apiserver.codecs.json import encode, parse_json
from kubejam_apiserver.patches.json import json_patch
from kubejam_apiserver.registry.admission import Attributes, Reinvocation
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.shapes import Reading, ShapeError, check_size
from kubejam_apiserver.webhooks.client import CallFailed
from kubejam_wire.kube.objects import Object, dig

_OTHER_KINDS = {
    "Binding": "io.k8s.api.core.v1.Binding",
    "Eviction": "io.k8s.api.policy.v1.Eviction",
    "Scale": "io.k8s.api.autoscaling.v1.Scale",
    "TokenRequest": "io.k8s.api.authentication.v1.TokenRequest",
}


class MutatingWebhooks(Webhooks):
    async def mutate(self, attributes: Attributes) -> None:
        review = Review(attributes, self._registry, self._review_access)
        state = attributes.reinvocation = attributes.reinvocation or Reinvocation()
        if state.is_second_pass and encode(attributes.obj) != state.last_output:
            state.note_change()
        for position, webhook in enumerate(self._candidates(attributes)):
            key = webhook.configuration, webhook.name
            if state.is_second_pass and key not in state.due:
                continue
            if (invocation := await self._match(webhook, review)) is None:
                continue
            response = await self._call(invocation, attributes)
            changed = response is not None and await self._apply(response, invocation, review)
            if changed:
                state.note_change()
            if webhook.settings.get("reinvocationPolicy") == "IfNeeded":
                state.willing.add(key)
            outcome = {"configuration": webhook.configuration, "webhook": webhook.name, "mutated": changed}
            name = f"mutation.webhook.admission.k8s.io/round_{int(state.is_second_pass)}_index_{position}"
            attributes.annotate(name, encode(outcome).decode())
        if state.changed:
            state.last_output = encode(attributes.obj)

    def _check_patch_fields(self, response: Response) -> None:
        if response.patch and not response.patch_type:
            raise CallFailed("webhook returned response.patch but not response.patchType")
        if response.patch_type and not response.patch:
            raise CallFailed("webhook returned response.patchType but not response.patch")

    async def _apply(self, response: Response, invocation: Invocation, review: Review) -> bool:
        """Apply the patch of a response, and return whether it changed the object."""
        webhook = invocation.webhook
        attributes = review.attributes
        if not response.patch:
            return False
        try:
            operations = msgspec.convert(parse_json(response.patch), list[Object] | None)
        except (status.StatusError, msgspec.ValidationError) as error:
            self._fail(webhook, f"received undecodable patch in webhook response: {error}")
            return False
        if not operations:
            return False
        if (before := invocation.request["object"]) is None:
            problem = "attempted to modify the object, which is not supported for this operation"
            raise status.internal_error(f'admission webhook "{webhook.name}" {problem}')
        if response.patch_type != "JSONPatch":
            self._fail(webhook, f'unsupported patch type "{response.patch_type}"')
            return False
        try:
            after = _decoded(json_patch(msgspec.json.decode(encode(before)), operations), before, invocation)
        except (status.StatusError, ShapeError) as error:
            raise status.internal_error(str(error)) from None
        _keep_managed_fields(after, before, attributes)
        if after == before:
            return False
        attributes.obj = await review.convert(after, invocation.resource, attributes.resource)
        return True


def _decoded(patched: object, before: Object, invocation: Invocation) -> Object:
    """Check, prune and default a patched object, as if a client had sent it."""
    resource = invocation.resource
    if not isinstance(patched, dict):
        raise ShapeError(None, "the patch does not leave an object")
    check_size(patched)
    identity = {field: before[field] for field in ("kind", "apiVersion")}
    if any(patched.get(field, value) != value for field, value in identity.items()):
        raise ShapeError(None, "the patch changes the kind or the apiVersion of the object")
    if before["kind"] == resource.kind:
        return resource.decode(patched)
    type_name = _OTHER_KINDS.get(before["kind"])
    return (builtin.struct(type_name).read(patched, None, Reading()) if type_name else patched) | identity


def _keep_managed_fields(after: Object, before: Object, attributes: Attributes) -> None:
    """Let a webhook remove entries of managedFields, but undo any other change, which could corrupt them."""
    entries = dig(before, "metadata", "managedFields") or []
    if any(entry not in entries for entry in dig(after, "metadata", "managedFields") or ()):
        after["metadata"]["managedFields"] = entries
        attributes.warnings.append(
            ".metadata.managedFields was in an invalid state after admission; this could be caused by an "
            "outdated mutating admission controller - please fix your requests"
        )
