"""A request in Kubernetes' terms: its verb, and the resource, namespace and name in its URL."""

import re
from collections.abc import Awaitable, Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qs, unquote

from kubejam_apiserver import status
from kubejam_apiserver.codecs import accept, chunks, encodings
from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.front.query import parse_query
from kubejam_apiserver.names import random_uuid
from kubejam_apiserver.users import ANONYMOUS, User
from kubejam_base.durations import parse_duration
from kubejam_wire.framing import Headers
from kubejam_wire.kube.objects import Object
from kubejam_wire.server.exchange import BodyTooLarge, Exchange

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch"}
_NAMESPACE_SUBRESOURCES = ("status", "finalize")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_STREAMING_SUBRESOURCES = ("attach", "exec", "log", "portforward", "proxy")
_READ_BY_PEOPLE = ("curl", "Wget", "Mozilla")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_ANY_ENCODING = accept.Offer()
_WATCH_TIMEOUT = 1800
_WARNINGS_SENT = 32
_WARNING_LENGTH = 256
_WHOLE_WARNINGS_LENGTH = 4096
"""As on the real server, warnings are shortened only if together they are longer than this."""


class ListWork(NamedTuple):
    """What a list took to serve."""

    objects_scanned: int
    bytes_from_etcd: int
    bytes_sent: int
    protobuf: bool


class Trail(Protocol):
    """Receives the bodies of one request and its response, for the audit log."""

    @property
    def wants_response_body(self) -> bool: ...
    def received(self, body: bytes, content_type: str) -> None: ...
    def decoded(self, obj: Object) -> None: ...
    def annotate(self, key: str, value: str) -> None: ...
    def replied(self, code: int, body: bytes) -> None: ...


def _shown_warnings(given: list[str]) -> list[str]:
    """Return the distinct warnings within the real server's limits, escaped for a header."""
    warnings = list(dict.fromkeys(given))[:_WARNINGS_SENT]
    if sum(map(len, warnings)) > _WHOLE_WARNINGS_LENGTH:
        warnings = [each[:_WARNING_LENGTH] for each in warnings]
    return [each.encode("unicode_escape").decode().replace("\\", "\\\\") for each in warnings]


class Request:
    __slots__ = (
        "api_version",
        "audit_id",
        "backend",
        "exchange",
        "impersonator",
        "more_headers",
        "name",
        "namespace",
        "on_list",
        "path",
        "plural",
        "query",
        "refusal",
        "subresource",
        "trail",
        "user",
        "verb",
        "warnings",
    )

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.user = ANONYMOUS
        self.impersonator: User | None = None
        """The user who showed credentials, if the request is made as another."""
        self.trail: Trail | None = None
        self.refusal: status.StatusError | None = None
        """The error to answer with, if the request was refused before it reached the backend."""
        self.warnings: list[str] = []
        self.more_headers: tuple[tuple[str, str], ...] = ()
        """Headers that filters add to whatever the reply is."""
        self.backend = 0
        """The number of the apiserver that serves it."""
        self.on_list: Callable[[ListWork], Awaitable[None]] | None = None
        """Awaited before a list is sent, if the server's capacity is limited."""
        given = exchange.headers.get("audit-id")
        self.audit_id = given if given and given.isascii() and given.isprintable() else random_uuid()
        path, _, query = exchange.target.partition("?")
        self.path = unquote(path).rstrip("/") or "/"
        self.query = parse_query(query) if query else {}
        self.verb = _VERBS.get(exchange.method) or exchange.method.lower()
        self.api_version = self.plural = self.namespace = self.name = self.subresource = ""
        parts = self.path.split("/")[1:]
        version_end = {"api": 2, "apis": 3}.get(parts[0]) if parts else None
        if version_end and len(parts) > version_end:
            self.api_version = "/".join(parts[1:version_end])
            self._read_resource(parts[version_end:])

    def _read_resource(self, parts: list[str]) -> None:
        watching = parts[0] == "watch" and len(parts) > 1 and self.verb == "get"
        if watching:  # The older spelling of ?watch=true.
            parts = parts[1:]
        if parts[0] == "namespaces" and len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
            self.namespace = parts[1]
            parts = parts[2:]
        self.plural = parts[0] or "/"
        self.name = parts[1] if len(parts) > 1 else ""
        self.subresource = "/".join(parts[2:])
        if watching or (self.verb == "get" and not self.name and self.flag("watch")):
            self.verb = "watch"
        elif not self.name:
            self.verb = {"get": "list", "delete": "deletecollection"}.get(self.verb, self.verb)

    @property
    def caller(self) -> User:
        """The user who showed credentials."""
        return self.impersonator or self.user

    def header(self, name: str) -> str:
        return self.exchange.headers.get(name, "")

    @property
    def content_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()

    @property
    def is_control(self) -> bool:
        return self.path.startswith("/kubejam/")

    @property
    def long_running(self) -> bool:
        """Whether the response may stay open for as long as the client likes."""
        return self.verb == "watch" or self.subresource.partition("/")[0] in _STREAMING_SUBRESOURCES

    @property
    def wants_pretty(self) -> bool:
        """Whether to indent JSON. Unless the query says, that is done for curl, wget and browsers."""
        if asked := self.query.get("pretty"):
            return asked in _TRUE
        return self.header("user-agent").startswith(_READ_BY_PEOPLE)

    def values(self, name: str) -> list[str]:
        """Return every value of a parameter that may be repeated."""
        return parse_qs(self.exchange.target.partition("?")[2], True)[name] if name in self.query else []

    def flag(self, name: str) -> bool:
        """Read a boolean parameter as the real server does: true unless it is absent, `false` or `0`."""
        return self.query.get(name, "0").lower() not in ("0", "false")

    def integer(self, name: str) -> int | None:
        text = self.query.get(name)
        if text is not None and not (_INTEGER.fullmatch(text) and abs(int(text)) < 2**63):
            raise status.bad_request(f'{name} must be an integer, not "{text}"')
        return None if text is None else int(text)

    def timeout(self, longest: float) -> float:
        """Return the real seconds that the request may take. A watch has its own `timeoutSeconds`."""
        if self.verb == "watch":
            return min(max(0, self.integer("timeoutSeconds") or 0) or _WATCH_TIMEOUT, _WATCH_TIMEOUT)
        if not (text := self.query.get("timeout")):
            return longest
        try:
            seconds = parse_duration(text.removeprefix("-"))
            return min(seconds, longest) if seconds and not text.startswith("-") else longest
        except ValueError as error:
            raise status.bad_request(f"invalid timeout specified in the request URL - {error}") from None

    async def body(self) -> bytes:
        try:
            body = await self.exchange.body()
        except BodyTooLarge as error:
            raise status.too_large(str(error)) from None
        if self.trail is not None:
            self.trail.received(body, self.content_type)
        return body

    def decoded(self, obj: Object) -> None:
        """Show the audit log the body with its defaults, before admission changes it."""
        if self.trail is not None:
            self.trail.decoded(obj)

    def headers(self, content_type: str = JSON) -> list[tuple[str, str]]:
        headers = [
            ("audit-id", self.audit_id),
            ("cache-control", "no-cache, private"),
            ("content-type", content_type),
        ]
        headers += self.more_headers
        for text in _shown_warnings(self.warnings) if self.warnings else ():
            headers.append(("warning", '299 - "{}"'.format(text.replace('"', '\\"'))))
        return headers

    def reply(self, code: int, body: bytes, content_type: str = JSON, headers: Headers = ()) -> None:
        """Reply with exactly these bytes."""
        if self.trail is not None:
            self.trail.replied(code, body)
        self.exchange.respond(code, [*self.headers(content_type), *headers], body)

    def reply_json(self, value: Any, code: int = 200) -> None:
        self.reply(code, encode(value) + b"\n")

    def reply_text(self, text: str, code: int = 200) -> None:
        self.reply(code, text.encode(), "text/plain; charset=utf-8", [("x-content-type-options", "nosniff")])

    def reply_cacheable(self, tag: str, body: bytes, content_type: str) -> None:
        """Reply with an ETag, or with 304 if the client holds that version already."""
        headers = [("etag", f'"{tag}"'), ("vary", "Accept")]
        if self.header("if-none-match") == f'"{tag}"':
            self.exchange.start(304, [*self.headers(content_type), *headers])
            self.exchange.end()
        else:
            self.reply(200, body, content_type, headers)

    def reply_object(self, obj: Object, code: int = 200, headers: Headers = ()) -> None:
        """Reply with an object of a built-in kind, in an encoding that the client accepts, or in JSON."""
        choice = accept.best_choice(self.header("accept"), _ANY_ENCODING, self.wants_pretty)
        self.reply_encoded(code, encode(obj), choice[0] if choice else encodings.JSON, headers)

    def reply_error(self, error: status.StatusError) -> None:
        seconds = (error.details or {}).get("retryAfterSeconds")
        self.reply_object(error.as_object(), error.code, [("retry-after", str(seconds))] if seconds else ())

    def reply_encoded(self, code: int, obj: bytes, encoding: Encoding, headers: Headers = ()) -> None:
        """Reply with an object that is given in JSON, converted to an encoding."""
        if self.trail is not None:
            self.trail.replied(code, obj)
        body = encoding.document(obj)
        if len(body) > chunks.GZIP_THRESHOLD and code < 300:
            self.reply_in_pieces(code, [body], encoding.media_type)
        else:
            self.exchange.respond(code, [*self.headers(encoding.media_type), *headers], body)

    def reply_in_pieces(self, code: int, pieces: Iterable[bytes], content_type: str) -> None:
        """Reply with a body that is made only as fast as the client reads it. A long one is compressed."""
        headers = self.headers(content_type)
        rest = chunks.gathered(pieces)
        start, is_long = chunks.read_ahead(rest, chunks.GZIP_THRESHOLD)
        if not is_long:
            self.exchange.respond(code, headers, start)
            return
        rest = chain([start], rest)
        if chunks.accepts_gzip(self.header("accept-encoding")):
            headers += [("content-encoding", "gzip"), ("vary", "Accept-Encoding")]
            rest = chunks.gzipped(rest)
        self.exchange.start(code, headers)
        self.exchange.write_lazily(rest)
        self.exchange.end()
