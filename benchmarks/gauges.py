"""What the kernel says of another process. Linux only."""

import ctypes
import os
import sys
import time
from pathlib import Path


class Gauges:
    def __init__(self, pid):
        self._folder = Path(f"/proc/{pid}")
        clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        self._clock = clock.value

    @property
    def cpu(self):
        """Seconds, of all its threads, in user and kernel mode."""
        return time.clock_gettime(self._clock)

    @property
    def memory(self):
        return self._bytes("VmRSS")

    @property
    def peak_memory(self):
        return self._bytes("VmHWM")

    @property
    def descriptors(self):
        return len(list((self._folder / "fd").iterdir()))

    def _bytes(self, field):
        return int((self._folder / "status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def exit_by(targets):
    """`targets` says of each name whether it was met."""
    if missed := [name for name, met in targets.items() if not met]:
        sys.exit(f"missed: {', '.join(missed)}")
