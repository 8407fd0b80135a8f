"""The file that says what to explore."""

import inspect
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from kubejam.cluster.cluster import Cluster
from kubejam.cluster.sources import read_manifests
from kubejam.explore.ignoring import Ignore
from kubejam.manifests import Manifest
from kubejam_apiserver.users import parse_account
from kubejam_base.checking import values
from kubejam_base.checking.errors import Invalid, Place, WrongType, unknown
from kubejam_base.checking.files import naming_lines, read_file
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput

Function = Callable[[Cluster], Any]


def _command(value: Any) -> tuple[str, ...]:
    is_list = isinstance(value, list | tuple) and value
    if not is_list or not all(type(word) in (str, int) or isinstance(word, Path) for word in value):
        raise WrongType("a program and its arguments, such as [python, widgets.py]")
    if any("\0" in str(word) for word in value):
        raise ValueError("a command without a NUL character")
    return tuple(map(str, value))


def _path(value: Any) -> Path:
    if not (isinstance(value, str | Path) and value):
        raise WrongType("the path of a file or a folder")
    return Path(value)


def _positive_seconds(value: Any) -> float:
    if not (seconds := values.seconds(value)):
        raise ValueError("more than 0")
    return seconds


Command = Annotated[tuple[str, ...], _command]
ManifestPath = Annotated[Path, _path]
Seconds = Annotated[float, _positive_seconds]


@dataclass(frozen=True, kw_only=True)
class Step:
    apply: ManifestPath | None = None
    delete: ManifestPath | None = None
    run: Command | None = None

    def __post_init__(self) -> None:
        if sum(action is not None for action in (self.apply, self.delete, self.run)) != 1:
            raise ValueError("a step has exactly one of the keys apply, delete and run")

    def __str__(self) -> str:
        if self.run:
            return f"run {' '.join(self.run)}"
        return f"apply {self.apply}" if self.apply else f"delete {self.delete}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys of the file, which are also the arguments of the pytest fixture."""

    format: Literal[1]
    setup: tuple[ManifestPath, ...] = ()
    controller: Command
    workload: tuple[Step, ...]
    cluster: dict[str, Any] = field(default_factory=dict)
    service_account: str | None = None
    ignore: tuple[str | Ignore, ...] = ()
    check: Command | None = None
    budget: Seconds = 900
    quiet: Seconds = 1.5
    patience: Seconds = 32
    parallel: Annotated[int, Meta(ge=1, le=256)] | None = None


class Spec:
    """Settings whose manifests have been read, and whose cluster options have been checked."""

    def __init__(self, settings: Settings, folder: Path, function: Function | None = None) -> None:
        """Paths count from `folder`. A `function` is the workload, in place of the settings' steps."""
        self.settings = settings
        self.folder = folder
        self.function = function
        self.manifests: dict[Path, list[Manifest]] = {}
        if not (settings.workload or function):
            raise Invalid.at(("workload",), "it needs at least one step")
        for index, path in enumerate(settings.setup):
            self._read(path, ("setup", index))
        for index, step in enumerate(settings.workload):
            if source := step.apply or step.delete:
                self._read(source, ("workload", index))
            if step.delete and not all(m.obj["metadata"].get("name") for m in self.manifests[step.delete]):
                raise Invalid.at(("workload", index), "an object without a name cannot be deleted")
        known = inspect.signature(Cluster).parameters
        for key in settings.cluster.keys() - known.keys():
            raise Invalid.at(("cluster", key), str(unknown("option", key, known)))
        try:
            self.new_cluster()
        except (TypeError, ValueError) as error:
            raise Invalid.at(("cluster",), str(error)) from None
        try:
            parse_account(settings.service_account or "default")
        except BadInput as error:
            raise Invalid.at(("service_account",), str(error)) from None

    def new_cluster(self, least_apiservers: int = 1) -> Cluster:
        options = dict(self.settings.cluster)
        if least_apiservers > 1:
            options["apiservers"] = max(least_apiservers, options.get("apiservers", 1))
        with chdir(self.folder):  # An option may name a file.
            return Cluster(**options)

    def _read(self, path: Path, place: Place) -> None:
        try:
            self.manifests[path] = list(read_manifests(self.folder / path))
        except BadInput as error:
            raise Invalid.at(place, str(error)) from None
        if not self.manifests[path]:
            raise Invalid.at(place, f"{path} holds no object")


def load_spec(path: Path) -> Spec:
    text = read_text(path)
    settings = read_file(Settings, text, str(path))
    with naming_lines(text, str(path)):
        return Spec(settings, path.absolute().parent)
