"""The admission plugins, in the order that the real server runs them."""

from kubejam_apiserver.admission.definitions import DefinitionLifecycle
from kubejam_apiserver.admission.namespaces import NamespaceLifecycle
from kubejam_apiserver.admission.scheduling import SchedulingAdmission
from kubejam_apiserver.admission.service_accounts import ServiceAccountAdmission
from kubejam_apiserver.admission.services import ServiceAllocation
from kubejam_apiserver.admission.unemulated import UnemulatedWarnings
from kubejam_apiserver.calls import WebhookCalls
from kubejam_apiserver.registry.admission import Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings


def default_plugins(
    registry: Registry, settings: ServerSettings, webhook_calls: WebhookCalls
) -> list[Plugin]:
    return [
        NamespaceLifecycle(registry),
        DefinitionLifecycle(registry),
        ServiceAccountAdmission(registry, token_secrets=settings.token_secrets),
        SchedulingAdmission(registry),
        ServiceAllocation(registry),
        UnemulatedWarnings(),
    ]
