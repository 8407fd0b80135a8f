"""The admission plugins, in the order that the real server runs them."""

from kubejam_apiserver.admission.definitions import DefinitionLifecycle
from kubejam_apiserver.admission.dynamic.slots import HOLD_EXPRESSIONS, dynamic_plugins
from kubejam_apiserver.admission.namespaces import NamespaceLifecycle
from kubejam_apiserver.admission.on_demand import OnDemand
from kubejam_apiserver.admission.scheduling import SchedulingAdmission
from kubejam_apiserver.admission.service_accounts import ServiceAccountAdmission
from kubejam_apiserver.admission.services import ServiceAllocation
from kubejam_apiserver.admission.storage import DefaultStorageClass, StorageObjectInUseProtection
from kubejam_apiserver.admission.unemulated import UnemulatedWarnings
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.modes import NODE
from kubejam_apiserver.registry.admission import Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings

_CERTIFICATE_REQUESTS = ("certificatesigningrequests.certificates.k8s.io",)
_ROLES_AND_BINDINGS = [
    f"{plural}.rbac.authorization.k8s.io"
    for plural in ("roles", "clusterroles", "rolebindings", "clusterrolebindings")
]


def default_plugins(registry: Registry, settings: ServerSettings, authorizer: Authorizer) -> list[Plugin]:
    node_restriction = OnDemand(
        "node_restriction:NodeRestriction",
        registry,
        authorizer,
        when=lambda write: write.user.node is not None,
    )
    return [
        NamespaceLifecycle(registry),
        DefinitionLifecycle(registry),
        ServiceAccountAdmission(registry, token_secrets=settings.token_secrets),
        *([node_restriction] if NODE in authorizer.modes else []),
        SchedulingAdmission(registry),
        DefaultStorageClass(registry),
        StorageObjectInUseProtection(),
        OnDemand("certificates:CertificateAdmission", authorizer, resources=_CERTIFICATE_REQUESTS),
        OnDemand("escalation:EscalationPrevention", authorizer, resources=_ROLES_AND_BINDINGS),
        ServiceAllocation(registry),
        OnDemand("dynamic.expressions:ExpressionChecks", resources=HOLD_EXPRESSIONS),
        *dynamic_plugins(registry, authorizer.review),
        UnemulatedWarnings(),
    ]
