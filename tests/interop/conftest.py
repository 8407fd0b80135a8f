import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.commands import Serve
from tests.interop.programs import program


class Shell:
    """A user's shell with KUBECONFIG set, and nothing else."""

    def __init__(self, serve):
        self.serve, self.home = serve, serve.kubeconfig.parent
        self.env = {"KUBECONFIG": str(serve.kubeconfig), "HOME": str(self.home), "PATH": os.environ["PATH"]}

    def run(self, *command, stdin=None, code=0):
        result = subprocess.run(
            command, input=stdin, env=self.env, capture_output=True, text=True, check=False, timeout=90
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    def kubectl(self, line, *more, objects=None, code=0):
        stdin = None if objects is None else json.dumps(objects)
        files = () if objects is None else ("-f", "-")
        return self.run(
            program("kubernetes", "kubectl"), *line.split(), *more, *files, stdin=stdin, code=code
        )

    def get(self, what):
        return json.loads(self.kubectl(f"get {what} -o json"))


@pytest.fixture
def start_shell(tmp_path):
    with ExitStack() as stack:

        def start(*flags):
            shell = Shell(stack.enter_context(Serve(tmp_path, "--nodes", "2", "--speed", "5", *flags)))
            stack.callback(_check_log, shell.serve)
            return shell

        yield start


def _check_log(serve):
    assert "internal error" not in serve.output


@pytest.fixture
def shell(start_shell):
    return start_shell()
