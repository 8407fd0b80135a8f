"""Decides requests by the stored roles and bindings.

It follows the watch cache, so a change takes effect before the write that made it is answered.
Bindings are filed by subject, and the rules that match a kind of request are remembered until any
role or binding changes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kubejam_apiserver.auth import rules
from kubejam_apiserver.auth.decision import Decision
from kubejam_apiserver.causes import show
from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import joined_errors
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.users import ACCOUNT_PREFIX, User
from kubejam_wire.kube.objects import Object

GROUP = "rbac.authorization.k8s.io"

_REMEMBERED = 4096

_Key = tuple[str, str]
"""The namespace and the name of a role or a binding. The namespace is empty at the cluster scope."""
_Subject = tuple[str, str, str]
"""The namespace of a binding, `User` or `Group`, and the name."""


class Grant(NamedTuple):
    """A role that a binding gives to a user."""

    namespace: str
    source: str
    """It names the binding, the role and the subject."""
    rules: Sequence[Object]
    error: str
    """It is empty unless the role does not exist."""


class _Binding(NamedTuple):
    role: Object
    subjects: dict[_Subject, str]
    """The text that describes each subject."""


class RbacAuthorizer:
    def __init__(self, registry: Registry) -> None:
        self._roles: dict[_Key, Sequence[Object]] = {}
        self._bindings: dict[_Key, _Binding] = {}
        self._by_subject: dict[_Subject, set[_Key]] = {}
        self._candidates = lru_cache(_REMEMBERED)(self._find_candidates)
        registry.observe(self._on_open)

    def authorize(self, user: User, asked: RequestAttributes) -> Decision:
        candidates = self._candidates(user.name, user.groups, asked[:5], asked.path)
        for names, decision in candidates:
            if not names or asked.name in names:
                return decision
        raise AssertionError("the last candidate is for every name")

    def grants(self, user: User, namespace: str) -> Iterator[Grant]:
        """Yield what the user holds everywhere, and then what it holds in the namespace."""
        for scope in dict.fromkeys(("", namespace)):
            yield from self.grants_within(user, scope)

    def grants_within(self, user: User, scope: str) -> Iterator[Grant]:
        subjects = {(scope, "User", user.name), *((scope, "Group", group) for group in user.groups)}
        for key in sorted({key for subject in subjects for key in self._by_subject.get(subject, ())}):
            role, named = self._bindings[key]
            subject = next(text for each, text in named.items() if each in subjects)
            binding = (
                f"RoleBinding {show(f'{key[1]}/{scope}')}" if scope else f"ClusterRoleBinding {show(key[1])}"
            )
            source = f"{binding} of {role['kind']} {show(role['name'])} to {subject}"
            held = self.rules_of(role, scope)
            yield Grant(scope, source, held or (), _missing_role(role) if held is None else "")

    def rules_of(self, role: Object, namespace: str) -> Sequence[Object] | None:
        """Return the rules of the role that a binding in the namespace refers to, if that role exists."""
        if role["kind"] == "Role" and namespace:
            return self._roles.get((namespace, role["name"]))
        return self._roles.get(("", role["name"])) if role["kind"] == "ClusterRole" else None

    def bound_namespaces(self) -> list[str]:
        return sorted({namespace for namespace, _ in self._bindings if namespace})

    def _find_candidates(
        self, name: str, groups: tuple[str, ...], action: tuple[str, str, str, str, str], path: str | None
    ) -> list[tuple[frozenset[str], Decision]]:
        """Return the decisions for an action, each with the names that it is for. The last is for all."""
        asked = RequestAttributes(*action, path=path)
        found = []
        errors = []
        for grant in self.grants(User(name, groups), asked.namespace):
            errors.append(grant.error)
            for rule in grant.rules:
                if rules.matches(rule, asked):
                    names = frozenset(rules.listed(rule, "resourceNames") if path is None else ())
                    found.append((names, Decision(True, f"RBAC: allowed by {grant.source}")))
                    if not names:
                        return found
        problem = joined_errors(errors)
        return [*found, (frozenset(), Decision(False, problem and f"RBAC: {problem}"))]

    def _on_open(self, collection: Collection) -> None:
        if collection.resource.group == GROUP and collection.resource.custom is None:
            apply = self._apply_role if collection.resource.kind.endswith("Role") else self._apply_binding

            def on_change(event_type: str, record: Record) -> None:
                apply((record.namespace, record.name), None if event_type == "DELETED" else record.decode())
                self._candidates.cache_clear()

            collection.storage.follow(on_change)

    def _apply_role(self, key: _Key, role: Object | None) -> None:
        if role is None:
            del self._roles[key]
        else:
            self._roles[key] = role.get("rules") or ()

    def _apply_binding(self, key: _Key, binding: Object | None) -> None:
        if (old := self._bindings.pop(key, None)) is not None:
            for subject in old.subjects:
                self._by_subject[subject].remove(key)
                if not self._by_subject[subject]:
                    del self._by_subject[subject]
        if binding is not None:
            self._bindings[key] = _Binding(binding["roleRef"], dict(_subjects(binding, key[0])))
            for subject in self._bindings[key].subjects:
                self._by_subject.setdefault(subject, set()).add(key)


def _missing_role(role: Object) -> str:
    return f"{role['kind'].lower()}.{GROUP} {show(role['name'])} not found"


def _subjects(binding: Object, scope: str) -> Iterator[tuple[_Subject, str]]:
    for subject in binding.get("subjects") or ():
        kind = subject["kind"]
        name = subject["name"]
        if kind != "ServiceAccount":
            yield (scope, kind, name), f"{kind} {show(name)}"
        elif namespace := subject.get("namespace") or scope:
            user = f"{ACCOUNT_PREFIX}{namespace}:{name}"
            yield (scope, "User", user), f"{kind} {show(f'{name}/{namespace}')}"
