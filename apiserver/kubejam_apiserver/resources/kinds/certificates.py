"""CertificateSigningRequest."""

import base64

from cryptography import x509

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    all_of,
    by_value,
    each,
    fields,
    max_bytes,
    must,
    one_of,
    or_else,
    required,
    unique,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, without
from kubejam_apiserver.resources.kinds.metadata import CONDITION_STATUS
from kubejam_wire.kube.objects import Object, timestamp

_DECISIONS = ("Approved", "Denied")
_FINAL = (*_DECISIONS, "Failed")
_USER_FIELDS = ("username", "uid", "groups", "extra")
_USAGES = (
    *(
        "any",
        "cert sign",
        "client auth",
        "code signing",
        "content commitment",
        "crl sign",
        "data encipherment",
    ),
    *("decipher only", "digital signature", "email protection", "encipher only", "ipsec end system"),
    *("ipsec tunnel", "ipsec user", "key agreement", "key encipherment", "microsoft sgc", "netscape sgc"),
    *("ocsp signing", "s/mime", "server auth", "signing", "timestamping"),
)


def _check_request(path: str, request: str) -> Causes:
    try:
        signed = x509.load_pem_x509_csr(base64.b64decode(request)).is_signature_valid
    except (ValueError, x509.InvalidVersion):
        yield causes.invalid(path, request, "PEM block type must be CERTIFICATE REQUEST")
    else:
        if not signed:
            yield causes.invalid(path, request, "the signature of the request is not valid")


def _check_certificate(path: str, certificate: str) -> Causes:
    try:
        x509.load_pem_x509_certificates(base64.b64decode(certificate))
    except (ValueError, x509.InvalidVersion):
        yield causes.invalid(path, "<certificate data>", "must contain at least one CERTIFICATE PEM block")


def _check_signer(path: str, name: str) -> Causes:
    if name.count("/") != 1:
        yield causes.invalid(
            path, name, "must be a fully qualified domain and path of the form 'example.com/signer-name'"
        )
        return
    domain, rest = name.split("/")
    yield from max_bytes(253)(path, domain)
    for label in domain.split("."):
        for problem in names.dns_label(label):
            yield causes.invalid(path, domain, f'validating label "{label}": {problem}')
    if "." not in domain:
        yield causes.invalid(path, domain, "should be a domain with at least two segments separated by dots")
    for label in rest.split("."):
        for problem in names.dns_subdomain(label):
            yield causes.invalid(path, rest, f'validating label "{label}": {problem}')
    yield from max_bytes(571)(path, name)


def _check_decisions(path: str, conditions: list[Object]) -> Causes:
    decisions = set()
    for index, condition in enumerate(conditions):
        if condition["type"] in _DECISIONS:
            decisions.add(condition["type"])
            if len(decisions) > 1:
                problem = "Approved and Denied conditions are mutually exclusive"
                yield causes.invalid(f"{path}[{index}].type", condition["type"], problem)


_SPEC = fields(
    request=or_else("", _check_request),
    usages=required(each(one_of(*_USAGES)), unique()),
    signerName=required(_check_signer),
    expirationSeconds=must(
        lambda seconds: seconds >= 600, "may not specify a duration less than 600 seconds (10 minutes)"
    ),
)
_CONDITION = all_of(
    fields(type=required()),
    by_value(
        "type",
        dict.fromkeys(_FINAL, fields(status=required(one_of("True")))),
        fields(status=required(CONDITION_STATUS)),
    ),
)


class SigningRequest(BuiltinKind):
    status_checks = staticmethod(
        fields(
            conditions=(each(_CONDITION), _check_decisions, unique("type")), certificate=_check_certificate
        )
    )
    fields = {"spec.signerName": ""}
    name_rule = staticmethod(names.path_segment)
    unowned = {"": ("spec", "status"), "approval": ("spec",)}
    subresource_paths = {"approval": ("status", "conditions")}

    def record_user(self, obj: Object, user: Object) -> None:
        obj["spec"] = without(obj["spec"], *_USER_FIELDS) | {
            key: user[key] for key in _USER_FIELDS if user.get(key)
        }

    def prepare_update(self, obj: Object, old: Object) -> None:
        obj["spec"] = old["spec"]

    def prepare_status(self, obj: Object, old: Object) -> None:
        _stamp_conditions(obj, old)

    def prepare_subresource(self, obj: Object, old: Object, subresource: str) -> Object:
        _stamp_conditions(obj, old)
        return super().prepare_subresource(obj, old, subresource)

    def validate_create(self, obj: Object) -> Causes:
        yield from _SPEC("spec", obj["spec"])
        if obj["spec"]["signerName"] == "kubernetes.io/legacy-unknown":
            problem = "the legacy signerName is not allowed via this API version"
            yield causes.invalid("spec.signerName", obj["spec"]["signerName"], problem)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        yield from super().validate_change(obj, old, "status")
        for kind in _FINAL:
            now, before = (_conditions(each, kind) for each in (obj, old))
            if len(now) < len(before):
                yield causes.forbidden(
                    "status.conditions", f'updates may not remove a condition of type "{kind}"'
                )
            elif now != before and kind in _DECISIONS and subresource != "approval":
                verb = "add" if len(now) > len(before) else "modify"
                yield causes.forbidden(
                    "status.conditions", f'updates may not {verb} a condition of type "{kind}"'
                )
        if old["status"].get("certificate") not in (None, obj["status"].get("certificate")):
            yield causes.forbidden(
                "status.certificate", "updates may not modify existing certificate content"
            )


def _conditions(request: Object, kind: str) -> list[Object]:
    return [each for each in request["status"].get("conditions", ()) if each["type"] == kind]


def _stamp_conditions(request: Object, old: Object) -> None:
    """Fill in the times that the client left out of the conditions."""
    began = {
        (c["type"], c["status"]): c.get("lastTransitionTime") for c in old["status"].get("conditions", ())
    }
    for condition in request["status"].get("conditions", ()):
        condition["lastUpdateTime"] = condition["lastUpdateTime"] or timestamp()
        earlier = began.get((condition["type"], condition["status"]))
        condition["lastTransitionTime"] = condition["lastTransitionTime"] or earlier or timestamp()


KINDS = {"certificatesigningrequests": SigningRequest()}
