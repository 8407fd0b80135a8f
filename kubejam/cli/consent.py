"""Asking before anything is done to a cluster that is not kubejam."""

import sys

from kubejam.terminal import printable
from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.access import Access


def plan_lines(access: Access, plan: list[str]) -> list[str]:
    lines = [
        f"  context: {access.context}",
        f"  server:  {access.server}",
        "kubejam will:",
        *(f"  - {step}" for step in plan),
    ]
    return list(map(printable, lines))


def ask_first(access: Access, plan: list[str], *, confirmed: bool) -> None:
    print("This is not a kubejam server.", *plan_lines(access, plan), sep="\n", file=sys.stderr, flush=True)
    if confirmed:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise BadInput("there is no terminal to ask on; pass --yes to go ahead")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CannotRun("not confirmed; nothing was changed")
