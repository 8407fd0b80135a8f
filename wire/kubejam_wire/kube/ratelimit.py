"""client-go's two rate limiters: a token bucket and an exponential back-off."""

import random

import msgspec

from kubejam_base.clock import Clock


class TokenBucket:
    """Callers reserve tokens in order of arrival, and sleep until theirs is due."""

    def __init__(self, clock: Clock, qps: float, burst: int) -> None:
        self._clock = clock
        self._qps = qps
        self._burst = burst
        self._tokens = float(burst)
        self._updated = clock.now()

    def reserve(self) -> float:
        """Take a token, and return the emulated seconds until it may be used."""
        now = self._clock.now()
        self._tokens = min(self._burst, self._tokens + (now - self._updated) * self._qps) - 1
        self._updated = now
        return max(0.0, -self._tokens / self._qps)

    async def take(self) -> None:
        if delay := self.reserve():
            await self._clock.sleep(delay)


class Backoff(msgspec.Struct, frozen=True):
    first: float
    cap: float
    jitter: float = 0.0

    def delay(self, failures_before: int, rng: random.Random | None = None) -> float:
        """Return a delay that doubles with each failure up to the cap, plus up to `jitter` times itself."""
        delay = min(self.cap, self.first * 2.0 ** min(failures_before, 32))
        return delay * (1 + self.jitter * rng.random()) if rng else delay
