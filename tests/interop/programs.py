"""The real programs. `make interop` installs them; one that is missing fails the test."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("KUBEJAM_PROGRAMS") or Path(__file__).parents[2] / ".programs")


def program(environment, name):
    path = ROOT / environment / "bin" / name
    if not path.exists():
        pytest.fail(f"{path} is missing; `make programs` installs it")
    return str(path)
