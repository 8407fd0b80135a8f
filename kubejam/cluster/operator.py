"""Runs the code under test as a process of its own, and keeps its output for a failure's report."""

import os
import shlex
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

_LINES_KEPT = 10_000
_LONGEST_LINE = 10_000
_LINES_REPORTED = 100
_GRACE = 5.0
IN_A_POD = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
"""With these set, a client would prefer the cluster that the test itself runs in."""

_running: set[int] = set()


def command_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the environment for a user's command, which must not find the cluster of a pod it runs in."""
    inherited = {name: value for name, value in os.environ.items() if name not in IN_A_POD}
    return {**inherited, "PYTHONUNBUFFERED": "1", **variables}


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
        self._env = command_environment({"KUBECONFIG": str(kubeconfig), **env})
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
        return self._process.poll()

    def stop(self) -> None:
        """Send SIGTERM, and SIGKILL if it has not exited after five seconds."""
        self._signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        self.kill()

    def kill(self) -> None:
        """End it at once, as a crash would."""
        self._signal(signal.SIGKILL)
        _running.discard(self._process.pid)
        self._process.wait()
        self._reader.join(_GRACE)

    def restart(self) -> None:
        """Kill it if it is running, and start it again."""
        self.kill()
        self._start()

    def _start(self) -> None:
        try:
            self._process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=self._cwd,
                env=self._env,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise RuntimeError(f"cannot run {self.command[0]}: {error.strerror}: {error.filename}") from None
        _running.add(self._process.pid)
        self._reader = threading.Thread(target=self._read, args=(self._process,), daemon=True)
        self._reader.start()

    def _read(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        with process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                self._lines.append(line)

    def _signal(self, number: int) -> None:
        if self._process.pid in _running:
            _signal_group(self._process.pid, number)


def report(operator: Operator) -> tuple[str, str]:
    """Return the title and the text of an operator's section in a failure's report."""
    lines = operator.output.splitlines()
    tail = "\n".join(lines[-_LINES_REPORTED:]) or "It has printed nothing."
    return f"kubejam output of {repr(operator).removeprefix('<Operator ').removesuffix('>')}", tail


def kill_all() -> None:
    """Kill every operator of this process, which is about to die without running its teardown."""
    for pid in _running:
        _signal_group(pid, signal.SIGKILL)


def _signal_group(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies.
        os.killpg(pid, number)
