"""Runs the built-in scenarios at full size, one after another: `make scenarios [ARGS="NAME..."]`.

It fails unless each gives its expected verdicts within two minutes.
"""

import subprocess
import sys
import time

from kubejam.scenarios.table import SCENARIOS

LONGEST = 120


def passes(name: str) -> bool:
    began = time.monotonic()
    command = sys.executable, "-m", "kubejam", "repro", name
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - began
    result = f"exit code {run.returncode}" if run.returncode else "too slow" if seconds > LONGEST else "ok"
    print(f"{name:20} {seconds:4.0f} s  {result}", flush=True)
    if run.returncode:
        print(run.stdout, run.stderr, sep="", flush=True)
    return result == "ok"


if __name__ == "__main__":
    failed = [name for name in sys.argv[1:] or SCENARIOS if not passes(name)]
    sys.exit(f"These did not pass: {', '.join(failed)}" if failed else 0)
