"""Users with chosen permissions. The real server sees a new role a moment late, so each grant is awaited."""

import base64
import uuid
from functools import cached_property

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.contract.probe import Probe
from tests.objects import manifest
from tests.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"
AUTHENTICATION = "/apis/authentication.k8s.io/v1"
AUTHORIZATION = "/apis/authorization.k8s.io/v1"
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
FORBIDDEN = 403, "Forbidden"


def rule(verbs, resources, group="", names=""):
    """Each argument is a list of words."""
    named = {"resourceNames": names.split()} if names else {}
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **named}


def role(name, *rules, kind="Role", **fields):
    return manifest(f"{RBAC}/v1", kind, name, rules=list(rules), **fields)


def binding(name, role_kind, role_name, *subjects, kind="RoleBinding"):
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    return manifest(f"{RBAC}/v1", kind, name, roleRef=reference, subjects=list(subjects))


def signing_request(name, subject="CN=jo", signer="example.com/signer"):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    pem = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )
    spec = {"request": base64.b64encode(pem).decode(), "signerName": signer, "usages": ["client auth"]}
    return manifest("certificates.k8s.io/v1", "CertificateSigningRequest", name, spec=spec)


class Sender:
    """Stands in for an httpx client, and adds headers to each request of another one."""

    def __init__(self, http, headers):
        self._http = http
        self._headers = dict(headers)

    def request(self, method, path, *, headers, **options):
        return self._http.request(method, path, headers=dict(headers) | self._headers, **options)


class AuthProbe(Probe):
    """`account` is a client of the namespace's default ServiceAccount, whose user name is `user`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.user = f"system:serviceaccount:{self.ns}:default"
        self.subject = {"kind": "ServiceAccount", "name": "default", "namespace": self.ns}
        self.accounts = self.path("v1", "serviceaccounts")
        self.roles = self.path(f"{RBAC}/v1", "roles")
        self.bindings = self.path(f"{RBAC}/v1", "rolebindings")
        self.cluster_roles = f"/apis/{RBAC}/v1/clusterroles"
        self.cluster_bindings = f"/apis/{RBAC}/v1/clusterrolebindings"

    def token(self, account="default", **spec):
        return self.post(f"{self.accounts}/{account}/token", {"spec": spec}, want=201)["status"]["token"]

    def bearer(self, token):
        return Sender(self.http, {"Authorization": f"Bearer {token}"})

    @cached_property
    def account(self):
        return self.bearer(self.token())

    def acting_as(self, user, group=None):
        return Sender(self.http, {"Impersonate-User": user} | ({"Impersonate-Group": group} if group else {}))

    def decide(self, user=None, groups=(), **attributes):
        key = "nonResourceAttributes" if "path" in attributes else "resourceAttributes"
        spec = {"user": user or self.user, "groups": list(groups), key: attributes}
        return self.post(f"{AUTHORIZATION}/subjectaccessreviews", {"spec": spec}, want=201)["status"]

    def grant(self, *rules, everywhere=False):
        """Give the account a Role, or else a ClusterRole, and return the name of it and of its binding."""
        name = f"grant-{uuid.uuid4().hex[:10]}"
        kind = "ClusterRole" if everywhere else "Role"
        marked = role(name, *rules, rule("get", name, "marker.example.com"), kind=kind)
        self.post(self.cluster_roles if everywhere else self.roles, marked)
        bound = binding(name, kind, name, self.subject, kind=f"{kind}Binding")
        self.post(self.cluster_bindings if everywhere else self.bindings, bound)
        marker = {"verb": "get", "group": "marker.example.com", "resource": name, "namespace": self.ns}
        wait_for(lambda: self.decide(**marker)["allowed"])
        return name

    def refusal(self, method, path, body=None, *, http=None, **options):
        """Return the message of the 403 that the account, or another client, gets."""
        return self.call(method, path, body, http=http or self.account, want=FORBIDDEN, **options)["message"]
