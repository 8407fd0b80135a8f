"""A request in Kubernetes' terms: its verb, and the resource, namespace and name in its URL."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec

from kubejam_apiserver import status
from kubejam_wire.server.exchange import BodyTooLarge, Exchange

JSON = "application/json"

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch"}
_NAMESPACE_SUBRESOURCES = ("status", "finalize")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_WARNINGS_SENT = 32
_WARNING_LENGTH = 256


@dataclass(frozen=True, slots=True)
class User:
    name: str
    groups: tuple[str, ...]
    uid: str = ""


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))


class Request:
    __slots__ = (
        "api_version",
        "exchange",
        "name",
        "namespace",
        "path",
        "plural",
        "query",
        "refusal",
        "subresource",
        "user",
        "verb",
        "warnings",
    )

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.user = ANONYMOUS
        self.refusal: status.StatusError | None = None
        """Set if authentication has failed."""
        self.warnings: list[str] = []
        path, _, query = exchange.target.partition("?")
        self.path = unquote(path).rstrip("/") or "/"
        # The first of a repeated parameter counts.
        self.query = dict(reversed(parse_qsl(query, keep_blank_values=True))) if query else {}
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

    def header(self, name: str) -> str:
        return self.exchange.headers.get(name, "")

    @property
    def content_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()

    def flag(self, name: str) -> bool:
        """As the real server reads one: true unless absent, `false` or `0`."""
        return self.query.get(name, "0").lower() not in ("0", "false")

    def integer(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not _INTEGER.fullmatch(text):
            raise status.bad_request(f'{name} must be an integer, not "{text}"')
        return int(text) if text else None

    async def body(self) -> bytes:
        try:
            return await self.exchange.body()
        except BodyTooLarge as error:
            raise status.too_large(str(error)) from None

    def headers(self, content_type: str = JSON) -> list[tuple[str, str]]:
        headers = [("cache-control", "no-cache, private"), ("content-type", content_type)]
        for warning in list(dict.fromkeys(self.warnings))[:_WARNINGS_SENT]:
            text = warning[:_WARNING_LENGTH].encode("unicode_escape").decode().replace("\\", "\\\\")
            headers.append(("warning", '299 - "{}"'.format(text.replace('"', '\\"'))))
        return headers

    def reply(self, code: int, body: bytes, content_type: str = JSON) -> None:
        self.exchange.respond(code, self.headers(content_type), body)

    def reply_json(self, value: Any, code: int = 200) -> None:
        self.reply(code, msgspec.json.encode(value) + b"\n")

    def reply_text(self, text: str, code: int = 200) -> None:
        self.reply(code, text.encode(), "text/plain; charset=utf-8")

    def reply_error(self, error: status.StatusError) -> None:
        headers = self.headers()
        if seconds := (error.details or {}).get("retryAfterSeconds"):
            headers.append(("retry-after", str(seconds)))
        self.exchange.respond(error.code, headers, msgspec.json.encode(error.as_object()) + b"\n")
