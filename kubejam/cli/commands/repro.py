"""The flags of `kubejam repro`."""

import sys
from pathlib import Path

import click
from click import option

from kubejam.cli.commands import options
from kubejam.cli.commands.options import PATH
from kubejam_base.errors import BadInput


@click.command()
@click.argument("name", required=False)
@option("--variant", multiple=True, metavar="V", help="Run only this variant. Repeatable.")
@option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable.")
@option("-f", "template", type=PATH, metavar="TEMPLATE", help="Your manifests, with %JOB_ID% in their names.")
@options.speed(10)
@options.OUT
def repro(
    name: str | None,
    variant: tuple[str, ...],
    assignments: tuple[str, ...],
    template: Path | None,
    speed: float,
    out: Path | None,
) -> None:
    """Reproduce an incident on real sockets, beside each of its fixes.

    NAME is the scenario. Leave it out to list them.
    """
    from kubejam.cli import repro as command

    if name is None and (variant or assignments or template or out):
        raise BadInput("name the scenario to run; `kubejam repro` lists them")
    if name is None:
        command.list_scenarios()
    else:
        sys.exit(command.repro(name, variant, assignments, template, speed, out))
