"""Runs a user's command so that neither it nor its children can outlive kubejam."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

IN_A_POD = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
"""With these set, a client would prefer the cluster that kubejam itself runs in."""

_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0")
"""It leads the command's process group, and kills the group when its input closes.

The system closes that input when kubejam ends, even if kubejam is killed.
"""
_POLL = 0.02


class ProcessGroup:
    """One start of a command, with all the processes that it starts in turn."""

    def __init__(
        self,
        command: Sequence[str],
        folder: str | os.PathLike[str] | None,
        variables: Mapping[str, str],
        output: IO[bytes] | int,
    ) -> None:
        """Start the command in `folder`, or raise OSError. Its errors go to `output` too."""
        inherited = {name: value for name, value in os.environ.items() if name not in IN_A_POD}
        working_folder = {"PWD": str(Path(folder).absolute())} if folder else {}
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        try:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**inherited, **working_folder, "PYTHONUNBUFFERED": "1", **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=self._watchdog.pid,
            )
        except BaseException:
            self._watchdog.kill()
            self._watchdog.communicate()
            raise

    @property
    def is_working(self) -> bool:
        """Whether one of its threads is running or waits for a processor. Only Linux tells."""
        for thread in self._threads():
            with suppress(OSError):
                if Path(thread, "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                    return True
        return False

    async def exit_code(self) -> int:
        """Wait for the command itself to exit."""
        while (code := self.process.poll()) is None:
            await asyncio.sleep(_POLL)
        return code

    def terminate(self) -> None:
        """Send SIGTERM to the whole group."""
        self._send(signal.SIGTERM, set())

    def kill(self) -> None:
        """Kill the whole group, and any descendant that has left it. None of them runs after this call."""
        self._send(signal.SIGKILL, {int(thread.split("/")[2]) for thread in self._threads()})

    def close(self) -> None:
        """Kill the group, and wait for the command to be gone."""
        self.kill()
        self.process.kill()
        self.process.wait()
        if self._watchdog.returncode is None:
            self._watchdog.communicate()

    def _send(self, number: int, others: set[int]) -> None:
        if self._watchdog.returncode is None:  # After that, the system may give its number to another.
            for target in (-self._watchdog.pid, *others):
                # macOS raises PermissionError for a group of zombies.
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, number)

    def _threads(self) -> Iterator[str]:
        """Yield the /proc folder of each thread of the process and of its descendants."""
        pending = [str(self.process.pid)] if self.process.returncode is None else []
        while pending:
            with suppress(OSError), os.scandir(f"/proc/{pending.pop()}/task") as threads:
                for thread in threads:
                    yield thread.path
                    with suppress(OSError):
                        pending += Path(thread, "children").read_text().split()


def tail(output: IO[bytes], size: int) -> str:
    """Return the end of a file that a command may still be writing to."""
    start = max(0, os.fstat(output.fileno()).st_size - size)
    return os.pread(output.fileno(), size, start).decode(errors="replace")
