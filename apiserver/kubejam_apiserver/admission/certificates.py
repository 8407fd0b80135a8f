"""CertificateApproval, CertificateSigning and CertificateSubjectRestriction, which guard each signer."""

import base64

from cryptography import x509
from cryptography.x509.oid import NameOID

from kubejam_apiserver import status
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.causes import show
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.users import MASTERS
from kubejam_wire.kube.objects import Object

_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
_VERBS = {"approval": "approve", "status": "sign"}


class CertificateAdmission(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    def __init__(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer

    async def validate(self, attributes: Attributes) -> None:
        request = attributes.obj
        signer = request["spec"]["signerName"]
        why = None
        if attributes.old is None:
            if signer == _CLIENT_SIGNER and MASTERS in subject_values(request, NameOID.ORGANIZATION_NAME):
                why = f"use of {signer} signer with {MASTERS} group is not allowed"
        elif verb := _VERBS.get(attributes.subresource):
            needs_permission = verb == "approve" or request["status"] != attributes.old["status"]
            if needs_permission and not self._may(attributes, verb, signer):
                why = f"user not permitted to {verb} requests with signerName {show(signer)}"
        if why:
            raise status.forbidden(attributes.resource, attributes.name, why)

    def _may(self, attributes: Attributes, verb: str, signer: str) -> bool:
        """A permission names either the signer, or every signer of its domain."""
        asked = RequestAttributes(verb, attributes.resource.group, "signers", name=signer)
        allowed = any(
            self._authorizer.authorize(attributes.user, asked._replace(name=name)).allowed
            for name in (signer, f"{signer.partition('/')[0]}/*")
        )
        self._authorizer.usage.record(attributes.user, asked, allowed)
        return allowed


def subject_values(request: Object, attribute: x509.ObjectIdentifier) -> list[str | bytes]:
    """Return one attribute of the subject of a CertificateSigningRequest. An unreadable one has none."""
    try:
        subject = x509.load_pem_x509_csr(base64.b64decode(request["spec"].get("request") or "")).subject
    except ValueError:
        return []
    return [each.value for each in subject.get_attributes_for_oid(attribute)]
