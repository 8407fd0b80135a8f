"""A slow disk: a FIFO that the server logs to, and that is read only so fast."""

import asyncio
import os
from pathlib import Path

_PIPE_BYTES = 64 << 10


class SlowDisk:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "audit.log"
        self.lines = 0
        self.saw_bodies = False
        os.mkfifo(self.path, 0o600)
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)

    def take(self, size: int = _PIPE_BYTES) -> int:
        """Read up to `size` bytes of the log, and return how many there were."""
        try:
            data = os.read(self._descriptor, min(size, _PIPE_BYTES))
        except BlockingIOError:
            return 0
        self.lines += data.count(b"\n")
        self.saw_bodies = self.saw_bodies or b'"requestObject"' in data
        return len(data)

    def unthrottle(self) -> None:
        asyncio.get_running_loop().add_reader(self._descriptor, self.take)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)
