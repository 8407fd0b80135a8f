"""A small certificate authority."""

import datetime
import functools
import ipaddress
import re
import ssl
from collections.abc import Iterable, Iterator
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubejam_base import realtime
from kubejam_base.errors import BadInput
from kubejam_wire.tls import load_identity, trust

_VALID_FOR = datetime.timedelta(days=365)
_AUTHORITY_VALID_FOR = 100 * _VALID_FOR  # The authority may be kept on disk.
_SKEW = datetime.timedelta(hours=1)
_REQUEST_SKEW = datetime.timedelta(minutes=5)

# Both tables are keyed by the names that a CertificateSigningRequest gives its usages.
_KEY_USAGES = {
    "signing": "digital_signature",
    "digital signature": "digital_signature",
    "content commitment": "content_commitment",
    "key encipherment": "key_encipherment",
    "data encipherment": "data_encipherment",
    "key agreement": "key_agreement",
    "cert sign": "key_cert_sign",
    "crl sign": "crl_sign",
    "encipher only": "encipher_only",
    "decipher only": "decipher_only",
}
_EXTENDED_KEY_USAGES = {
    "client auth": ExtendedKeyUsageOID.CLIENT_AUTH,
    "server auth": ExtendedKeyUsageOID.SERVER_AUTH,
}


class Authority:
    """Issues certificates. Its keys are P-256, because an RSA key takes a hundred times as long to make."""

    def __init__(self, exported: str | None = None) -> None:
        """Create an authority, or load what `export` returned. Raise ValueError if that is unreadable."""
        self._name = _name("kubejam-ca")
        if exported is not None:
            certificate = x509.load_pem_x509_certificate(exported.encode())
            self.pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
            self._key = cast(
                ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(exported.encode(), None)
            )
            return
        self._key = ec.generate_private_key(ec.SECP256R1())
        extensions = (
            x509.BasicConstraints(ca=True, path_length=0),
            *_usage_extensions(("digital signature", "cert sign", "crl sign")),
        )
        self.pem = self._sign(self._name, self._key.public_key(), extensions, _AUTHORITY_VALID_FOR)

    def export(self) -> str:
        """Return the authority's certificate followed by its key, as PEM."""
        return self.pem + _private_pem(self._key)

    def server_context(self, hosts: Iterable[str], client_cas: str = "") -> ssl.SSLContext:
        """Return a TLS context that accepts client certificates from this authority and from `client_cas`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["h2", "http/1.1"])
        context.verify_mode = ssl.CERT_OPTIONAL
        context.num_tickets = 0
        context.load_verify_locations(cadata=self.pem)
        try:
            if client_cas:
                trust(context, client_cas)
        except (ssl.SSLError, ValueError):
            raise BadInput("the client CA file holds no PEM certificate") from None
        load_identity(context, self.server_identity(hosts))
        return context

    def server_identity(self, hosts: Iterable[str]) -> str:
        """Return a new serving certificate for these names and addresses, followed by its key."""
        names = x509.SubjectAlternativeName([_alternative_name(h) for h in dict.fromkeys(hosts)])
        return self._issue(_name("kubejam"), "server auth", names)

    def client_identity(self, user: str, groups: Iterable[str] = ()) -> str:
        """Return a new client certificate for a user, followed by its key."""
        return self._issue(_name(user, groups), "client auth")

    def sign_request(self, request: bytes, usages: Iterable[str], seconds: int | None = None) -> str:
        """Return the certificate for a PEM signing request, or raise ValueError.

        It is valid for `seconds`, and for a year at most. Of the request's extensions it keeps only
        the alternative names, so it can never be that of an authority.
        """
        asked = x509.load_pem_x509_csr(request)
        if not asked.is_signature_valid:
            raise ValueError("the signature of the certificate request is invalid")
        extensions = (
            x509.BasicConstraints(ca=False, path_length=None),
            *_usage_extensions(usages),
            *(each.value for each in asked.extensions if isinstance(each.value, x509.SubjectAlternativeName)),
        )
        lifetime = min(datetime.timedelta(seconds=seconds), _VALID_FOR) if seconds else _VALID_FOR
        return self._sign(asked.subject, asked.public_key(), extensions, lifetime, _REQUEST_SKEW)

    def _issue(self, subject: x509.Name, purpose: str, *extensions: x509.ExtensionType) -> str:
        key = ec.generate_private_key(ec.SECP256R1())
        usages = _usage_extensions(("digital signature", purpose))
        return self._sign(subject, key.public_key(), (*usages, *extensions), _VALID_FOR) + _private_pem(key)

    def _sign(
        self,
        subject: x509.Name,
        key: CertificatePublicKeyTypes,
        extensions: Iterable[x509.ExtensionType],
        lifetime: datetime.timedelta,
        skew: datetime.timedelta = _SKEW,
    ) -> str:
        now = _datetime_class().fromtimestamp(realtime.time(), datetime.UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - skew)
            .not_valid_after(now + lifetime)
        )
        # Python 3.13 refuses a chain without key identifiers.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*identifiers, *extensions):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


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


def _usage_extensions(usages: Iterable[str]) -> Iterator[x509.ExtensionType]:
    wanted = dict.fromkeys(usages)
    if unknown := wanted.keys() - _KEY_USAGES.keys() - _EXTENDED_KEY_USAGES.keys():
        raise ValueError(f"cannot issue a certificate with the usages {', '.join(sorted(unknown))}")
    if bits := {_KEY_USAGES[usage] for usage in wanted if usage in _KEY_USAGES}:
        yield x509.KeyUsage(**{bit: bit in bits for bit in _KEY_USAGES.values()})
    if purposes := [_EXTENDED_KEY_USAGES[usage] for usage in wanted if usage in _EXTENDED_KEY_USAGES]:
        yield x509.ExtendedKeyUsage(purposes)


@functools.cache
def _datetime_class() -> type[datetime.datetime]:
    """Return the same class every time, because cryptography keeps the first, which may be freezegun's."""
    return datetime.datetime
