"""A replay file, which names one plan and the file that it belongs to."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from kubejam.explore.plans import Plan
from kubejam_base.checking.files import read_file
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1]
    file: str | None = None
    """The explored file, relative to this one. A finding of the pytest fixture has none."""
    original_file: str | None = None
    """Its absolute path, for when this file has been moved without it."""
    fault: str = ""
    difference: tuple[str, ...] = ()
    plan: Plan


def paths_of(explored: Path | None, folder: Path) -> dict[str, str]:
    """Return the keys that lead from a replay file in `folder` to the explored file."""
    if explored is None:
        return {}
    real = explored.parent.resolve() / explored.name
    return {"file": os.path.relpath(real, folder.resolve()), "original_file": str(real)}


def read_replay(path: Path) -> Replay:
    return read_file(Replay, read_text(path), str(path))


def explored_file(replay: Replay, path: Path) -> Path:
    if replay.file is None:
        raise BadInput(f"{path} comes from a pytest test; pass it to kubejam_explore as replay=")
    beside = Path(os.path.normpath(path.resolve().parent / replay.file))
    return beside if beside.exists() or replay.original_file is None else Path(replay.original_file)
