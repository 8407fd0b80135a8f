"""A request in Kubernetes' terms: its verb, and the resource, namespace and name in its URL."""

import re
from collections.abc import Iterator
from typing import Any, Protocol
from urllib.parse import unquote

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.users import ANONYMOUS, User
from kubejam_base.durations import parse_duration
from kubejam_wire.kube.objects import Object
from kubejam_wire.server.exchange import BodyTooLarge, Exchange

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch"}
_NAMESPACE_SUBRESOURCES = ("status", "finalize")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_WATCH_TIMEOUT = 1800
_WARNINGS_SENT = 32
_WARNING_LENGTH = 256


class Trail(Protocol):
    """Receives the bodies of one request and its response, for the audit log."""

    audit_id: str

    def received(self, body: bytes, content_type: str) -> None: ...
    def decoded(self, obj: Object) -> None: ...
    def replied(self, code: int, body: bytes) -> None: ...
    def replying(self, chunks: Iterator[bytes]) -> Iterator[bytes]: ...


def parse_query(text: str) -> dict[str, str]:
    """Return the first value of each parameter. `parse_qsl` is too slow for every request."""
    query: dict[str, str] = {}
    for pair in filter(None, text.replace("+", " ").split("&")):
        key, _, value = pair.partition("=")
        if "%" in pair:
            key, value = unquote(key), unquote(value)
        query.setdefault(key, value)
    return query


class Request:
    __slots__ = (
        "api_version",
        "exchange",
        "impersonator",
        "name",
        "namespace",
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
            self.namespace, parts = parts[1], parts[2:]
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

    def flag(self, name: str) -> bool:
        """Read a boolean parameter as the real server does: true unless it is absent, `false` or `0`."""
        return self.query.get(name, "0").lower() not in ("0", "false")

    def integer(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not _INTEGER.fullmatch(text):
            raise status.bad_request(f'{name} must be an integer, not "{text}"')
        return int(text) if text else None

    def timeout(self, longest: float) -> float:
        """Return the real seconds that the request may take. A watch has its own `timeoutSeconds`."""
        if self.verb == "watch":
            return min(max(0, self.integer("timeoutSeconds") or 0) or _WATCH_TIMEOUT, _WATCH_TIMEOUT)
        try:
            return min(parse_duration(self.query.get("timeout") or "0") or longest, longest)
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
        headers = [("cache-control", "no-cache, private"), ("content-type", content_type)]
        if self.trail is not None:
            headers.append(("audit-id", self.trail.audit_id))
        for warning in list(dict.fromkeys(self.warnings))[:_WARNINGS_SENT]:
            text = warning[:_WARNING_LENGTH].encode("unicode_escape").decode().replace("\\", "\\\\")
            headers.append(("warning", '299 - "{}"'.format(text.replace('"', '\\"'))))
        return headers

    def reply(self, code: int, body: bytes, content_type: str = JSON) -> None:
        self._respond(code, self.headers(content_type), body)

    def reply_lazily(self, chunks: Iterator[bytes]) -> None:
        """Reply with a body that is encoded only as fast as the client reads it."""
        self.exchange.start(200, self.headers())
        self.exchange.write_lazily(chunks if self.trail is None else self.trail.replying(chunks))
        self.exchange.end()

    def reply_json(self, value: Any, code: int = 200) -> None:
        self.reply(code, msgspec.json.encode(value) + b"\n")

    def reply_text(self, text: str, code: int = 200) -> None:
        self.reply(code, text.encode(), "text/plain; charset=utf-8")

    def reply_error(self, error: status.StatusError) -> None:
        headers = self.headers()
        if seconds := (error.details or {}).get("retryAfterSeconds"):
            headers.append(("retry-after", str(seconds)))
        self._respond(error.code, headers, msgspec.json.encode(error.as_object()) + b"\n")

    def _respond(self, code: int, headers: list[tuple[str, str]], body: bytes) -> None:
        if self.trail is not None:
            self.trail.replied(code, body)
        self.exchange.respond(code, headers, body)
