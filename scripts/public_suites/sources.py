"""Fetches a suite, and the packages that it imports, into a folder that is thrown away afterwards."""

import shutil
import subprocess
import sys
from pathlib import Path

from scripts.public_suites.suites import TOOLS

STAND_INS = Path(__file__).with_name("stand_ins")


def make_environment(folder, *requirements):
    """Return the Python of a new virtual environment that has pytest and the requirements."""
    python = folder / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    _pip("--python", python, "install", "--no-compile", *TOOLS, *requirements)
    return python


def download(suite, folder):
    """Unpack the suite's source distribution, and return its root."""
    package = suite.release.partition("==")[0]
    _pip("download", "--no-deps", "--no-binary", package, "--dest", folder, suite.release)
    (archive,) = folder.glob("*.tar.gz")
    shutil.unpack_archive(archive, folder, filter="data")
    root = folder / archive.name.removesuffix(".tar.gz")
    for name, place in suite.stand_ins.items():
        (root / place).parent.mkdir(exist_ok=True)
        shutil.copy(STAND_INS / name, root / place)
    return root


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--quiet", *arguments], check=True)
