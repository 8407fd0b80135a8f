"""The audit log's file, private to its owner and rotated under the names that kube-apiserver uses."""

import gzip
import logging
import os
import shutil
import stat
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from kubejam_apiserver.front.audit.settings import LogSettings
from kubejam_base import realtime
from kubejam_base.errors import BadInput

log = logging.getLogger(__name__)

_DEFAULT_MEBIBYTES = 100
_STAMP = "%Y-%m-%dT%H-%M-%S.%f"
_STANDARD_OUTPUT = 1


class LogFile:
    """A call to `write` can block for any length of time. Only a regular file is rotated."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        self._path = Path(settings.path)
        self._limit = (settings.maxsize or _DEFAULT_MEBIBYTES) << 20
        try:
            if settings.path == "-":
                self._descriptor = os.dup(_STANDARD_OUTPUT)
                self._rotates = False
            else:
                self._descriptor = self._open()
                self._rotates = stat.S_ISREG(self._path.lstat().st_mode)
        except OSError as error:
            raise BadInput(f"cannot open the audit log {settings.path}: {error.strerror}") from error

    def write(self, lines: list[bytes]) -> None:
        size = os.fstat(self._descriptor).st_size
        start = 0
        for index, line in enumerate(lines if self._rotates else ()):
            if size and size + len(line) > self._limit:
                self._append(lines[start:index])
                self._rotate()
                size = 0
                start = index
            size += len(line)
        self._append(lines[start:])

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> int:
        with suppress(FileExistsError):
            self._path.parent.mkdir(0o700, parents=True)
        # Opened for reading too, a FIFO does not wait for its reader, nor fail when that leaves.
        return os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    def _append(self, lines: list[bytes]) -> None:
        data = memoryview(b"".join(lines))
        while data:
            data = data[os.write(self._descriptor, data) :]

    def _rotate(self) -> None:
        backups = self._backups()
        when = max((realtime.utc_now(), *(made + timedelta(milliseconds=1) for made, _ in backups)))
        path = self._path
        backup = path.with_name(f"{path.stem}-{when.strftime(_STAMP)[:-3]}{path.suffix}")
        with suppress(FileNotFoundError):  # Someone has moved it already.
            path.rename(backup)
        previous = self._descriptor
        self._descriptor = self._open()
        os.close(previous)
        try:
            self._tidy()
        except OSError as error:
            log.warning("audit log: cannot tidy the rotated files: %s", error)

    def _tidy(self) -> None:
        settings = self._settings
        now = realtime.utc_now()
        for newer, (made, backup) in enumerate(self._backups()):
            if 0 < settings.maxbackup <= newer or 0 < settings.maxage <= (now - made).days:
                backup.unlink()
            elif settings.compress and backup.suffix != ".gz":
                _compress(backup)

    def _backups(self) -> list[tuple[datetime, Path]]:
        """Return the rotated files, newest first."""
        found = []
        pattern = f"{self._path.stem}-".replace("%", "%%") + _STAMP + self._path.suffix.replace("%", "%%")
        for path in self._path.parent.iterdir():
            for ending in ("", ".gz"):
                with suppress(ValueError):
                    found.append((datetime.strptime(path.name, pattern + ending).replace(tzinfo=UTC), path))
        return sorted(found, reverse=True)


def _compress(path: Path) -> None:
    with (
        path.open("rb") as plain,
        _private(f"{path}.gz") as file,
        gzip.GzipFile(path.name, "wb", 6, file) as packed,
    ):
        shutil.copyfileobj(plain, packed)
    path.unlink()


def _private(path: str) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")
