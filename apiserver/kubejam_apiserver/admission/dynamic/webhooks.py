"""Calls admission webhooks: what both kinds share, and the validating kind."""

import asyncio
import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.admission.dynamic.review import Review
from kubejam_apiserver.calls import WebhookCall
from kubejam_apiserver.registry.admission import AccessReview, Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.webhooks.client import CallFailed, NoRoute, response_of, review_version
from kubejam_wire.kube.objects import Object


class Webhook(NamedTuple):
    configuration: str
    settings: Object

    @property
    def name(self) -> str:
        return str(self.settings["name"])


class Invocation(NamedTuple):
    """A webhook that a request has matched, with the version that it is to see."""

    webhook: Webhook
    resource: Resource
    request: Object


class _Details(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str | None = None
    group: str | None = None
    kind: str | None = None
    uid: str | None = None
    causes: list[dict[str, str | None]] | None = None
    retry_after_seconds: int | None = None


class _Result(msgspec.Struct):
    message: str | None = None
    reason: str | None = None
    code: int | None = None
    details: _Details | None = None


class Response(msgspec.Struct, rename="camel"):
    allowed: bool | None = None
    status: _Result | None = None
    patch: bytes | None = None
    patch_type: str | None = None
    audit_annotations: dict[str, str] | None = None
    warnings: list[str] | None = None


class Webhooks(Plugin):
    def __init__(
        self, registry: Registry, review_access: AccessReview, configurations: Iterable[Object]
    ) -> None:
        self._registry = registry
        self._review_access = review_access
        self._configurations = configurations

    def _candidates(self, attributes: Attributes) -> list[Webhook]:
        """No webhook sees the objects that configure admission, so that a broken one can be removed."""
        return [] if attributes.resource.group == "admissionregistration.k8s.io" else self._webhooks

    @cached_property
    def _webhooks(self) -> list[Webhook]:
        return [
            Webhook(configuration["metadata"]["name"], settings)
            for configuration in self._configurations
            for settings in configuration.get("webhooks", ())
        ]

    async def _match(self, webhook: Webhook, review: Review) -> Invocation | None:
        settings = webhook.settings
        if (resource := await review.match(settings, settings.get("rules", []))) is None:
            return None
        request = await review.request(resource)
        if conditions := settings.get("matchConditions"):
            from kubejam_apiserver.cel.admission import ExpressionFailed, conditions_hold

            try:
                if not conditions_hold(conditions, review.scope(request)):
                    return None
            except ExpressionFailed as error:
                if settings["failurePolicy"] == "Ignore":
                    return None
                raise status.forbidden(
                    review.attributes.resource, review.attributes.name, str(error)
                ) from None
        return Invocation(webhook, resource, request)

    async def _call(self, invocation: Invocation, attributes: Attributes) -> Response | None:
        """Return the response of a webhook that allows the request, or None if its failure is ignored."""
        webhook = invocation.webhook
        if attributes.dry_run and webhook.settings.get("sideEffects") not in ("None", "NoneOnDryRun"):
            raise status.bad_request(f'admission webhook "{webhook.name}" does not support dry run')
        try:
            response = await self._ask(invocation, attributes)
        except NoRoute as error:
            attributes.warnings.append(f'kubejam skipped the webhook "{webhook.name}": {error}')
            return None
        except CallFailed as error:
            self._fail(webhook, str(error))
            return None
        attributes.warnings.extend(filter(None, response.warnings or ()))
        for key, value in (response.audit_annotations or {}).items():
            attributes.annotate(f"{webhook.name}/{key}", value)
        if not response.allowed:
            raise _denial(webhook.name, response.status or _Result())
        return response

    def _fail(self, webhook: Webhook, problem: str) -> None:
        """Apply the webhook's `failurePolicy`."""
        if webhook.settings["failurePolicy"] != "Ignore":
            raise status.internal_error(f'failed calling webhook "{webhook.name}": {problem}')

    async def _ask(self, invocation: Invocation, attributes: Attributes) -> Response:
        settings = invocation.webhook.settings
        version = review_version(settings.get("admissionReviewVersions"))
        review = {
            "kind": "AdmissionReview",
            "apiVersion": f"admission.k8s.io/{version}",
            "request": {"uid": str(uuid.uuid4())} | invocation.request,
        }
        resource = attributes.resource
        call = WebhookCall(
            settings["name"],
            "",
            attributes.user.name,
            resource.group,
            resource.plural,
            attributes.subresource,
            attributes.namespace,
        )
        try:
            answer = await self._registry.webhooks.review(
                call, settings["clientConfig"], review, settings["timeoutSeconds"]
            )
        except NoRoute:
            raise
        except CallFailed as error:
            raise CallFailed(f"failed to call webhook: {error}") from None
        try:
            response = msgspec.convert(response_of(answer, review), Response)
            if version == "v1":
                self._check_patch_fields(response)
        except (CallFailed, msgspec.ValidationError) as error:
            raise CallFailed(f"received invalid webhook response: {error}") from None
        if version != "v1":
            response.patch_type = "JSONPatch"
        return response

    def _check_patch_fields(self, response: Response) -> None:
        for field, value in (("patch", response.patch), ("patchType", response.patch_type)):
            if value:
                raise CallFailed(f"validating webhook may not return response.{field}")


class ValidatingWebhooks(Webhooks):
    async def validate(self, attributes: Attributes) -> None:
        """Call all matching webhooks at once, and wait for each, as the real server does."""
        review = Review(attributes, self._registry, self._review_access)
        matched = [await self._match(webhook, review) for webhook in self._candidates(attributes)]
        calls = [self._call(invocation, attributes) for invocation in matched if invocation]
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def _denial(webhook: str, result: _Result) -> status.StatusError:
    why = result.message or result.reason
    message = f'admission webhook "{webhook}" denied the request' + (
        f": {why}" if why else " without explanation"
    )
    code = result.code if result.code is not None and 400 <= result.code <= 599 else 400
    return status.StatusError(code, result.reason or "", message, msgspec.to_builtins(result.details))
