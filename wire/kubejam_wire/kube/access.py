"""A server and the credentials for it."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kubejam_base import realtime
from kubejam_base.errors import BadInput
from kubejam_wire.client.endpoint import Endpoint

_SECONDS_BETWEEN_READS = 1.0

Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Credential:
    headers: Headers = field(default=(), repr=False)
    identity: str = field(default="", repr=False)
    """A client certificate followed by its key."""


class Credentials:
    """The source of a client's credential. In this base class the credential never changes."""

    def __init__(self, headers: Headers = ()) -> None:
        self._held = Credential(headers)

    def current(self) -> Credential:
        """Return the credential without waiting, even if it is being renewed."""
        return self._held

    async def ready(self) -> Credential:
        """Return the credential, first waiting for its renewal if it is known to be unusable."""
        return self.current()

    def rejected(self) -> None:
        """Look for another credential, because the server has answered 401."""

    async def replace(self, refused: Credential) -> bool:
        """After a 401, return whether there is now another credential to try."""
        if self.current() == refused:
            self.rejected()
        return await self.ready() != refused


class Token(Credentials):
    """A bearer token. If it comes from a file, changes to that file are picked up."""

    def __init__(self, source: str | Path) -> None:
        self._file = source if isinstance(source, Path) else None
        self._read_at = realtime.monotonic()
        super().__init__(bearer(source if isinstance(source, str) else source.read_text()))

    def current(self) -> Credential:
        if self._file is not None and realtime.monotonic() - self._read_at > _SECONDS_BETWEEN_READS:
            self._read(self._file)
        return self._held

    def rejected(self) -> None:
        if self._file is not None:
            self._read(self._file)

    def _read(self, file: Path) -> None:
        self._read_at = realtime.monotonic()
        with suppress(OSError, ValueError, BadInput):  # During a rotation, keep the old token.
            self._held = Credential(bearer(file.read_text()))


def bearer(token: str) -> Headers:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise BadInput("the token is empty, or holds characters that a header cannot carry")
    return (("authorization", f"Bearer {token}"),)


@dataclass(frozen=True, slots=True)
class Access:
    endpoint: Endpoint
    credentials: Credentials = field(default_factory=Credentials)
    path_prefix: str = ""
    context: str = ""
    namespace: str = "default"
    """The namespace that the context names."""

    @property
    def server(self) -> str:
        return f"{'https' if self.endpoint.tls else 'http'}://{self.endpoint.authority}{self.path_prefix}"

    def headers(self) -> Headers:
        return self.credentials.current().headers
