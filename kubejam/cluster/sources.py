"""What `Cluster.apply` takes: files, folders, YAML text, mappings, and lists of those."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from kubejam.manifests import Manifest, parse_manifests, unpack_manifests
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput

Source: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Iterable[Source]"

_SUFFIXES = (".yaml", ".yml", ".json")
_TEXT = re.compile(r"\n|^[\ufeff\s\[]*\{")
"""Tells text from a path: it has a second line, or starts as an object or a list of objects."""


def read_manifests(source: Source) -> Iterator[Manifest]:
    if isinstance(source, Mapping):
        yield from unpack_manifests(_as_json(source))
    elif isinstance(source, str) and _TEXT.search(source):
        yield from parse_manifests(source, "the text")
    elif isinstance(source, str | os.PathLike) and os.fspath(source):
        for path in _files(Path(source)):
            yield from parse_manifests(read_text(path), str(path))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes | io.IOBase):
        for each in source:
            if each is not None:  # An empty document, from yaml.safe_load_all.
                yield from read_manifests(each)
    else:
        raise TypeError(f"cannot apply {source!r:.80}: give a path, YAML text or a dict")


def _files(path: Path) -> list[Path]:
    """List the manifests in a folder and its subfolders, except hidden files and kustomize's own."""
    if not os.path.isdir(path):  # noqa: PTH112 (it answers False where Path.is_dir raises)
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.stem != "kustomization"
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise BadInput(f"the folder {path} holds no {', '.join(_SUFFIXES)} file")
    return found


def _as_json(value: Mapping[str, Any]) -> Any:
    """Return a copy, so that the caller's object is neither changed nor read from another thread."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_as_dict))
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise BadInput(f"the object cannot be written as JSON: {error}") from None


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"it holds a {type(value).__name__}")
    return dict(value)
