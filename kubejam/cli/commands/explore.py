"""The flags of `kubejam explore`."""

import sys
from pathlib import Path

import click
from click import option

from kubejam.cli.commands import options
from kubejam.cli.commands.options import PATH


@click.command()
@click.argument("file", type=PATH, required=False)
@options.OUT
@option("--replay", type=PATH, metavar="FILE", help="Repeat the one finding that this replay file holds.")
@option("--junit", type=PATH, metavar="FILE", help="Write each plan as a JUnit test case, for CI.")
def explore(file: Path | None, out: Path | None, replay: Path | None, junit: Path | None) -> None:
    """Find a controller's bugs by trying crashes, lost replies, failed writes and stale views.

    FILE names the controller's command and a workload.
    """
    from kubejam.cli import explore as command

    sys.exit(command.explore(file, out, replay, junit))
