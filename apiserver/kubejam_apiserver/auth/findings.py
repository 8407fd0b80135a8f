"""The report on a ServiceAccount's permissions, and its form as YAML with comments."""

from collections.abc import Iterable, Iterator

import msgspec

from kubejam_wire.kube.objects import Object


class Permission(msgspec.Struct, frozen=True, order=True, kw_only=True):
    namespace: str
    """It is empty at the cluster scope."""
    group: str
    resource: str
    """Such as `pods` or `pods/log`. For a route outside the API's resources, it is the path."""
    name: str
    """It is empty for any object."""
    verb: str


class RbacReport(msgspec.Struct, frozen=True, kw_only=True):
    user: str
    manifests: list[Object]
    """The smallest roles that allow what the account did, each followed by its binding."""
    denied: list[Permission]
    unused: list[Permission]
    notes: list[str]
    """What the reader must know in order to trust the rest."""

    def __str__(self) -> str:
        """Return YAML that kubectl can apply. Everything but the manifests is a comment."""
        import yaml

        head = [f"The smallest roles that allow what {self.user} has done.", *self.notes]
        if not self.manifests:
            head.append("It needs no role.")
        tail = [*_section("Denied", self.denied), *_section("Held but never used", self.unused)]
        documents = yaml.safe_dump_all(self.manifests, sort_keys=False, default_flow_style=None, width=110)
        return _comments(head) + documents + _comments(tail)


def verbs_by_target(permissions: Iterable[Permission]) -> dict[Permission, list[str]]:
    """Gather the verbs of permissions that are otherwise the same."""
    verbs: dict[Permission, list[str]] = {}
    for each in permissions:
        verbs.setdefault(msgspec.structs.replace(each, verb=""), []).append(each.verb)
    return verbs


def _section(title: str, permissions: list[Permission]) -> Iterator[str]:
    yield ""
    yield f"{title}:" if permissions else f"{title}: nothing"
    for target, verbs in verbs_by_target(permissions).items():
        plural, slash, subresource = target.resource.partition("/")
        resource = ".".join(filter(None, (plural, target.group))) + slash + subresource
        name = f' "{target.name}"' if target.name else ""
        scope = f"in the namespace {target.namespace}" if target.namespace else "at the cluster scope"
        yield f"  {', '.join(verbs)} {resource}{name} {scope}"


def _comments(lines: Iterable[str]) -> str:
    """A name could hold a line break, which would end the comment and add to the manifests."""
    return "".join(f"# {line if line.isprintable() else ascii(line)[1:-1]}".rstrip() + "\n" for line in lines)
