"""The `kubejam` command with one more subcommand, so that it fails and stops as the others do."""

from contextlib import suppress

import click

from kubejam.__main__ import main
from kubejam.cli.app import app
from kubejam.compose.workload import keep_workload
from kubejam.process import run_until_signalled


@app.command()
@click.option("--jobs", type=click.IntRange(1, 20_000), required=True, metavar="N")
def workload(jobs: int) -> None:
    """Create the Jobs of stream-exhaustion, and log what becomes of them, until interrupted."""
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: keep_workload(jobs))


if __name__ == "__main__":
    main()
