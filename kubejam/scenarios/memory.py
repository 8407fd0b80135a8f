"""This process's memory. It is kubejam's own, in Python, and says nothing of a Go server's."""

import resource
from pathlib import Path

_STATM = Path("/proc/self/statm")


def resident_bytes() -> int:
    """Return the resident memory. Without /proc, as on macOS, return its peak so far."""
    if _STATM.exists():
        return int(_STATM.read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def mebibytes(size: float) -> float:
    return round(size / 2**20, 1)
