"""The signers that Kubernetes has built in, and what each one demands of a request."""

import base64
from collections.abc import Callable

from cryptography import x509
from cryptography.x509.oid import NameOID

from kubejam_apiserver.users import NODE_PREFIX
from kubejam_wire.kube.objects import Object

REQUESTS = "certificatesigningrequests.certificates.k8s.io"
KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"

_KEY_USAGES = ("digital signature", "key encipherment")


def request_pem(spec: Object) -> bytes:
    return base64.b64decode(spec.get("request") or "")


def subject_values(spec: Object, attribute: x509.ObjectIdentifier) -> list[str]:
    subject = x509.load_pem_x509_csr(request_pem(spec)).subject
    return [str(each.value) for each in subject.get_attributes_for_oid(attribute)]


def _alternative_names(spec: Object) -> set[type]:
    extensions = (each.value for each in x509.load_pem_x509_csr(request_pem(spec)).extensions)
    return {
        type(name) for each in extensions if isinstance(each, x509.SubjectAlternativeName) for name in each
    }


def _check_client(spec: Object) -> str | None:
    for usage in spec.get("usages", ()):
        if usage not in (*_KEY_USAGES, "client auth"):
            return f"invalid usage for client certificate: {usage}"
    return (
        None
        if "client auth" in spec.get("usages", ())
        else "missing required usage for client certificate: client auth"
    )


def _check_kubelet(spec: Object, purpose: str, forbidden_names: dict[type, str]) -> str | None:
    if subject_values(spec, NameOID.ORGANIZATION_NAME) != ["system:nodes"]:
        return "subject organization is not system:nodes"
    present = _alternative_names(spec)
    for kind, label in forbidden_names.items():
        if kind in present:
            return f"{label} subjectAltNames are not allowed"
    if not "".join(subject_values(spec, NameOID.COMMON_NAME)[-1:]).startswith(NODE_PREFIX):
        return f"subject common name does not begin with {NODE_PREFIX}"
    if set(spec.get("usages", ())) | {"key encipherment"} != {*_KEY_USAGES, purpose}:
        return f"usages did not match [{' '.join(sorted((*_KEY_USAGES, purpose)))}]"
    return None


def _check_kubelet_client(spec: Object) -> str | None:
    names: dict[type, str] = {x509.DNSName: "DNS", x509.RFC822Name: "email", x509.IPAddress: "IP"}
    return _check_kubelet(spec, "client auth", names | {x509.UniformResourceIdentifier: "URI"})


def _check_kubelet_serving(spec: Object) -> str | None:
    problem = _check_kubelet(
        spec, "server auth", {x509.RFC822Name: "email", x509.UniformResourceIdentifier: "URI"}
    )
    has_address = _alternative_names(spec) & {x509.DNSName, x509.IPAddress}
    return problem or (None if has_address else "DNS or IP subjectAltName is required")


SIGNERS: dict[str, Callable[[Object], str | None]] = {
    "kubernetes.io/kube-apiserver-client": _check_client,
    KUBELET_CLIENT: _check_kubelet_client,
    "kubernetes.io/kubelet-serving": _check_kubelet_serving,
}
"""Each function returns what is wrong with a request's spec. It raises ValueError if that is not a CSR."""
