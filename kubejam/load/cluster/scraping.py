"""Reads the server's /metrics during a step. The pages are only parsed afterwards, to spare the generator."""

import asyncio
import time

from kubejam.load.measure.server import Scrape
from kubejam.load.profile import Profile
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import REQUEST_ERRORS, Client, refusal

_TIMEOUT = 10.0
_INTERVALS = 8
_SHORTEST_INTERVAL = 2.0


class Scraper:
    def __init__(self, client: Client, profile: Profile) -> None:
        self.scrapes: list[Scrape] = []
        self.problem = ""
        """Why the latest attempt failed, if one did."""
        self._client = client
        self._profile = profile

    async def scrape(self) -> None:
        plain = self._client.prepare("GET", "/metrics")
        headers = [header for header in plain.headers if not header[0].startswith("accept")]
        request = Request("GET", plain.target, [*headers, ("accept-encoding", "gzip")])
        try:
            async with asyncio.timeout(_TIMEOUT):
                with self._client.pool.submit(request) as stream:
                    await stream.response()
                    at = time.monotonic()
                    page = await stream.read_all()
            if stream.status != 200:
                raise refusal(stream.status, page)
            self.scrapes.append(Scrape(at, page, stream.header(b"content-encoding")))
        except (*REQUEST_ERRORS, TimeoutError) as error:
            self.problem = f"/metrics could not be read: {str(error) or 'it did not answer in time'}"

    async def scrape_during(self, start: float) -> None:
        """Scrape at even intervals of the counted time of a step, which begins at `start`."""
        profile = self._profile
        intervals = max(1, min(_INTERVALS, int(profile.duration / _SHORTEST_INTERVAL)))
        for number in range(0 if profile.lead_in else 1, intervals):
            due = start + profile.lead_in + profile.duration * number / intervals
            await asyncio.sleep(due - time.monotonic())
            await self.scrape()
