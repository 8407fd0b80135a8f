"""Runs the user's own commands against the scenario's cluster.

A worker process is ended with SIGKILL, so it cannot clean up. A shell therefore waits for a pipe from
the worker to close, and then removes the folder with the kubeconfig.
"""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from kubejam.kubeconfig import write_kubeconfig
from kubejam.process_group import ProcessGroup, tail
from kubejam_apiserver.controlplane import ControlPlane

_REMOVE_AT_THE_END = 'read _; rm -rf -- "$1"'
_OUTPUT_KEPT = 1000
_CANNOT_RUN = 127
"""The exit code that a shell gives for a command that it cannot find."""


class Exit(NamedTuple):
    code: int
    output: str
    """The end of what the command has printed."""

    def __str__(self) -> str:
        return f"exited with {self.code}: {self.output}".removesuffix(": ")


class Commands:
    def __init__(self, server: ControlPlane, folder: Path) -> None:
        """Commands run in `folder`."""
        self._server = server
        self._folder = folder
        self._kubeconfig: Path | None = None
        self._remover: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._remover is not None:
            self._remover.communicate()

    async def run(self, command: Sequence[str]) -> Exit:
        """Wait for a command to exit. Its exit, or a cancellation, ends whatever it has started."""
        variables = {"KUBECONFIG": str(self._written_kubeconfig())}
        # With a pipe, a child that the command leaves behind would keep us waiting for its end.
        with tempfile.TemporaryFile() as output:
            try:
                group = ProcessGroup(command, self._folder, variables, output)
            except OSError as error:
                return Exit(_CANNOT_RUN, f"cannot run {command[0]}: {error.strerror}")
            with closing(group):
                return Exit(await group.exit_code(), tail(output, _OUTPUT_KEPT).strip())

    def _written_kubeconfig(self) -> Path:
        if self._kubeconfig is None:
            server = self._server
            folder = tempfile.mkdtemp(prefix="kubejam-")
            self._remover = subprocess.Popen(
                ("sh", "-c", _REMOVE_AT_THE_END, "sh", folder),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            path = self._kubeconfig = Path(folder) / "kubeconfig"

            def write(token: str) -> None:
                write_kubeconfig(path, server.url, server.authority.pem, token)

            write(server.token)
            server.token_listeners.append(write)
        return self._kubeconfig
