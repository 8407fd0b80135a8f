"""Gives each ClusterRole that has an aggregationRule the rules of the ClusterRoles that it selects."""

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.actions import edit
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import Object


class _ClusterRole(Summary, frozen=True):
    aggregation_rule: Object | None = None
    rules: list[Object] | None = None

    @property
    def selectors(self) -> list[selectors.Requirements]:
        given = (self.aggregation_rule or {}).get("clusterRoleSelectors") or ()
        return [selectors.from_label_selector(selector) for selector in given]


def _if_aggregated(role: _ClusterRole) -> tuple[bool, ...]:
    return () if role.aggregation_rule is None else (True,)


class RoleAggregation(Controller):
    async def start(self) -> None:
        self._roles = await self.env.informer("clusterroles.rbac.authorization.k8s.io", _ClusterRole)
        self._queue = self.env.queue(self._sync)
        self._aggregated = self._roles.index(_if_aggregated)
        self._roles.subscribe(self._on_change)

    def _on_change(self, changed: Key, old: _ClusterRole | None, new: _ClusterRole | None) -> None:
        labels = [each.metadata.labels for each in (old, new) if each is not None]
        for key, role in self._aggregated[True].items():
            if key == changed or any(selectors.all_hold(s, each) for s in role.selectors for each in labels):
                self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        if (role := self._aggregated[True].get(key)) is None:
            return
        distinct: dict[str, Object] = {}
        for selector in role.selectors:
            for other_key, other in sorted(self._roles.objects.items()):
                if other_key != key and selectors.all_hold(selector, other.metadata.labels):
                    distinct |= {repr(sorted(rule.items())): rule for rule in other.rules or ()}
        if (rules := list(distinct.values())) != (role.rules or []):
            await edit(self._roles.collection, key, lambda obj: obj.update(rules=rules))
