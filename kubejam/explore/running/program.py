"""Runs a user's command so that neither it nor its children can outlive kubejam."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kubejam.cluster.operator import command_environment
from kubejam_base.errors import CannotRun

_WATCHDOG = ("/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0")
"""It leads the command's process group, and kills the group when its input closes.

The system closes that input when kubejam ends, even if kubejam is killed.
"""
_TAIL_BYTES = 4096
_TAIL_LINES = 25


class ProgramFailed(CannotRun):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Program:
    """A command that can be started again and again. Its output is kept across the starts."""

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        self._command = command
        self._folder = folder
        self._environment = command_environment({"PWD": str(folder), **variables})
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (`close` closes it)
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.stop()
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        try:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=subprocess.STDOUT,
                process_group=self._watchdog.pid,
            )
        except OSError as error:
            raise CannotRun(f"cannot run {self._command[0]}: {error.strerror}") from None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def is_working(self) -> bool:
        """Whether one of its threads is running or waits for a processor. Only Linux tells."""
        for thread in self._threads():
            with suppress(OSError):
                if Path(thread, "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                    return True
        return False

    @property
    def output(self) -> str:
        """The last lines that it has printed."""
        descriptor = self._log.fileno()
        start = max(0, os.fstat(descriptor).st_size - _TAIL_BYTES)
        lines = os.pread(descriptor, _TAIL_BYTES, start).decode(errors="replace").splitlines()
        return "\n".join(lines[-_TAIL_LINES:])

    def kill(self) -> None:
        """Kill the whole group, and any descendant that has left it. None of them runs after this call."""
        if self._watchdog is not None:
            descendants = {int(thread.split("/")[2]) for thread in self._threads()}
            for target in (-self._watchdog.pid, *descendants):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        if self._watchdog is not None:
            self._watchdog.communicate()
        self._process = None
        self._watchdog = None

    def close(self) -> None:
        self.stop()
        self._log.close()

    def _threads(self) -> Iterator[str]:
        """Yield the /proc folder of each thread of the process and of its descendants."""
        alive = self._process is not None and self._process.returncode is None
        pending = [str(self._process.pid)] if self._process and alive else []
        while pending:
            with suppress(OSError), os.scandir(f"/proc/{pending.pop()}/task") as threads:
                for thread in threads:
                    yield thread.path
                    with suppress(OSError):
                        pending += Path(thread, "children").read_text().split()
