"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Speed = Annotated[float, Option(metavar="X", help="Emulated seconds per real second, at most 20.")]
Kubeconfig = Annotated[Path | None, Option(metavar="FILE", help="As for kubectl.")]
Context = Annotated[str | None, Option(metavar="NAME", help="As for kubectl.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask before using a real cluster.")]
