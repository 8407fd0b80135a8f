"""What is known of a request before it is served: who sent it, from where, and what it names."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import unquote

from kubejam_apiserver import selectors
from kubejam_apiserver.front.audit.event import Event, ObjectRef, UserInfo
from kubejam_apiserver.front.audit.policy import Attributes
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.users import User
from kubejam_wire.kube.objects import micro_timestamp

_LONGEST_USER_AGENT = 1024
_EXTRA = "impersonate-extra-"


def attributes_of(request: Request) -> Attributes:
    user, path = None if request.refusal else request.caller, request.exchange.target.partition("?")[0]
    if not request.plural:
        return Attributes(user, request.exchange.method.lower(), unquote(path))
    group, name = request.api_version.rpartition("/")[0], request.name or _selected_name(request)
    # A Namespace counts as being in itself.
    namespace = request.namespace or (request.name if request.plural == "namespaces" else "")
    subresource = request.subresource.partition("/")[0]
    return Attributes(user, request.verb, path, group, request.plural, subresource, namespace, name)


def first_event(request: Request, asked: Attributes, level: str) -> Event:
    agent, now, reference = _text(request.header("user-agent")), micro_timestamp(), None
    if len(agent) > _LONGEST_USER_AGENT:
        agent = agent[:_LONGEST_USER_AGENT] + "...TRUNCATED"
    if asked.resource:
        reference = ObjectRef(
            resource=asked.resource,
            namespace=asked.namespace,
            name=asked.name,
            api_group=asked.group,
            api_version=request.api_version.rpartition("/")[2],
            subresource=asked.subresource,
        )
    return Event(
        level=level,
        audit_id=request.audit_id,
        stage="RequestReceived",
        request_uri=_text(request.exchange.target),
        verb=asked.verb,
        user=_user_info(asked.user) if asked.user else UserInfo(),
        source_ips=_source_ips(request),
        user_agent=agent,
        object_ref=reference,
        request_received_timestamp=now,
        stage_timestamp=now,
    )


def impersonated_user(request: Request) -> UserInfo | None:
    if request.user is request.caller:
        return None
    user = _user_info(request.user)
    for name, values in request.exchange.headers.items():
        if name.startswith(_EXTRA):
            user.extra[unquote(name.removeprefix(_EXTRA))] = values.split(", ")
    return user


def _text(field: str) -> str:
    """The wire reads bytes as Latin-1, and Go takes them for UTF-8."""
    return field if field.isascii() else field.encode("latin-1").decode(errors="replace")


def _user_info(user: User) -> UserInfo:
    return UserInfo(user.name, user.uid, user.groups)


def _selected_name(request: Request) -> str:
    """A list or a watch of one name is about that object."""
    if request.verb in ("list", "watch") and "metadata.name" in (
        text := request.query.get("fieldSelector", "")
    ):
        with suppress(StatusError):
            for field, operator, values in selectors.parse_fields(text, known=re.split("[!=,]", text)):
                if (field, operator) == ("metadata.name", "In"):
                    return values[0]
    return ""


def _source_ips(request: Request) -> list[str]:
    """What proxies claim, and last the one address that is known."""
    found = _addresses(request.header("x-forwarded-for"))
    found += [address for address in _addresses(request.header("x-real-ip")) if address not in found]
    peer = request.exchange.link.peer.rpartition(":")[0].strip("[]")
    return found if found[-1:] == [peer] else [*found, peer]


def _addresses(header: str) -> list[str]:
    found = []
    for text in header.split(",") if header else ():
        with suppress(ValueError):
            found.append(str(ipaddress.ip_address(text.strip())))
    return found
