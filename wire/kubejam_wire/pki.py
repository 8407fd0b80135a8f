"""A small certificate authority."""

import datetime
import functools
import ipaddress
import re
import ssl
from collections.abc import Iterable
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubejam_base import realtime
from kubejam_base.errors import BadInput
from kubejam_wire.tls import load_identity

_VALID_FOR = datetime.timedelta(days=365)
_AUTHORITY_VALID_FOR = 100 * _VALID_FOR  # It may be kept on disk.
_SKEW = datetime.timedelta(hours=1)


class Authority:
    """Keys are P-256, which takes a millisecond to make where RSA takes up to a hundred."""

    def __init__(self, exported: str | None = None) -> None:
        """A new one, or one that was exported. Raises ValueError."""
        self._name = _name("kubejam-ca")
        if exported is not None:
            certificate = x509.load_pem_x509_certificate(exported.encode())
            self.pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
            self._key = cast(
                ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(exported.encode(), None)
            )
            return
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign(
            self._builder(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(authority=True), critical=True)
        )

    def export(self) -> str:
        """Its certificate followed by its key."""
        return self.pem + _private_pem(self._key)

    def server_context(self, hosts: Iterable[str], client_cas: str = "") -> ssl.SSLContext:
        """For HTTP/2 and HTTP/1.1. A client certificate must be ours, or from `client_cas`."""
        names = x509.SubjectAlternativeName([_alternative_name(h) for h in dict.fromkeys(hosts)])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["h2", "http/1.1"])
        context.verify_mode = ssl.CERT_OPTIONAL
        context.num_tickets = 0
        context.load_verify_locations(cadata=self.pem)
        try:
            if client_cas:
                context.load_verify_locations(cadata=client_cas)
        except (ssl.SSLError, TypeError):
            raise BadInput("the client CA file holds no PEM certificate") from None
        load_identity(context, self._issue(_name("kubejam"), ExtendedKeyUsageOID.SERVER_AUTH, names))
        return context

    def client_identity(self, user: str, groups: Iterable[str] = ()) -> str:
        """A client certificate followed by its key."""
        return self._issue(_name(user, groups), ExtendedKeyUsageOID.CLIENT_AUTH)

    def _issue(self, name: x509.Name, purpose: x509.ObjectIdentifier, *extensions: x509.ExtensionType) -> str:
        key = ec.generate_private_key(ec.SECP256R1())
        builder = self._builder(name, key).add_extension(_key_usage(authority=False), critical=True)
        for extension in (x509.ExtendedKeyUsage([purpose]), *extensions):
            builder = builder.add_extension(extension, critical=False)
        return self._sign(builder) + _private_pem(key)

    def _builder(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = _datetime_class().fromtimestamp(realtime.time(), datetime.UTC)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        lifetime = _AUTHORITY_VALID_FOR if key is self._key else _VALID_FOR
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _SKEW)
            .not_valid_after(now + lifetime)
            # Python 3.13 refuses a chain without key identifiers.
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(issuer, False)
        )

    def _sign(self, builder: x509.CertificateBuilder) -> str:
        certificate = builder.sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _private_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def _name(common_name: str, organizations: Iterable[str] = ()) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, o) for o in organizations]
    return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*", host, re.ASCII):
            raise BadInput(f'"{host}" is neither an IP address nor a host name') from None
        return x509.DNSName(host)


def _key_usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


@functools.cache
def _datetime_class() -> type[datetime.datetime]:
    """cryptography keeps the class that it sees first, which may be the stand-in of freezegun."""
    return datetime.datetime
