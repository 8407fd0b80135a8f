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
@option("--print", "print_file", is_flag=True, help="Print the scenario's file, to start your own from.")
@option("--schema", is_flag=True, help="Print the JSON Schema of scenario files.")
def repro(
    name: str | None,
    variant: tuple[str, ...],
    assignments: tuple[str, ...],
    template: Path | None,
    speed: float,
    out: Path | None,
    print_file: bool,
    schema: bool,
) -> None:
    """Reproduce an incident on real sockets, beside each of its fixes.

    NAME is a built-in scenario, or the path of a scenario file. Leave it out to list the built-in ones.
    """
    from kubejam.cli import repro as command

    to_run = variant or assignments or template or out
    if schema and (name or print_file or to_run):
        raise BadInput("--schema takes no scenario and no other flag")
    if print_file and to_run:
        raise BadInput("--print shows the file as it is, and takes no other flag")
    if name is None and (to_run or print_file):
        raise BadInput("name the scenario to run; `kubejam repro` lists them")
    if schema:
        command.print_schema()
    elif name is None:
        command.list_scenarios()
    elif print_file:
        command.print_file(name)
    else:
        sys.exit(command.repro(name, variant, assignments, template, speed, out))
