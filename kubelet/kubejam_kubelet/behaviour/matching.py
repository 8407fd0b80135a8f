"""Decides which containers and which commands a rule applies to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

ANY_ARGUMENTS = "..."


class Target(NamedTuple):
    """The facts about a container that a rule can match."""

    namespace: str
    pod: str
    labels: Mapping[str, str]
    container: str
    image: str
    regular: bool
    """It is in `spec.containers`, and so is not an init, sidecar or ephemeral container."""


class Match(Struct, frozen=True):
    """Every key that is set must match. In each value, `*` stands for any text."""

    image: str | None = None
    container: str | None = None
    pod: str | None = None
    namespace: str | None = None
    labels: dict[str, str] = {}

    def covers(self, target: Target) -> bool:
        # Otherwise a rule that lets a pod's containers run for an hour would hold up its init containers.
        if not target.regular and self.image is None and self.container is None:
            return False
        names = (self.container, target.container), (self.pod, target.pod), (self.namespace, target.namespace)
        labels = target.labels
        return (
            all(pattern is None or fits(pattern, name) for pattern, name in names)
            and all(key in labels and fits(pattern, labels[key]) for key, pattern in self.labels.items())
            and (self.image is None or any(fits(self.image, name) for name in _spellings(target.image)))
        )


def fits(pattern: str, text: str) -> bool:
    """Return whether the text fits a pattern. Only `*` is special, since commands often hold `?` and `[`."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position = len(first)
    for part in middle:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return text.startswith(first) and text.endswith(last) and position <= len(text) - len(last)


def command_fits(patterns: Sequence[str], command: Sequence[str]) -> bool:
    """Compare word by word. A last pattern of `...` stands for any further words, or none."""
    if patterns and patterns[-1] == ANY_ARGUMENTS:
        patterns = patterns[:-1]
        command = command[: len(patterns)]
    return len(patterns) == len(command) and all(map(fits, patterns, command))


def repository(image: str) -> str:
    """Return an image's name without its tag and digest."""
    path, slash, last = image.partition("@")[0].rpartition("/")
    return path + slash + last.partition(":")[0]


def _spellings(image: str) -> set[str]:
    """Return the names by which a rule may refer to an image, with and without what is implied."""
    names = {image, image.partition("@")[0], repository(image)}
    if len(names) == 1:
        names.add(f"{image}:latest")
    return names | {name.removeprefix("docker.io/").removeprefix("library/") for name in names}
