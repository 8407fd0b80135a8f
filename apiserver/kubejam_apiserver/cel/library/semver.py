"""Functions on semantic versions."""

import re
from dataclasses import dataclass

from kubejam_apiserver.cel.library.signatures import Functions, comparisons, succeeds
from kubejam_apiserver.cel.values import Opaque

_NUMBER = "(0|[1-9][0-9]{0,18})"
_IDENTIFIERS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_IDENTIFIERS}))?(?:\+{_IDENTIFIERS})?")


@dataclass(frozen=True, slots=True, order=True)
class _Version(Opaque):
    """The fields are in the order of their precedence."""

    type_name = "kubernetes.Semver"
    major: int
    minor: int
    patch: int
    is_release: bool
    prerelease: tuple[tuple[bool, int | str], ...]
    """Each identifier follows a flag that sorts numbers before words."""


def _normalized(text: str) -> str:
    """Drop a leading `v` and leading zeros, and add a missing minor or patch number."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join(parts + ["0"] * (3 - len(parts)))


def _semver(text: str, normalize: bool = False) -> _Version:
    found = _VERSION.fullmatch(_normalized(text) if normalize else text)
    identifiers = found[4].split(".") if found and found[4] else []
    if not found or any(re.fullmatch("0[0-9]+", identifier) for identifier in identifiers):
        too_short = text.count(".") < 2 and not normalize
        raise ValueError("No Major.Minor.Patch elements found" if too_short else f'Invalid version "{text}"')
    prerelease = tuple((False, int(each)) if each.isdigit() else (True, each) for each in identifiers)
    return _Version(int(found[1]), int(found[2]), int(found[3]), not prerelease, prerelease)


_TYPE = _Version.type_name

FUNCTIONS: Functions = {
    f"semver(string) -> {_TYPE}": _semver,
    f"semver(string, bool) -> {_TYPE}": _semver,
    "isSemver(string) -> bool": succeeds(_semver),
    "isSemver(string, bool) -> bool": succeeds(_semver),
    f"<{_TYPE}>.major() -> int": lambda version: version.major,
    f"<{_TYPE}>.minor() -> int": lambda version: version.minor,
    f"<{_TYPE}>.patch() -> int": lambda version: version.patch,
    **comparisons(_TYPE),
}
