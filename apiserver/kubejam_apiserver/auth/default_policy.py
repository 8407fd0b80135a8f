"""The roles and bindings that a server with RBAC starts with. scripts/generate_roles.py lists them."""

from collections.abc import Iterable
from copy import deepcopy
from functools import cache, partial
from pathlib import Path

import msgspec

from kubejam_apiserver.auth import rules
from kubejam_apiserver.auth.rbac import GROUP
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.seeding import seed
from kubejam_wire.kube.objects import Object, dig

_FILE = Path(__file__).with_name("generated") / "policy.json"
_AUTOUPDATE = "rbac.authorization.kubernetes.io/autoupdate"


@cache
def _objects() -> dict[str, list[Object]]:
    """Return the objects by the plural of their resource. The caller must not change them."""
    return msgspec.json.decode(_FILE.read_bytes(), type=dict[str, list[Object]])


def cluster_rules(*names: str) -> list[Object]:
    """Return the rules that some default ClusterRoles start with."""
    roles = _objects()["clusterroles"]
    return [rule for role in roles if role["metadata"]["name"] in names for rule in role["rules"]]


async def reconcile(registry: Registry) -> None:
    """Create what is missing, and give back to the rest what was taken from it, as each real start does."""
    for plural, objects in _objects().items():
        collection = await registry.named(f"{plural}.{GROUP}")
        for obj in objects:
            key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
            if (stored := registry.peek(collection.resource.name, *key)) is None:
                await seed(collection, obj)
            elif _restore(obj, stored.decode()):
                await collection.edit(*key, partial(_restore, obj), Write("kube-apiserver"))


def _restore(default: Object, stored: Object) -> bool:
    """Add what an object lacks of its default, and say whether it lacked anything."""
    meta = stored["metadata"]
    if meta.get("annotations", {}).get(_AUTOUPDATE) == "false":
        return False
    before = deepcopy(stored)
    for field in ("labels", "annotations"):
        meta[field] = default["metadata"][field] | meta.get(field, {})
    held = stored.get("rules") or []
    lacking = (
        rule
        for rule in default.get("rules") or ()
        if rule not in held and not all(rules.allows(held, each) for each in rules.permissions(rule))
    )
    _extend(stored, "rules", lacking)
    if selectors := dig(default, "aggregationRule", "clusterRoleSelectors"):
        _extend(stored.setdefault("aggregationRule", {}), "clusterRoleSelectors", selectors)
    if stored.get("roleRef") == default.get("roleRef"):
        _extend(stored, "subjects", default.get("subjects", ()))
    return stored != before


def _extend(obj: Object, field: str, items: Iterable[Object]) -> None:
    present = obj.get(field) or []
    if added := [item for item in items if item not in present]:
        obj[field] = [*present, *added]
