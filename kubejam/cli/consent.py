"""Asks before a command changes a cluster that does not state that it is emulated."""

import sys
from collections.abc import Sequence

from kubejam.terminal import printable
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.access import Access


def plan_lines(access: Access, plan: list[str], warnings: Sequence[str] = ()) -> list[str]:
    lines = [
        f"  context: {access.context}",
        f"  server:  {access.server}",
        "kubejam will:",
        *(f"  - {step}" for step in plan),
        *(f"Warning: {warning}" for warning in warnings),
    ]
    return list(map(printable, lines))


def ask_first(access: Access, plan: list[str], warnings: Sequence[str] = (), *, confirmed: bool) -> None:
    """Show the plan, and return only if the user agrees to it or has passed --yes."""
    warning = "This server does not say that its cluster is emulated, so it may be a real one."
    print(warning, *plan_lines(access, plan, warnings), sep="\n", file=sys.stderr, flush=True)
    if confirmed:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise BadInput("there is no terminal to ask on; pass --yes to go ahead")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CannotRun("not confirmed; nothing was changed")
