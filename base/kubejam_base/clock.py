"""Emulated time.

Emulated timers run `speed` times faster than the wall clock. The wire never does: timestamps,
`timeoutSeconds` and `Retry-After` are real, and their sender converts.
"""

import asyncio
import math
from collections.abc import Callable

from kubejam_base import realtime
from kubejam_base.errors import BadInput

MIN_SPEED = 0.01
MAX_SPEED = 20


class Clock:
    def __init__(self, speed: float = 1) -> None:
        if not MIN_SPEED <= speed <= MAX_SPEED:
            raise BadInput(f"the speed must be at least {MIN_SPEED} and at most {MAX_SPEED}, not {speed:g}")
        self.speed = speed
        self._origin = realtime.monotonic()

    def __repr__(self) -> str:
        return f"<Clock {self.now():.1f}s at speed {self.speed:g}>"

    def now(self) -> float:
        """Return the emulated seconds since the clock was made."""
        return self.at(realtime.monotonic())

    def at(self, monotonic: float) -> float:
        """Convert a reading of `realtime.monotonic()` to emulated time."""
        return (monotonic - self._origin) * self.speed

    def monotonic(self, emulated: float) -> float:
        """Convert an emulated time to a reading of `realtime.monotonic()`."""
        return self._origin + self.real(emulated)

    def real(self, seconds: float) -> float:
        return seconds / self.speed

    def wire_seconds(self, seconds: float) -> int:
        """Convert emulated seconds to the whole real seconds that the API takes, rounding up."""
        return math.ceil(self.real(seconds))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(self.real(seconds))

    def call_later(self, seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self.real(seconds), callback)
