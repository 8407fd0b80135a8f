"""Writes files for users."""

import os
import secrets
import tempfile
from pathlib import Path

from kubejam_base.errors import BadInput, CannotRun


def prepare_folder(folder: Path) -> None:
    """Create the folder and check that it can be written to, before the work that will fill it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(f"cannot write to the folder {folder}: {error.strerror}") from error


def write_atomically(path: Path, data: bytes, mode: int) -> None:
    """Replace a file so that a reader sees the old or the whole new content, never with a looser mode."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        draft.replace(path)
    except OSError as error:
        raise CannotRun(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
