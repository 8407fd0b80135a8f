"""Changes to the test's process while it has a cluster: its default kubeconfig, and its signals."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from kubejam.cluster.folder import remove_own_folders
from kubejam.process_group import IN_A_POD

# These read KUBECONFIG once, on import.
_EARLY_READERS = [
    f"{package}.config{module}"
    for package in ("kubernetes", "kubernetes.aio", "kubernetes_asyncio")
    for module in ("", ".kube_config")
]
_CACHED_PATH = "KUBE_CONFIG_DEFAULT_LOCATION"


@contextmanager
def default_kubeconfig(path: Path) -> Iterator[None]:
    """Make this the kubeconfig that clients find by default, so that none reaches a real cluster."""
    usual = os.environ.get("KUBECONFIG", "~/.kube/config")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(path))
            for name in IN_A_POD:
                patch.delenv(name, raising=False)
            for module in filter(None, map(sys.modules.get, _EARLY_READERS)):
                patch.setattr(module, _CACHED_PATH, str(path), raising=False)
            yield
    finally:
        for module in filter(None, map(sys.modules.get, _EARLY_READERS)):
            if getattr(module, _CACHED_PATH, None) == str(path):  # It was imported meanwhile.
                setattr(module, _CACHED_PATH, usual)


@contextmanager
def removing_folders_on_signal() -> Iterator[None]:
    """Remove the clusters' folders before SIGTERM or SIGHUP ends pytest, which runs no teardown then."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP) if on_main_thread else ()
    taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _die)
    try:
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is _die:
                signal.signal(number, signal.SIG_DFL)


def _die(number: int, _: object) -> None:
    remove_own_folders()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
