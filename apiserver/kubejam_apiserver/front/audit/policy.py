"""An audit.k8s.io/v1 Policy. The first rule that matches a request decides, and no match means None."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from kubejam_apiserver.front.audit.settings import API_VERSION
from kubejam_apiserver.users import User
from kubejam_base.documents import parse_documents, read_text
from kubejam_base.errors import BadInput

Level = Literal["None", "Metadata", "Request", "RequestResponse"]
Stage = Literal["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"]

_GROUP = re.compile(r"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?")


@dataclass(frozen=True, slots=True)
class Attributes:
    """What a rule can ask about a request."""

    user: User | None
    """None if authentication has failed."""
    verb: str
    path: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _Part(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A mistyped field is refused, because a rule without it would match more than was meant."""


class GroupResources(_Part, frozen=True):
    group: str = ""
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()

    def matches(self, asked: Attributes) -> bool:
        if self.group != asked.group or (self.resource_names and asked.name not in self.resource_names):
            return False
        resource, part = asked.resource, asked.subresource
        spellings = ("*", f"{resource}/*", *((f"{resource}/{part}", f"*/{part}") if part else (resource,)))
        return not self.resources or any(spelling in self.resources for spelling in spellings)


class Rule(_Part, frozen=True):
    level: str
    users: tuple[str, ...] = ()
    user_groups: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    resources: tuple[GroupResources, ...] = ()
    namespaces: tuple[str, ...] = ()
    urls: tuple[str, ...] = msgspec.field(default=(), name="nonResourceURLs")
    omit_stages: tuple[str, ...] = ()
    omit_managed_fields: bool | None = None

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
    omit_stages: tuple[str, ...] = ()
    omit_managed_fields: bool = False

    def rule_for(self, asked: Attributes) -> Rule:
        return next((rule for rule in self.rules if rule.matches(asked)), _NO_MATCH)


def _covers(url: str, path: str) -> bool:
    return path.startswith(url[:-1]) if url.endswith("*") else path == url


def load_policy(file: Path) -> Policy:
    return parse_policy(read_text(file), str(file))


def parse_policy(text: str, source: str) -> Policy:
    """In the result, each rule has inherited what the policy omits."""
    documents = parse_documents(text, source)
    if len(documents) != 1:
        raise BadInput(f"{source} must hold one audit Policy, but it holds {len(documents)} documents")
    value = documents[0].value
    if not isinstance(value, dict) or (value.get("apiVersion"), value.get("kind")) != (API_VERSION, "Policy"):
        raise BadInput(f"{source}: an audit policy must state apiVersion: {API_VERSION} and kind: Policy")
    try:
        policy = msgspec.convert(_without_nulls(value), Policy)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        where = f"{place.rstrip('`')}: " if place else ""
        raise BadInput(f"{source}: {where}{problem.removeprefix('Object ')}") from None
    if problems := list(_problems(policy)):
        raise BadInput(f"{source}: {'; '.join(problems)}")
    return msgspec.structs.replace(policy, rules=tuple(_inheriting(rule, policy) for rule in policy.rules))


def _without_nulls(value: Any) -> Any:
    """Go reads a key without a value as one left out."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _inheriting(rule: Rule, policy: Policy) -> Rule:
    own = rule.omit_managed_fields
    return msgspec.structs.replace(
        rule,
        omit_stages=policy.omit_stages + rule.omit_stages,
        omit_managed_fields=policy.omit_managed_fields if own is None else own,
    )


def _problems(policy: Policy) -> Iterator[str]:
    if not policy.rules:
        yield "the policy has no rules; to audit everything, write rules: [{level: Metadata}]"
    yield from _not_among("omitStages", policy.omit_stages, Stage)
    for number, rule in enumerate(policy.rules):
        yield from (f"rules[{number}].{problem}" for problem in _rule_problems(rule))


def _rule_problems(rule: Rule) -> Iterator[str]:
    yield from _not_among("level", (rule.level,), Level)
    yield from _not_among("omitStages", rule.omit_stages, Stage)
    if rule.urls and (rule.resources or rule.namespaces):
        yield "nonResourceURLs: a rule cannot also have resources or namespaces; split it in two"
    for url in rule.urls:
        if url != "*" and (not url.startswith("/") or "*" in url[:-1]):
            yield f'nonResourceURLs: "{url}" must start with /, and may have a * only at its end'
    for number, each in enumerate(rule.resources):
        if not _GROUP.fullmatch(each.group):
            yield f'resources[{number}].group: "{each.group}" is not a group\'s name, such as "" or apps'
        if each.resource_names and not each.resources:
            yield f"resources[{number}].resourceNames: name at least one resource as well"


def _not_among(field: str, values: tuple[str, ...], literal: Any) -> Iterator[str]:
    choices = get_args(literal)
    return (
        f'{field}: "{value}" is not one of {", ".join(choices)}' for value in values if value not in choices
    )
