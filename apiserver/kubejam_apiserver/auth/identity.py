"""The secrets that a server keeps across restarts: its CA, the administrator's token and a signing key."""

import secrets

import msgspec

from kubejam_apiserver.auth.tokens import Tokens
from kubejam_wire.pki import Authority

FORMAT = 1


class _Saved(msgspec.Struct):
    format: int
    authority: str
    token: str
    signing_key: bytes


class Identity:
    def __init__(self, saved: bytes | None = None) -> None:
        """Create an identity, or load what `encode` returned. Raise ValueError if that is unreadable."""
        known = None if saved is None else msgspec.json.decode(saved, type=_Saved)
        if known is not None and known.format != FORMAT:
            raise ValueError(f"it has format {known.format}, and this kubejam reads format {FORMAT}")
        self.authority = Authority(known.authority if known else None)
        self.token = known.token if known else secrets.token_urlsafe(32)
        self._signing_key = known.signing_key if known else secrets.token_bytes(32)
        self.tokens = Tokens(self._signing_key)

    def encode(self) -> bytes:
        return msgspec.json.encode(_Saved(FORMAT, self.authority.export(), self.token, self._signing_key))
