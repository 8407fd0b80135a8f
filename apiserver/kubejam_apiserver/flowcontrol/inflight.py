"""The limit on requests in flight, which Kubernetes had before API Priority and Fairness."""

from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.users import MASTERS

READS = ("get", "list", "watch")


class MaxInFlight:
    def __init__(self, reads: int, writes: int) -> None:
        """A limit of 0 means none."""
        self._limits = {True: reads, False: writes}
        self._in_flight = {True: 0, False: 0}

    async def filter(self, proceed: Handler, request: Request) -> None:
        is_read = request.verb in READS
        if request.long_running or not self._limits[is_read]:
            await proceed(request)
        elif self._in_flight[is_read] < self._limits[is_read]:
            self._in_flight[is_read] += 1
            try:
                await proceed(request)
            finally:
                self._in_flight[is_read] -= 1
        elif MASTERS in request.user.groups:
            await proceed(request)
        else:
            reply_too_many(request)


def reply_too_many(request: Request) -> None:
    """The real server answers in plain text here, not with a Status."""
    request.more_headers += (("retry-after", "1"),)
    request.reply_text("Too many requests, please try again later.\n", 429)
