"""The admission plugins, in the order that the real server runs them."""

from kubejam_apiserver.admission.definitions import DefinitionLifecycle
from kubejam_apiserver.admission.dynamic.slots import HOLD_EXPRESSIONS, dynamic_plugins
from kubejam_apiserver.admission.namespaces import NamespaceLifecycle
from kubejam_apiserver.admission.on_demand import (
    OnDemand,
    by_kubelet,
    has_runtime_class,
    namespace_has,
    under_pod_security,
)
from kubejam_apiserver.admission.scheduling import SchedulingAdmission
from kubejam_apiserver.admission.service_accounts import ServiceAccountAdmission
from kubejam_apiserver.admission.services import ServiceAllocation
from kubejam_apiserver.admission.storage import DefaultStorageClass, StorageObjectInUseProtection
from kubejam_apiserver.admission.unemulated import Unemulated, UnemulatedWarnings
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.auth.modes import NODE
from kubejam_apiserver.registry.admission import Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings

_CERTIFICATE_REQUESTS = ("certificatesigningrequests.certificates.k8s.io",)
_PODS_AND_CLAIMS = ("pods", "persistentvolumeclaims")
_WITH_POD_SECURITY = (
    *("namespaces", "pods", "podtemplates", "replicationcontrollers", "jobs.batch", "cronjobs.batch"),
    *("daemonsets.apps", "deployments.apps", "replicasets.apps", "statefulsets.apps"),
)
_ROLES_AND_BINDINGS = [
    f"{plural}.rbac.authorization.k8s.io"
    for plural in ("roles", "clusterroles", "rolebindings", "clusterrolebindings")
]


def default_plugins(
    registry: Registry, settings: ServerSettings, authorizer: Authorizer, unemulated: Unemulated
) -> list[Plugin]:
    node_restriction = OnDemand("node_restriction:NodeRestriction", registry, authorizer, when=by_kubelet)
    return [
        NamespaceLifecycle(registry),
        DefinitionLifecycle(registry),
        OnDemand(
            "limits:LimitRanger",
            registry,
            resources=_PODS_AND_CLAIMS,
            when=namespace_has(registry, "limitranges"),
        ),
        ServiceAccountAdmission(registry, token_secrets=settings.token_secrets),
        *([node_restriction] if NODE in authorizer.modes else []),
        OnDemand(
            "pod_security:PodSecurity",
            registry,
            resources=_WITH_POD_SECURITY,
            when=under_pod_security(registry),
        ),
        SchedulingAdmission(registry),
        DefaultStorageClass(registry),
        StorageObjectInUseProtection(),
        OnDemand("claim_resize:PersistentVolumeClaimResize", registry, resources=("persistentvolumeclaims",)),
        OnDemand("classes:RuntimeClassAdmission", registry, resources=("pods",), when=has_runtime_class),
        OnDemand("certificates:CertificateAdmission", authorizer, resources=_CERTIFICATE_REQUESTS),
        OnDemand("classes:DefaultIngressClass", registry, resources=("ingresses.networking.k8s.io",)),
        OnDemand("escalation:EscalationPrevention", authorizer, resources=_ROLES_AND_BINDINGS),
        ServiceAllocation(registry),
        OnDemand("dynamic.expressions:ExpressionChecks", resources=HOLD_EXPRESSIONS),
        *dynamic_plugins(registry, authorizer.review),
        OnDemand("quota:QuotaAdmission", registry, when=namespace_has(registry, "resourcequotas")),
        UnemulatedWarnings(settings, unemulated),
    ]
