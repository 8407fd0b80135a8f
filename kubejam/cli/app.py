"""The command line, and how its failures become exit codes."""

import io
import logging
import sys
from contextlib import suppress
from typing import NoReturn

import click

from kubejam.cli.commands.cleanup import cleanup
from kubejam.cli.commands.etcd import etcd
from kubejam.cli.commands.explore import explore
from kubejam.cli.commands.fault import fault
from kubejam.cli.commands.kubelet import kubelet
from kubejam.cli.commands.load import compare, load, shard
from kubejam.cli.commands.proxy import proxy
from kubejam.cli.commands.rbac import rbac
from kubejam.cli.commands.repro import repro
from kubejam.cli.commands.serve import serve
from kubejam.cli.commands.top import top
from kubejam.cli.exit_codes import Exit
from kubejam.terminal import describe_crash, printable, start_logging
from kubejam_base.errors import BadInput, CannotRun

app = click.Group(
    help="A Kubernetes apiserver and kubelet fleet, true down to the HTTP/2 frame.",
    commands=[repro, explore, serve, proxy, kubelet, etcd, top, load, compare, shard, cleanup, fault, rbac],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
click.version_option(package_name="kubejam", message="%(prog)s %(version)s")(app)


def run() -> None:
    start_logging(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold what the locale cannot write.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kubejam", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(Exit.BAD_INPUT)
    except click.Abort:
        raise KeyboardInterrupt from None
    except BadInput as error:
        _fail(str(error), Exit.BAD_INPUT)
    except CannotRun as error:
        _fail(str(error), Exit.CANNOT_RUN)
    except OSError as error:
        _fail(str(error), Exit.CANNOT_RUN)
    except Exception as error:
        _fail(describe_crash(error), Exit.CANNOT_RUN)


def _fail(message: str, code: Exit) -> NoReturn:
    with suppress(OSError):  # The terminal may be gone.
        print(f"kubejam: {printable(message)}", file=sys.stderr)
    sys.exit(code)
