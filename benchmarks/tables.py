"""Prints both main tables: the costs beside kube-apiserver, and the largest cluster.

    python -m benchmarks.tables [--rounds N] [--nodes N] [--hold-seconds N] ...

With its defaults it takes over an hour. It needs `make programs`, and exits with 1 if a target is missed.
"""

import argparse

from benchmarks import cost, scale
from benchmarks.gauges import exit_by


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    cost.add_options(parser)
    scale.add_options(parser)
    options = parser.parse_args()
    met = cost.print_table(options)
    print(flush=True)
    exit_by(met | scale.print_table(options))


if __name__ == "__main__":
    main()
