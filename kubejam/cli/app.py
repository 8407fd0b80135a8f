"""The command line, and how its failures become exit codes."""

import importlib
import logging
import pkgutil
import sys
from typing import NoReturn

import typer

from kubejam.cli import commands
from kubejam.cli.exit_codes import Exit
from kubejam.terminal import describe_crash, printable, start_logging
from kubejam_wire.errors import BadInput, CannotRun

app = typer.Typer(
    help="A Kubernetes apiserver and kubelet fleet, true down to the HTTP/2 frame.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for found in pkgutil.iter_modules(commands.__path__):
    if found.name != "options":
        app.add_typer(importlib.import_module(f"{commands.__name__}.{found.name}").app)


def run() -> None:
    start_logging(logging.INFO)
    try:
        app(prog_name="kubejam")
    except BadInput as error:
        _fail(str(error), Exit.BAD_INPUT)
    except CannotRun as error:
        _fail(str(error), Exit.CANNOT_RUN)
    except OSError as error:
        _fail(str(error), Exit.CANNOT_RUN)
    except Exception as error:
        _fail(describe_crash(error), Exit.CANNOT_RUN)


def _fail(message: str, code: Exit) -> NoReturn:
    print(f"kubejam: {printable(message)}", file=sys.stderr)
    sys.exit(code)
