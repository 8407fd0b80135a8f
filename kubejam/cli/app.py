"""The command line, and how its failures become exit codes."""

import logging
import sys
from typing import NoReturn

import typer

from kubejam.cli.commands import cleanup, etcd, fault, kubelet, load, repro, serve, top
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

for command in (repro, serve, kubelet, etcd, top, load, cleanup, fault):
    app.add_typer(command.app)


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
