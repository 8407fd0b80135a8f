"""A user's command that can be started again and again, and whose output is kept across the starts."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from kubejam.process_group import ProcessGroup, tail
from kubejam_base.errors import CannotRun

_TAIL_BYTES = 4096
_TAIL_LINES = 25


class ProgramFailed(CannotRun):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Program:
    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        """Start the command."""
        self._command = command
        self._folder = folder
        self._variables = variables
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (`close` closes it)
        try:
            self.group = self._start()
        except CannotRun:
            self._log.close()
            raise

    @property
    def output(self) -> str:
        """The last lines that it has printed."""
        return "\n".join(tail(self._log, _TAIL_BYTES).splitlines()[-_TAIL_LINES:])

    def restart(self) -> None:
        self.group.close()
        self.group = self._start()

    def close(self) -> None:
        self.group.close()
        self._log.close()

    def _start(self) -> ProcessGroup:
        try:
            return ProcessGroup(self._command, self._folder, self._variables, self._log)
        except OSError as error:
            raise CannotRun(f"cannot run {self._command[0]}: {error.strerror}") from None
