"""Refuses a webhook configuration or a policy whose CEL expressions do not compile."""

from kubejam_apiserver import status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_wire.kube.objects import Object, dig

_COMPILED = ("auditAnnotations", "matchConditions", "paramKind", "validations", "variables")


class ExpressionChecks(Plugin):
    async def validate(self, attributes: Attributes) -> None:
        resource = attributes.resource
        status.refuse_invalid(
            resource.group, resource.kind, attributes.name, _check(attributes.obj, attributes.old or {})
        )


def _check(obj: Object, old: Object) -> Causes:
    """What an update leaves unchanged is not checked, because an earlier release stored any expression."""
    if "spec" in obj and any(obj["spec"].get(field) != dig(old, "spec", field) for field in _COMPILED):
        from kubejam_apiserver.cel.policy import Policy

        yield from Policy(obj["spec"]).check()
    stored = [webhook.get("matchConditions") for webhook in old.get("webhooks", ())]
    for index, webhook in enumerate(obj.get("webhooks", ())):
        if (conditions := webhook.get("matchConditions")) and conditions not in stored:
            from kubejam_apiserver.cel.admission import check_match_conditions

            yield from check_match_conditions(f"webhooks[{index}].matchConditions", conditions)
