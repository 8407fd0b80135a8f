"""The installed `kubejam` command, run as a user runs it."""

import inspect
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.waiting import wait_for

KUBEJAM = str(Path(sys.executable).with_name("kubejam"))


def kubejam(*args, **options):
    result = subprocess.run(
        [KUBEJAM, *map(str, args)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        check=False,
        **options,
    )
    assert "Traceback" not in result.stderr
    return result


class Background:
    """A program in a process group of its own, which is killed with the `with` block."""

    def __init__(self, *command, stdin=subprocess.DEVNULL, **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in __exit__)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=stdin,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._log.close()

    @property
    def output(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for(self, condition, timeout=60):
        try:
            wait_for(lambda: self.process.poll() is not None or condition(), timeout)
            assert self.process.poll() is None or condition(), "the program has ended"
        except AssertionError as error:
            error.add_note(f"Waiting for: {inspect.getsource(condition).strip()}")
            error.add_note(self.output[-3000:])
            raise

    def wait_for_text(self, text):
        self.wait_for(lambda: text in self.output)

    def interrupt(self):
        """As Ctrl-C does. Returns the exit code."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(30)

    def survivors(self):
        """The live processes of its group."""
        table = subprocess.check_output(["ps", "-A", "-o", "pgid=,pid=,stat="], text=True)
        rows = (line.split() for line in table.splitlines())
        return [int(pid) for group, pid, state in rows if int(group) == self.process.pid and "Z" not in state]


class Shim(Background):
    """`kubejam etcd`."""

    def __init__(self):
        super().__init__(KUBEJAM, "etcd", "--port", "0")

    @property
    def url(self):
        self.wait_for_text("serving etcd at")
        return self.output.split()[-1]


class ProxyCommand(Background):
    def __init__(self, folder, upstream):
        self.kubeconfig = folder / "proxy-kubeconfig"
        super().__init__(KUBEJAM, "proxy", "--upstream", upstream, "--kubeconfig", self.kubeconfig)

    def __enter__(self):
        return Serve.__enter__(self)


class Serve(Background):
    def __init__(self, folder, *flags):
        self.kubeconfig = folder / "kubeconfig"
        super().__init__(KUBEJAM, "serve", "--kubeconfig", self.kubeconfig, "--port", "0", *flags)

    def __enter__(self):
        try:
            self.wait_for_text("export KUBECONFIG")
        except BaseException:
            self.__exit__()
            raise
        return self
