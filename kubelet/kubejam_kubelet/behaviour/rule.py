"""The format of a behaviour rule, which is the same in YAML, JSON and Python."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kubejam_base.checking import values
from kubejam_base.checking.errors import Invalid, WrongType
from kubejam_kubelet.behaviour.matching import ANY_ARGUMENTS, Match


def _function(value: Any) -> Any:
    if not callable(value):
        raise WrongType("a Python function, which only a rule that is given to a Cluster can hold")
    return value


def _ports(value: Any) -> dict[int, int]:
    """The keys are numbers in Python, and text in JSON."""
    texts = [(str(key), str(port)) for key, port in values.mapping(value).items()]
    if not all(text.isdecimal() and len(text) < 6 and 0 < int(text) < 65536 for p in texts for text in p):
        raise ValueError("a mapping from container ports to loopback ports (1 to 65535), as in {5432: 15432}")
    return {int(key): int(port) for key, port in texts}


Seconds = Annotated[float, values.seconds]
ExitCode = Annotated[int, Meta(ge=0, le=255)]
Function = Annotated[Callable[..., Any], _function]


class LogLine(Struct, frozen=True):
    text: str
    after: Seconds = 0


class Reply(Struct, frozen=True):
    """What a command does when it is run in a container."""

    stdout: str = ""
    stderr: str = ""
    exit_code: ExitCode = 0
    echo_stdin: bool = False
    """After `stdout`, the command copies its input to its output, as `cat` does."""
    run_for: Seconds = 0


class Command(Reply, frozen=True):
    """An entry under `exec`: the commands that it matches, and their reply."""

    command: tuple[str, ...] = (ANY_ARGUMENTS,)
    reply: Function | None = None
    """The kubelet awaits `reply(container, command, read_stdin)`, which returns a `Reply`."""

    def __post_init__(self) -> None:
        if not self.command:
            raise Invalid.at(("command",), "it is empty; leave the key out to match every command")
        if self.reply and (self.stdout or self.stderr or self.exit_code or self.echo_stdin or self.run_for):
            raise Invalid.at(("reply",), "the function gives the whole reply, so only command goes with it")


class Behaviour(Struct, frozen=True):
    """What a container does. None means that the key is not set."""

    image_pull_error: str | None = None
    start_after: Seconds | None = None
    on_start: Function | None = None
    """The kubelet awaits `on_start(container)`, which returns whether the function succeeded."""
    ready: bool | None = None
    ready_after: Seconds | None = None
    run_for: Seconds | None = None
    exit_code: ExitCode | None = None
    oom_killed: bool | None = None
    termination_message: str | None = None
    crashes: Annotated[int, Meta(ge=1)] | None = None
    """Only this many runs end as the four keys above say. Later runs end as if those were not set."""
    stop_after: Seconds | None = None
    logs: tuple[str | LogLine, ...] | None = None


class Rule(Behaviour, frozen=True):
    match: Match = Match()
    exec: tuple[Command, ...] = ()
    ports: Annotated[dict[int, int], _ports] = {}

    def __post_init__(self) -> None:
        if self.oom_killed and self.exit_code is not None:
            raise Invalid.at(("exit_code",), "a container that is oom_killed always exits with 137")
        if self.ready is False and self.ready_after is not None:
            raise Invalid.at(("ready_after",), "with ready: false, the container never becomes ready")
        if self.crashes and not (self.exit_code or self.oom_killed):
            raise Invalid.at(("crashes",), "it needs oom_killed, or an exit_code other than 0")


class BehaviourFile(Struct, frozen=True):
    format: Literal[1]
    pods: tuple[Rule, ...] = ()
