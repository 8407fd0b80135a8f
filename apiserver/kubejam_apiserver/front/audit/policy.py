"""An audit.k8s.io/v1 Policy. The first rule that matches a request decides, and no match means None."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from kubejam_apiserver.front.audit.settings import API_VERSION
from kubejam_apiserver.users import User
from kubejam_base.checking.errors import Invalid
from kubejam_base.checking.files import naming_lines, only_document
from kubejam_base.checking.sections import read
from kubejam_base.documents import parse_documents, read_text
from kubejam_base.errors import BadInput

Level = Literal["None", "Metadata", "Request", "RequestResponse"]
Stage = Literal["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]

_GROUP = re.compile(r"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?")


@dataclass(frozen=True, slots=True)
class Attributes:
    """What a rule can ask about a request."""

    user: User | None
    """The user is None if authentication has failed."""
    verb: str
    path: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _Part(msgspec.Struct, frozen=True, rename="camel"):
    """A mistyped field is refused, because a rule without it would match more than was meant."""


class GroupResources(_Part, frozen=True):
    group: str = ""
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not _GROUP.fullmatch(self.group):
            raise Invalid.at(("group",), f'"{self.group}" is not a group\'s name, such as "" or apps')
        if self.resource_names and not self.resources:
            raise Invalid.at(("resourceNames",), "name at least one resource as well")

    def matches(self, asked: Attributes) -> bool:
        if self.group != asked.group or (self.resource_names and asked.name not in self.resource_names):
            return False
        resource = asked.resource
        part = asked.subresource
        spellings = ("*", f"{resource}/*", *((f"{resource}/{part}", f"*/{part}") if part else (resource,)))
        return not self.resources or any(spelling in self.resources for spelling in spellings)


class Rule(_Part, frozen=True):
    level: Level
    users: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    resources: tuple[GroupResources, ...] = ()
    namespaces: tuple[str, ...] = ()
    urls: tuple[str, ...] = msgspec.field(default=(), name="nonResourceURLs")
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool | None = None

    def __post_init__(self) -> None:
        place = ("nonResourceURLs",)
        if self.urls and (self.resources or self.namespaces):
            raise Invalid.at(place, "a rule cannot also have resources or namespaces; split it in two")
        for url in self.urls:
            if url != "*" and (not url.startswith("/") or "*" in url[:-1]):
                raise Invalid.at(place, f'"{url}" must start with /, and may have a * only at its end')

    def matches(self, asked: Attributes) -> bool:
        user = asked.user
        if (
            (self.users and not (user and user.name in self.users))
            or (self.user_groups and not (user and any(group in self.user_groups for group in user.groups)))
            or (self.verbs and asked.verb not in self.verbs)
        ):
            return False
        if self.namespaces or self.resources:
            in_scope = bool(asked.resource) and (not self.namespaces or asked.namespace in self.namespaces)
            return in_scope and (not self.resources or any(each.matches(asked) for each in self.resources))
        return not self.urls or (not asked.resource and any(_covers(url, asked.path) for url in self.urls))


_NO_MATCH = Rule("None")


class Policy(_Part, frozen=True):
    api_version: str
    kind: str
    metadata: dict[str, Any] = {}
    rules: tuple[Rule, ...] = ()
    omit_stages: tuple[Stage, ...] = ()
    omit_managed_fields: bool = False

    def __post_init__(self) -> None:
        if not self.rules:
            raise ValueError("the policy has no rules; to audit everything, write rules: [{level: Metadata}]")

    def rule_for(self, asked: Attributes) -> Rule:
        return next((rule for rule in self.rules if rule.matches(asked)), _NO_MATCH)


def _covers(url: str, path: str) -> bool:
    return path.startswith(url[:-1]) if url.endswith("*") else path == url


def load_policy(file: Path) -> Policy:
    return parse_policy(read_text(file), str(file))


def parse_policy(text: str, source: str) -> Policy:
    """Return the policy, in which each rule has inherited the policy's own omitStages and the like."""
    document = only_document(parse_documents(text, source), source)
    value = document.value
    if not isinstance(value, dict) or (value.get("apiVersion"), value.get("kind")) != (API_VERSION, "Policy"):
        raise BadInput(f"{source}: an audit policy must state apiVersion: {API_VERSION} and kind: Policy")
    with naming_lines(text, source, document.line):
        policy: Policy = read(Policy, value)
    return msgspec.structs.replace(policy, rules=tuple(_inheriting(rule, policy) for rule in policy.rules))


def _inheriting(rule: Rule, policy: Policy) -> Rule:
    own = rule.omit_managed_fields
    return msgspec.structs.replace(
        rule,
        omit_stages=policy.omit_stages + rule.omit_stages,
        omit_managed_fields=policy.omit_managed_fields if own is None else own,
    )
