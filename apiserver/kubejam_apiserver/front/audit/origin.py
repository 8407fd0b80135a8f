"""What is known of a request before it is served: who sent it, from where, and what it names."""

import ipaddress
from contextlib import suppress

from kubejam_apiserver.front.attributes import attributes_of, utf8
from kubejam_apiserver.front.audit.event import Event, ObjectRef, UserInfo
from kubejam_apiserver.front.audit.policy import Attributes
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.users import User
from kubejam_wire.kube.objects import micro_timestamp

_LONGEST_USER_AGENT = 1024


def policy_attributes(request: Request) -> Attributes:
    """Return what an audit policy matches on. Its user is the caller, not whom the caller impersonates."""
    asked = attributes_of(request)
    user = request.caller if is_authenticated(request) else None
    return Attributes(
        user,
        asked.verb,
        asked.path or "",
        asked.group,
        asked.resource,
        asked.subresource,
        asked.namespace,
        asked.name,
    )


def is_authenticated(request: Request) -> bool:
    """A request that is refused for its impersonation has shown valid credentials all the same."""
    return request.refusal is None or request.refusal.code == 403


def first_event(request: Request, asked: Attributes, level: str) -> Event:
    agent = utf8(request.header("user-agent"))
    now = micro_timestamp()
    reference = None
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
        request_uri=utf8(request.exchange.target),
        verb=asked.verb,
        user=_user_info(asked.user) if asked.user else UserInfo(),
        source_ips=_source_ips(request),
        user_agent=agent,
        object_ref=reference,
        request_received_timestamp=now,
        stage_timestamp=now,
    )


def impersonated_user(request: Request) -> UserInfo | None:
    return None if request.impersonator is None else _user_info(request.user)


def _user_info(user: User) -> UserInfo:
    return UserInfo(
        user.name, user.uid, user.groups, {key: list(values) for key, values in user.extra.items()}
    )


def _source_ips(request: Request) -> list[str]:
    """Return the addresses that proxies claim, followed by that of the connection."""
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
