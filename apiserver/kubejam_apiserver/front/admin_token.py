"""The administrator's bearer token, which can be replaced while the server runs."""

import hmac
import secrets
from collections.abc import Callable


class AdminToken:
    def __init__(self, value: str) -> None:
        self.value = value
        self.listeners: list[Callable[[str], None]] = []
        """Each is called with the new token after a rotation."""

    def matches(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.value.encode())

    def rotate(self) -> str:
        """Replace the token. Watches that the old one opened go on, as they do on a real server."""
        self.value = secrets.token_urlsafe(32)
        for listener in self.listeners:
            listener(self.value)
        return self.value
