"""The user that a request is made as, and the names that Kubernetes gives to special users."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubejam_apiserver import names
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object

AUTHENTICATED = "system:authenticated"
UNAUTHENTICATED = "system:unauthenticated"
MASTERS = "system:masters"
ACCOUNT_PREFIX = "system:serviceaccount:"
NODE_PREFIX = "system:node:"


@dataclass(frozen=True, slots=True)
class User:
    name: str
    groups: tuple[str, ...]
    uid: str = ""
    extra: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)

    @property
    def node(self) -> str | None:
        """The name of the node whose kubelet this user is, or None for any other user."""
        if "system:nodes" in self.groups and self.name.startswith(NODE_PREFIX):
            return self.name.removeprefix(NODE_PREFIX)
        return None

    def info(self) -> Object:
        """Return the user as the UserInfo of authentication.k8s.io, without its empty fields."""
        extra = {key: list(values) for key, values in self.extra.items()}
        fields = {"username": self.name, "uid": self.uid, "groups": list(self.groups), "extra": extra}
        return {key: value for key, value in fields.items() if value}


ANONYMOUS = User("system:anonymous", (UNAUTHENTICATED,))
ADMIN = User("admin", (MASTERS, AUTHENTICATED))
APISERVER = User("system:apiserver", (MASTERS, AUTHENTICATED))
"""The server writes its own objects, such as the first namespaces, as this user."""


def service_account(namespace: str, name: str) -> User:
    groups = "system:serviceaccounts", f"system:serviceaccounts:{namespace}", AUTHENTICATED
    return User(f"{ACCOUNT_PREFIX}{namespace}:{name}", groups)


def split_account(user_name: str) -> tuple[str, str] | None:
    """Return the namespace and name of the ServiceAccount that has this user name, or None."""
    namespace, _, name = user_name.removeprefix(ACCOUNT_PREFIX).partition(":")
    if not user_name.startswith(ACCOUNT_PREFIX) or names.dns_label(namespace) or names.dns_subdomain(name):
        return None
    return namespace, name


def parse_account(text: str) -> tuple[str, str]:
    """Return the namespace and name in `NAME`, `NAMESPACE/NAME` or a user name, or raise BadInput."""
    namespace, slash, name = text.rpartition("/")
    spelled_out = f"{ACCOUNT_PREFIX}{namespace if slash else 'default'}:{name}"
    if account := split_account(text) or split_account(spelled_out):
        return account
    forms = f"NAME, NAMESPACE/NAME or {ACCOUNT_PREFIX}NAMESPACE:NAME"
    raise BadInput(f'"{text}" does not name a ServiceAccount; write {forms}')
