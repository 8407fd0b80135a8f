"""Count a kubelet's requests to a real kube-apiserver, by phase, verb and resource.

    python -m scripts.real_kubelet real                   the real kubelet, on a stub runtime
    python -m scripts.real_kubelet PATH/TO/kubejam        that executable's `kubelet` command
    python -m scripts.real_kubelet real PATH/TO/kubejam   one after the other, in one table

Each kubelet takes three minutes. This needs Linux, root, ip and openssl, and
`make count-requests` installs the rest.

A real kubelet changes the settings of the machine that it starts on, so never start it by hand.
Here it is confined: see confinement.py.
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from scripts.real_kubelet.confinement import confined
from scripts.real_kubelet.kubelets import check_installed
from scripts.real_kubelet.phases import PHASES, measure


def print_table(names, results):
    def row(label, cells):
        print(f"{label:44}", *(f"{cell:>9}" for cell in cells))

    for phase, seconds in PHASES.items():
        row(f"{phase} ({seconds} s)", names)
        for key in sorted(
            {key for result in results for key in result[phase]}, key=lambda k: k.split()[::-1]
        ):
            row(f"  {key}", (result[phase].get(key, 0) for result in results))
        row("  total", (sum(result[phase].values()) for result in results))


def main():
    parser = argparse.ArgumentParser(
        prog="python -m scripts.real_kubelet",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("kubelets", nargs="+", metavar="KUBELET")
    parser.add_argument("--json", action="store_true", help="print the counts as a list, one entry a kubelet")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep logs and a timeline in DIR/1, DIR/2..."
    )
    options = parser.parse_args()
    programs = [word if word == "real" else str(Path(word).absolute()) for word in options.kubelets]
    for program in programs:
        if program != "real" and not (Path(program).name == "kubejam" and os.access(program, os.X_OK)):
            parser.error(f"{program} is neither the word real nor an executable named kubejam")
    if options.keep and options.keep.exists() and (options.keep.is_file() or any(options.keep.iterdir())):
        parser.error(f"{options.keep} must be a new or an empty folder")
    check_installed(programs)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, program in enumerate(programs, 1):
            folder = (options.keep or Path(scratch)).resolve() / str(number)
            folder.mkdir(parents=True)
            confined(folder, partial(measure, program))
            results.append(json.loads((folder / "counts.json").read_text()))
    if options.json:
        print(json.dumps(results))
    else:
        print_table([Path(program).name for program in programs], results)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
