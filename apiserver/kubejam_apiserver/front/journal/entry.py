"""One request: the small record that is kept, and the entry that a reader is given."""

import time
from functools import lru_cache
from typing import NamedTuple, Self
from urllib.parse import unquote, urlencode

import msgspec

from kubejam_apiserver.calls import WebhookCall
from kubejam_apiserver.front.query import parse_query
from kubejam_apiserver.front.request import Request
from kubejam_base import realtime
from kubejam_wire.server.exchange import Exchange

# Any other parameter could be a credential, or a command line that holds one.
KEPT_PARAMETERS = frozenset(
    (
        *("allowWatchBookmarks", "container", "continue", "dryRun", "fieldManager", "fieldSelector"),
        *("fieldValidation", "follow", "force", "gracePeriodSeconds", "hash", "includeObject"),
        *("labelSelector", "limit", "orphanDependents", "pretty", "propagationPolicy", "resourceVersion"),
        *("resourceVersionMatch", "sendInitialEvents", "timeout", "timeoutSeconds", "verbose", "watch"),
    )
)
WEBHOOK = "webhook"
"""The verb of a call that the server makes to a webhook."""

_LONGEST_TARGET = 2048
_LONGEST_NAME = 256


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    time: float
    """When the request arrived, in Unix seconds."""
    connection: int
    backend: int = 0
    """The number of the apiserver that the connection goes to."""
    stream: int
    """The HTTP/2 stream, or 0 on HTTP/1.1."""
    protocol: str
    user: str
    user_agent: str
    method: str
    path: str
    query: dict[str, str]
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    resource_version: str
    """The resourceVersion that the request asked for."""
    status: int
    """The status code, or 0 if none has been sent."""
    duration: float
    """Seconds until the response's last byte was written, or until now."""
    state: str
    faults: list[str]

    def __str__(self) -> str:
        clock = time.strftime("%H:%M:%S", time.gmtime(self.time)) + f".{int(self.time % 1 * 1000):03}"
        target = f"{self.path}?{unquote(urlencode(self.query))}" if self.query else self.path
        target = f"{self.name} {target}" if self.verb == WEBHOOK else target
        notes = [*([] if self.state == "complete" else [self.state]), *self.faults]
        line = f"{clock} #{self.connection} {self.verb} {target} {self.status or '-'} {self.duration:.3f}s"
        line += f" [{', '.join(notes)}]" if notes else ""
        return line if line.isprintable() else repr(line)[1:-1]


class Client(NamedTuple):
    """Who is on a connection. The records of its requests share one instance."""

    connection: int
    protocol: str
    user: str
    user_agent: str
    backend: int = 0
    node: str = ""
    """The node whose pods it has watched."""

    @property
    def is_kubelet(self) -> bool:
        return self.user_agent.startswith("kubelet/")


class Action(NamedTuple):
    """What a request does. The records of requests that do the same share one instance."""

    method: str
    verb: str
    group: str
    resource: str
    subresource: str
    label: str


class Record:
    """The journal holds thousands of these, and each open watch holds one, so they are kept small."""

    __slots__ = (
        "_ended",
        "_started",
        "_status",
        "_target",
        "action",
        "client",
        "exchange",
        "faults",
        "id",
        "name",
        "namespace",
        "state",
        "stream",
    )

    def __init__(
        self, number: int, client: Client, action: Action, target: str, namespace: str, name: str
    ) -> None:
        self.id = number
        self.client = client
        self.action = action
        self.namespace = _shared(namespace[:_LONGEST_NAME])
        self.name = name[:_LONGEST_NAME]
        self.exchange: Exchange | None = None
        self.stream = 0
        self.state = "open"
        self.faults: tuple[str, ...] = ()
        self._target = target[:_LONGEST_TARGET]
        self._status = 0
        self._started = realtime.monotonic()
        self._ended = 0.0

    @classmethod
    def of_request(cls, number: int, client: Client, request: Request) -> Self:
        exchange = request.exchange
        action = _action(
            exchange.method[:_LONGEST_NAME],
            request.verb[:_LONGEST_NAME],
            (request.api_version.rpartition("/")[0] if request.plural else _group(request))[:_LONGEST_NAME],
            request.plural[:_LONGEST_NAME],
            request.subresource.partition("/")[0][:_LONGEST_NAME],
        )
        record = cls(number, client, action, _without_credentials(request), request.namespace, request.name)
        record.exchange = exchange
        record.stream = exchange.stream_id
        return record

    @classmethod
    def of_call(cls, number: int, call: WebhookCall) -> Self:
        client = Client(0, "", call.user[:_LONGEST_NAME], "kube-apiserver-admission")
        action = _action("POST", WEBHOOK, call.group, call.resource, call.subresource)
        return cls(number, client, action, call.path, call.namespace, call.webhook)

    def finished(self, outcome: str) -> None:
        """The exchange calls this once, when nothing more will be sent."""
        self.finish_call(outcome, self.status)
        self.exchange = None

    def finish_call(self, outcome: str, status: int = 0) -> None:
        self.state = outcome
        self._status = status
        self._ended = realtime.monotonic()

    def note_fault(self, name: str) -> None:
        if name not in self.faults:
            self.faults += (name,)

    @property
    def is_webhook_call(self) -> bool:
        return self.client.connection == 0

    @property
    def status(self) -> int:
        return self._status if self.exchange is None else self.exchange.status

    @property
    def path(self) -> str:
        return unquote(self._target.partition("?")[0]).rstrip("/") or "/"

    @property
    def query(self) -> dict[str, str]:
        return parse_query(self._target.partition("?")[2])

    @property
    def object_name(self) -> str:
        """The name in the path, or the one in the field selector of a list or a watch of one object."""
        if self.name or "metadata.name" not in self._target:
            return self.name
        terms = (
            term.replace("==", "=").partition("=") for term in self.query.get("fieldSelector", "").split(",")
        )
        return next((value for field, _, value in terms if field == "metadata.name"), "")

    def entry(self, epoch: float) -> Entry:
        """`epoch` is the Unix time at which `realtime.monotonic()` was 0."""
        client = self.client
        action = self.action
        query = self.query
        return Entry(
            id=self.id,
            time=round(epoch + self._started, 6),
            connection=client.connection,
            backend=client.backend,
            stream=self.stream,
            protocol=client.protocol,
            user=client.user,
            user_agent=client.user_agent,
            method=action.method,
            path=self.path,
            query=query,
            verb=action.verb,
            group=action.group,
            resource=action.resource,
            subresource=action.subresource,
            namespace=self.namespace,
            name=self.object_name,
            resource_version=query.get("resourceVersion", ""),
            status=self.status,
            duration=round((self._ended or realtime.monotonic()) - self._started, 6),
            state=self.state,
            faults=list(self.faults),
        )


def current_epoch() -> float:
    return realtime.time() - realtime.monotonic()


def client_of(request: Request, known: Client | None) -> Client:
    """Return who makes a request. That is `known`, the connection's last client, if nothing differs."""
    user = request.user.name[:_LONGEST_NAME]
    agent = request.header("user-agent")[:_LONGEST_NAME]
    if known is None or known.user != user or known.user_agent != agent:
        link = request.exchange.link
        known = Client(link.id, link.http.version, user, agent, request.backend, known.node if known else "")
    if request.verb == "watch" and not known.node:
        field, _, node = request.query.get("fieldSelector", "").partition(",")[0].partition("=")
        if field == "spec.nodeName":
            known = known._replace(node=node.lstrip("=")[:_LONGEST_NAME])
    return known


def _group(request: Request) -> str:
    """Return the API group in the path of a discovery request."""
    return request.path.split("/")[2] if request.path.startswith("/apis/") else ""


def _without_credentials(request: Request) -> str:
    target = request.exchange.target
    if not request.query.keys() <= KEPT_PARAMETERS:
        kept = {key: value if key in KEPT_PARAMETERS else "omitted" for key, value in request.query.items()}
        target = f"{target.partition('?')[0]}?{urlencode(kept)}"
    return target


@lru_cache(maxsize=1024)
def _action(method: str, verb: str, group: str, resource: str, subresource: str) -> Action:
    label = f"{verb} {resource}/{subresource}".rstrip("/ ")
    return Action(method, verb, group, resource, subresource, label)


@lru_cache(maxsize=1024)
def _shared(text: str) -> str:
    return text
