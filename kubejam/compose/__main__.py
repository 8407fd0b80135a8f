"""The `kubejam` command with one more subcommand, so that it fails and stops as the others do."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from kubejam.__main__ import main
from kubejam.cli.app import app
from kubejam.compose.workload import keep_workload
from kubejam.process import run_until_signalled


@app.command()
def workload(jobs: Annotated[int, Option(min=1, max=20_000, metavar="N")]) -> None:
    """Create the Jobs of stream-exhaustion, and log what becomes of them, until interrupted."""
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: keep_workload(jobs))


if __name__ == "__main__":
    main()
