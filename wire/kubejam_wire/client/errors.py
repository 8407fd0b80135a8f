"""The reasons why a request may get no complete response."""

from kubejam_wire.framing import ErrorCode


class TransportError(Exception):
    pass


class DialError(TransportError):
    """No connection could be made."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


class DialTimeout(DialError):
    """The server did not answer the dial in time."""


class ConnectionLost(TransportError):
    """The connection closed during the request, which the server may or may not have handled."""


class DialCutOff(DialError, ConnectionLost):
    """The server took the connection and dropped it during the dial, as one that is being killed does."""


class Cancelled(ConnectionLost):
    """The client no longer wanted the response."""


class PingUnanswered(ConnectionLost):
    """The client closed the connection, because the server did not answer a health-check PING."""


class LostAfterGoaway(ConnectionLost):
    """The server sent GOAWAY, and then closed the connection before the response was whole."""


class StreamReset(TransportError):
    def __init__(self, code: int) -> None:
        name = next((known.name for known in ErrorCode if known == code), f"code {code}")
        super().__init__(f"the stream was reset with {name}")
        self.code = code


class GoneAway(TransportError):
    """A GOAWAY said that the server did not handle the request."""
