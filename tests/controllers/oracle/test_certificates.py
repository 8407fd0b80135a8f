import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.controllers.oracle.world import soon

NODE = "CN=system:node:a,O=system:nodes"


def submit(w, signer, subject, *usages, approve=True, **spec):
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    request = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    pem = base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode()
    w.requests.create(
        spec={"signerName": f"kubernetes.io/{signer}", "request": pem, "usages": usages, **spec}
    )
    if approve:
        w.merge(
            f"{w.requests.at()}/approval",
            {"status": {"conditions": [{"type": "Approved", "status": "True"}]}},
        )


def certificate(w):
    def read():
        encoded = w.requests.get()["status"].get("certificate")
        assert encoded
        return x509.load_pem_x509_certificate(base64.b64decode(encoded))

    return soon(read)


def test_an_approved_request_is_signed_for_as_long_as_it_asks(w):
    submit(w, "kube-apiserver-client", "CN=jo,O=devs", "client auth", expirationSeconds=7200)
    issued = certificate(w)
    assert (issued.subject.rfc4514_string(), issued.issuer.rfc4514_string()) == (
        "CN=jo,O=devs",
        "CN=kubejam-ca",
    )
    assert timedelta(hours=1.9) < issued.not_valid_after_utc - datetime.now(UTC) < timedelta(hours=2.1)


def test_a_kubelets_request_from_an_administrator_needs_no_approval(w):
    submit(w, "kube-apiserver-client-kubelet", NODE, "digital signature", "client auth", approve=False)
    w.requests.condition("a", "Approved", reason="AutoApproved")
    assert certificate(w).subject.rfc4514_string() == NODE


@pytest.mark.parametrize(
    ("signer", "subject", "message"),
    [
        ("kube-apiserver-client", "CN=jo", "invalid usage for client certificate: server auth"),
        ("kubelet-serving", "CN=jo", "subject organization is not system:nodes"),
        ("kubelet-serving", NODE, "DNS or IP subjectAltName is required"),
    ],
)
def test_a_request_that_its_signer_does_not_allow_fails(w, signer, subject, message):
    submit(w, signer, subject, "digital signature", "server auth")
    w.requests.condition("a", "Failed", reason="SignerValidationFailure", message=message)
