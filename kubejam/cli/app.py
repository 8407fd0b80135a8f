"""Commands, flags and exit codes."""

import logging
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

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

Speed = Annotated[float, Option(metavar="X", help="Emulated seconds per real second, at most 20.")]
Nodes = Annotated[int, Option(min=0, max=10_000, metavar="N", help="How many nodes to emulate.")]


@app.command()
def repro(
    name: Annotated[str | None, Argument(help="The scenario. Leave it out to list them.")] = None,
    variant: Annotated[
        list[str] | None, Option(metavar="V", help="Run only this variant. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    template: Annotated[
        Path | None,
        Option("-f", metavar="TEMPLATE", help="Your own manifests, with %JOB_ID% in their names."),
    ] = None,
    speed: Speed = 10,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write result.json here.")] = None,
) -> None:
    """Reproduce an incident on real sockets, beside each of its fixes."""
    from kubejam.cli import repro as command

    if name is None and (variant or assignments or template or out):
        raise BadInput("name the scenario to run; `kubejam repro` lists them")
    if name is None:
        command.list_scenarios()
    else:
        raise typer.Exit(command.repro(name, variant or [], assignments or [], template, speed, out))


@app.command()
def serve(
    kubeconfig: Annotated[Path, Option(metavar="FILE", help="Written once the server is ready.")],
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 6443,
    nodes: Nodes = 1,
    controllers: Annotated[
        str, Option(metavar="LIST", help="Comma-separated: *, none, NAME or -NAME.")
    ] = "*",
    speed: Speed = 1,
    bind_address: Annotated[str, Option(metavar="A", help="Where to listen.")] = "127.0.0.1",
    advertise_address: Annotated[
        str | None, Option(metavar="A", help="The host that the kubeconfig names.")
    ] = None,
    tls_san: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name for the certificate. Repeatable.")
    ] = None,
    client_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Accept client certificates from these CAs.")
    ] = None,
    http2_max_streams_per_connection: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="The stream limit. 0 means 100.")
    ] = 100,
) -> None:
    """Run an apiserver, with controllers and nodes, until interrupted."""
    from kubejam.cli import serve as command
    from kubejam_apiserver.settings import ServerSettings

    client_cas = ""
    if client_ca_file is not None:
        from kubejam_wire.documents import read_text

        client_cas = read_text(client_ca_file)
    settings = ServerSettings(
        bind_address=bind_address,
        port=port,
        advertise_address=advertise_address,
        tls_sans=tuple(tls_san or ()),
        client_cas=client_cas,
        max_streams=http2_max_streams_per_connection or 100,
        controllers=tuple(name.strip() for name in controllers.split(",")),
    )
    command.serve(settings, speed, nodes, kubeconfig)


@app.command()
def kubelet(
    nodes: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many nodes.")] = 1,
    name_prefix: Annotated[str | None, Option(metavar="P", help="Nodes are P-0, P-1 and so on.")] = None,
    release: Annotated[str, Option(metavar="R", help="The kubelet release to behave as.")] = "1.34",
    strategy: Annotated[
        str | None,
        Option(metavar="get|cache|watch", help="How to read ConfigMaps and Secrets. Default: as R."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before using a real cluster.")] = False,
    kubeconfig: Annotated[Path | None, Option(metavar="FILE", help="As for kubectl.")] = None,
    context: Annotated[str | None, Option(metavar="NAME", help="As for kubectl.")] = None,
) -> None:
    """Run emulated nodes against kubejam or a real apiserver, until interrupted."""
    from kubejam.cli import kubelet as command
    from kubejam_kubelet.releases import find_release
    from kubejam_wire.kube.kubeconfig import load_access

    chosen = find_release(release, strategy)
    command.kubelet(load_access(kubeconfig, context), chosen, nodes, name_prefix, confirmed=yes)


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
