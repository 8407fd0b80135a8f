"""A server and the credentials for it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.errors import BadInput

_TOKEN_FILE_LIFETIME = 60.0


class Token:
    """A bearer token. One from a file is read again every minute, as client-go does."""

    def __init__(self, source: str | Path) -> None:
        self._file = source if isinstance(source, Path) else None
        self._read_at = time.monotonic()
        self._header = _bearer(source if isinstance(source, str) else source.read_text())

    def header(self) -> tuple[str, str]:
        if self._file is not None and time.monotonic() - self._read_at > _TOKEN_FILE_LIFETIME:
            self._read_at = time.monotonic()
            with suppress(OSError, ValueError, BadInput):  # Mid-rotation: the old one may still do.
                self._header = _bearer(self._file.read_text())
        return self._header


def _bearer(token: str) -> tuple[str, str]:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise BadInput("the token is empty, or holds characters that a header cannot carry")
    return ("authorization", f"Bearer {token}")


@dataclass(frozen=True, slots=True)
class Access:
    endpoint: Endpoint
    token: Token | None = None
    path_prefix: str = ""
    context: str = ""

    @property
    def server(self) -> str:
        return f"https://{self.endpoint.authority}{self.path_prefix}"

    def headers(self) -> tuple[tuple[str, str], ...]:
        return () if self.token is None else (self.token.header(),)
