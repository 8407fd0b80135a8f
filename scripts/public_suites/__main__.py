"""python -m scripts.public_suites [--suite NAME]... [--checkout NAME=FOLDER]... [-k EXPRESSION]"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from scripts.public_suites import servers, sources
from scripts.public_suites.suites import SUITES

_OUTCOMES = ("passed", "failed", "skipped", "expected to fail")
_PYTEST = (
    "-P",
    "-m",
    "pytest",
    "-q",
    "--tb=short",
    "--timeout=120",
    "-o",
    "addopts=",
    "-p",
    "no:cacheprovider",
)


def run(suite, checkout, folder, expression):
    """Run a suite on a cluster of its own, and count its tests by outcome."""
    python = sources.make_environment(folder / "venv", checkout or suite.release, *suite.packages)
    root = checkout or sources.download(suite, folder)
    report = folder / "report.xml"
    command = [python, *_PYTEST, *suite.options, "-k", expression, f"--junit-xml={report}", suite.tests]
    for port in suite.ports:
        _require_free(port)
    with servers.cluster(folder) as kubeconfig:
        # The suite sees none of the user's own settings, so it cannot find another cluster.
        environment = {
            "HOME": str(folder),
            "KUBECONFIG": str(kubeconfig),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(sources.STAND_INS),
            "TMPDIR": str(folder),
        }
        if suite.kubectl:
            subprocess.run(["kubectl", *suite.kubectl], env=environment, check=True)
        ended = subprocess.run(command, cwd=root, env=environment, check=False)
    if ended.returncode not in (0, 1):
        sys.exit(f"pytest could not run the tests in {root}")
    return Counter(map(_outcome, ElementTree.parse(report).iter("testcase")))


def _require_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            sys.exit(f"the suite needs port {port}, which another program has")


def _outcome(case):
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skipped := case.find("skipped")) is not None:
        return "expected to fail" if skipped.get("type") == "pytest.xfail" else "skipped"
    return "passed"


def _checkout(text):
    name, _, folder = text.partition("=")
    if name not in SUITES or not folder or not Path(folder).is_dir():
        raise argparse.ArgumentTypeError(f"give one of {', '.join(SUITES)}, then = and a folder that exists")
    return name, Path(folder).resolve()


def parse_flags():
    parser = argparse.ArgumentParser(
        prog="python -m scripts.public_suites", description=sys.modules[__package__].__doc__
    )
    parser.add_argument("--suite", action="append", choices=SUITES, help="only this one; repeatable")
    parser.add_argument(
        "--checkout",
        action="append",
        default=[],
        type=_checkout,
        metavar="NAME=FOLDER",
        help="take this suite from a clone of its repository; repeatable",
    )
    parser.add_argument(
        "-k", default="", metavar="EXPRESSION", help="only the tests that match, as in pytest"
    )
    if not shutil.which("kubectl"):
        parser.error("the suites need kubectl on PATH")
    return parser.parse_args()


def main():
    flags = parse_flags()
    checkouts = dict(flags.checkout)
    counts = []
    lines = []
    for name in dict.fromkeys(flags.suite or SUITES):
        if not (source := checkouts.get(name) or SUITES[name].release):
            lines.append(f"{name}: not run. Only its repository has the tests: pass --checkout {name}=FOLDER")
            continue
        with tempfile.TemporaryDirectory(prefix="kubejam-suite-") as folder:
            counts.append(run(SUITES[name], checkouts.get(name), Path(folder), flags.k))
        figures = ", ".join(f"{counts[-1][outcome]} {outcome}" for outcome in _OUTCOMES)
        lines.append(f"{name} ({source}): {figures}")
    print("", *lines, sep="\n")
    return 1 if not counts or any(each["failed"] for each in counts) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
