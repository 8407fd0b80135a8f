"""Runs the code under test as a process of its own, and keeps its output for a failure's report."""

import io
import os
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from kubejam.process_group import ProcessGroup

_LINES_KEPT = 10_000
_LONGEST_LINE = 10_000
_LINES_REPORTED = 100
_GRACE = 5.0


class Operator:
    """A running command. Leaving its `with` block, or stopping the cluster, ends it and its children."""

    def __init__(
        self,
        command: Sequence[str],
        kubeconfig: Path,
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
    ) -> None:
        self.command = list(command)
        self._env = {"KUBECONFIG": str(kubeconfig), **env}
        self._cwd = cwd
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._start()

    def __repr__(self) -> str:
        state = "running" if self.returncode is None else f"exited with {self.returncode}"
        return f"<Operator {shlex.join(self.command)}, {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def output(self) -> str:
        """The last 10,000 lines of its standard output and error, across restarts."""
        return "".join(self._lines.copy())

    @property
    def returncode(self) -> int | None:
        """Its exit code, or None while it runs."""
        return self._group.process.poll()

    def stop(self) -> None:
        """Send SIGTERM, and SIGKILL if it has not exited after five seconds."""
        self._group.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._group.process.wait(_GRACE)
        self.kill()

    def kill(self) -> None:
        """End it at once, as a crash would."""
        self._group.close()
        self._reader.join(_GRACE)

    def restart(self) -> None:
        """Kill it if it is running, and start it again."""
        self.kill()
        self._start()

    def _start(self) -> None:
        try:
            self._group = ProcessGroup(self.command, self._cwd, self._env, subprocess.PIPE)
        except OSError as error:
            raise RuntimeError(f"cannot run {self.command[0]}: {error.strerror}: {error.filename}") from None
        self._reader = threading.Thread(target=self._read, args=(self._group.process.stdout,), daemon=True)
        self._reader.start()

    def _read(self, pipe: IO[bytes]) -> None:
        with io.TextIOWrapper(pipe, errors="replace") as output:
            while line := output.readline(_LONGEST_LINE):
                self._lines.append(line)


def report(operator: Operator) -> tuple[str, str]:
    """Return the title and the text of an operator's section in a failure's report."""
    lines = operator.output.splitlines()
    tail = "\n".join(lines[-_LINES_REPORTED:]) or "It has printed nothing."
    return f"kubejam output of {repr(operator).removeprefix('<Operator ').removesuffix('>')}", tail
