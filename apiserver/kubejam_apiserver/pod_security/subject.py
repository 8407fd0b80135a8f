"""A pod as the checks see it, and the wording that their findings share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubejam_apiserver.causes import show
from kubejam_wire.kube.objects import Object, containers, dig


class Violation(NamedTuple):
    reason: str
    detail: str


Violations = Iterator[Violation]


@dataclass(frozen=True, slots=True)
class Subject:
    """A pod or a pod template, and the minor version of the standard that it is held to."""

    pod: Object
    minor: int

    @property
    def spec(self) -> Object:
        return self.pod.get("spec") or {}

    def context(self, *path: str) -> Any:
        """Return a field of the pod's own securityContext."""
        return dig(self.spec, "securityContext", *path)

    def contexts(self, *path: str) -> dict[str, Any]:
        """Return a field of each container's securityContext, by the container's name."""
        return {each["name"]: dig(each, "securityContext", *path) for each in containers(self.spec)}

    def setters(self, is_bad: Callable[[Any], object], *path: str) -> tuple[str, list[Any]]:
        """Name the pod and the containers whose securityContext has a bad value, and return those values."""
        own = self.context(*path)
        bad = {
            name: value for name, value in self.contexts(*path).items() if value is not None and is_bad(value)
        }
        in_pod = own is not None and is_bad(own)
        who = " and ".join([*(["pod"] if in_pod else []), *([named("container", bad)] if bad else [])])
        return who, [*([own] if in_pod else []), *bad.values()]


def quoted(values: Iterable[Any]) -> str:
    return ", ".join(map(show, values))


def named(noun: str, values: Iterable[Any]) -> str:
    """Return a text such as `container "a"` or `containers "a", "b"`."""
    listed = list(values)
    return f"{noun}{'s' * (len(listed) > 1)} {quoted(listed)}"


def users_of(noun: str, used: dict[str, Any], what: str) -> str:
    """Return a text such as `volume "a" uses restricted volume type "nfs"`, from each user's values."""
    values = sorted({value for each in used.values() for value in each}, key=str)
    return f"{named(noun, used)} {'use' if len(used) > 1 else 'uses'} {named(what, values)}"
