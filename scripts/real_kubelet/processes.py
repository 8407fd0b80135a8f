"""Starts the programs of a measurement, and ends the measurement if one of them stops."""

import os
import subprocess
import sys
import time
from pathlib import Path

started = {}


def run(*command):
    try:
        subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{command[0]} failed: {getattr(error, 'stderr', error)}")


def start(name, *command, cwd=None, **environment):
    with Path(f"{name}.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        started[name] = subprocess.Popen(command, cwd=cwd, env={**os.environ, **environment}, **streams)


def wait_for(what, condition, deadline):
    while not (value := condition()):
        for name, process in started.items():
            if process.poll() is not None:
                sys.exit(f"the {name} stopped: {' '.join(Path(f'{name}.log').read_text().split())[-400:]}")
        if time.time() > deadline:
            sys.exit(f"gave up waiting for {what}; --keep DIR keeps the logs")
        time.sleep(0.1)
    return value


def rest_until(moment):
    wait_for("the clock", lambda: time.time() >= moment, moment + 60)
