"""The private folder that holds a cluster's credentials.

Its process holds a lock on it. One that is killed cannot remove its folder, so the next process to
start a cluster removes those that nobody has locked.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

KUBECONFIG = "kubeconfig"

_PREFIX = "kubejam-cluster-"
_held: dict[Path, int] = {}
"""The id of the process that made each folder."""


@contextmanager
def private_folder() -> Iterator[Path]:
    _remove_abandoned(tempfile.gettempdir())
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
    _held[folder] = os.getpid()
    try:
        with _lock(folder):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        del _held[folder]


def remove_own_folders() -> None:
    """Remove this process's folders at once, because it is about to end without cleaning up."""
    for folder, owner in list(_held.items()):
        if owner == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _remove_abandoned(parent: str) -> None:
    # A folder without a kubeconfig may be too new to have its lock.
    with suppress(OSError):
        for kubeconfig in Path(parent).glob(f"{_PREFIX}*/{KUBECONFIG}"):
            with suppress(OSError), _lock(kubeconfig.parent) as abandoned:
                if abandoned:
                    shutil.rmtree(kubeconfig.parent)


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Lock a folder. It yields False if another process has the lock, or the file system has no locks."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        yield locked
    finally:
        os.close(descriptor)
