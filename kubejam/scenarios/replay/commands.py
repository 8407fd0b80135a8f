"""Runs the user's own commands against the scenario's cluster.

A worker process is ended with SIGKILL, so it cannot clean up. Each command therefore has a shell
beside it that waits for a pipe from the worker to close, and then kills the command's process group.
The folder with the kubeconfig is removed in the same way.
"""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kubejam.cluster.operator import IN_A_POD
from kubejam.kubeconfig import write_kubeconfig
from kubejam_apiserver.controlplane import ControlPlane

_GUARDED = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_REMOVE_AT_THE_END = 'read _; rm -rf -- "$1"'
_OUTPUT_KEPT = 1000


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
        inherited = {name: value for name, value in os.environ.items() if name not in IN_A_POD}
        # With a pipe, a child that the command leaves behind would keep us waiting for its end.
        with tempfile.TemporaryFile() as output:
            lifeline, held = os.pipe()
            process = None
            try:
                process = await asyncio.create_subprocess_exec(
                    *("sh", "-c", _GUARDED, "sh", *command),
                    stdin=lifeline,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    cwd=self._folder,
                    env=inherited | {"KUBECONFIG": str(self._written_kubeconfig())},
                    start_new_session=True,
                )
                code = await process.wait()
            finally:
                os.close(lifeline)
                os.close(held)
                if process is not None:
                    await process.wait()
            output.seek(max(0, output.tell() - _OUTPUT_KEPT))
            return Exit(code, output.read().decode(errors="replace").strip())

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
