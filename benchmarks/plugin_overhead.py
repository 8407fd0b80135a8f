"""What the plugin adds to a pytest run that does not use it.

    python -m benchmarks.plugin_overhead [--runs N]

Whole runs vary by more than it costs, so each run times the steps that the plugin causes: pytest's
look at the files of its distribution, its import, and its registration. Use
an environment that has the wheel, since an editable install lists no files. It exits with 1 if the
target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

LONGEST = 0.010

_PROBE = """
import importlib.metadata, sys, time
import pytest
from _pytest.config import PytestPluginManager

spent = 0.0

def timed(function, ours):
    def call(*args, **options):
        global spent
        began = time.perf_counter()
        result = function(*args, **options)
        spent += (time.perf_counter() - began) * ours(*args)
        return result
    return call

distribution, point = importlib.metadata.Distribution, importlib.metadata.EntryPoint
is_ours = lambda dist: any(each.name == "kubejam" for each in dist.entry_points)
distribution.files = property(timed(distribution.files.fget, is_ours))
point.load = timed(point.load, lambda each: each.name == "kubejam")
PytestPluginManager.register = timed(PytestPluginManager.register, lambda _, __, name="": name == "kubejam")
began = time.perf_counter()
assert pytest.main(["-q", "-p", "no:cacheprovider"]) == 0
assert "kubejam.pytest_plugin" in sys.modules, "kubejam's entry point is not installed"
print(spent, time.perf_counter() - began)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=15, metavar="N")
    runs = max(1, parser.parse_args().runs)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): ...\n")
        outputs = [
            subprocess.check_output([sys.executable, "-Wignore", "-c", _PROBE], cwd=folder)
            for _ in range(runs)
        ]
    plugin, whole = (median(float(output.split()[column]) for output in outputs) for column in (-2, -1))
    print(f"the plugin takes {plugin * 1000:.1f} ms of a {whole * 1000:.0f} ms run, as the median of {runs}")
    if plugin > LONGEST:
        sys.exit(f"missed: {LONGEST * 1000:g} ms")


if __name__ == "__main__":
    main()
