"""The terminal: one page of plain text, or a screen that follows the server until q or Ctrl-C."""

import asyncio
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress

from rich.console import Console
from rich.text import Text

from kubejam.process import run_until_signalled
from kubejam.terminal import printable
from kubejam.top import view
from kubejam.top.reader import Reader
from kubejam.top.snapshot import Snapshot
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.access import Access

_PERIOD = 1.0
_KEY_PERIOD = 0.1
# A starved kubelet closes its connection and fills the next, and the words should not blink with that.
_ALARM_LINGERS = 2.5


def top(load_access: Callable[[], Access], *, once: bool) -> None:
    access = load_access()
    console = Console()
    snapshot = run_until_signalled(lambda: _read_once(access))
    if not sys.stdout.isatty():
        print(view.plain(snapshot))
    elif once or console.is_dumb_terminal:
        lines = view.screenful(snapshot, view.diagnosis(snapshot), console.width, console.height - 1)
        print(*(line.plain for line in lines), sep="\n")
    else:
        with suppress(KeyboardInterrupt), _keys() as quit_pressed:
            run_until_signalled(lambda: _show(console, _Follower(load_access, snapshot), quit_pressed))


async def _read_once(access: Access) -> Snapshot:
    async with aclosing(Reader(access)) as reader:
        return await reader.read()


class _Follower:
    def __init__(self, load_access: Callable[[], Access], first: Snapshot) -> None:
        self._load_access = load_access
        self._alarm_ends = 0.0
        self._take(first)

    async def run(self) -> None:
        while True:
            try:
                # A server that restarts may write a new address, CA and token.
                async with aclosing(Reader(self._load_access())) as reader:
                    while True:
                        self._take(await reader.read())
                        await asyncio.sleep(_PERIOD)
            except (BadInput, CannotRun) as error:
                self.alarms = [f"No contact since {self._heard}; retrying. {printable(str(error))}"]
                self._alarm_ends = 0.0
                await asyncio.sleep(_PERIOD)

    def _take(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._heard = time.strftime("%H:%M:%S")
        if found := view.diagnosis(snapshot):
            self.alarms = found
            self._alarm_ends = time.monotonic() + _ALARM_LINGERS
        elif time.monotonic() > self._alarm_ends:
            self.alarms = []


async def _show(console: Console, follower: _Follower, quit_pressed: Callable[[], bool]) -> None:
    async with aclosing(Tasks()) as tasks:
        following = tasks.spawn(follower.run())
        shown = None
        with console.screen() as screen:
            while not quit_pressed() and not following.done():
                if shown != (now := (follower.snapshot, follower.alarms, *console.size)):
                    shown = now
                    screen.update(Text("\n", no_wrap=True).join(view.screenful(*now)))
                await asyncio.sleep(_KEY_PERIOD)
        if following.done():
            following.result()


@contextmanager
def _keys() -> Iterator[Callable[[], bool]]:
    """Read keys one by one without echoing them, and yield a function that tells if q was pressed."""
    if not os.isatty(0):
        yield lambda: False
        return
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield lambda: bool(select.select([0], [], [], 0)[0]) and b"q" in os.read(0, 1024).lower()
    finally:
        with suppress(termios.error):  # The terminal has hung up.
            termios.tcsetattr(0, termios.TCSAFLUSH, before)
