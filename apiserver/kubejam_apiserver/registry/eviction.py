"""Evicts a pod: deletes it, but only if its PodDisruptionBudget can spare it."""

from msgspec.structs import replace

from kubejam_apiserver import selectors, status
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.deletion import check_preconditions
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.objects import Object, condition, condition_is_true, timestamp

BUDGETS = "poddisruptionbudgets.policy"

_PHASES_WITHOUT_BUDGET = ("Pending", "Succeeded", "Failed")
_MOST_DISRUPTED_PODS = 2000


async def evict(registry: Registry, namespace: str, name: str, deletion: Deletion) -> None:
    """Carry out an Eviction that has passed admission. Its steps are not admitted again."""
    pods = await registry.named("pods")
    write = Write(None, "status", deletion.dry_run, admitted=True)
    pod = pods.load(await pods.get(namespace, name))
    check_preconditions(pods.resource, pod["metadata"], deletion)
    if (
        pod["status"].get("phase") not in _PHASES_WITHOUT_BUDGET
        and "deletionTimestamp" not in pod["metadata"]
    ):
        await _spend_budget(await registry.named(BUDGETS), pod, write)

    def mark(current: Object) -> None:
        check_preconditions(pods.resource, current["metadata"], deletion)
        why = {"reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
        set_condition(current["status"], "DisruptionTarget", "True", **why)

    await pods.edit(namespace, name, mark, write)
    await pods.delete(namespace, name, replace(deletion, resource_version=None, admitted=True))


def set_allowance(budget: Object, allowed: int, failure: str | None = None) -> None:
    """Set how many disruptions a budget allows, and the condition that says so."""
    state = budget["status"]
    state["disruptionsAllowed"] = allowed
    reason = "SyncFailed" if failure else "SufficientPods" if allowed else "InsufficientPods"
    set_condition(state, "DisruptionAllowed", str(allowed > 0), reason=reason, message=failure or "")
    if entry := condition(budget, "DisruptionAllowed"):
        entry["observedGeneration"] = state.get("observedGeneration", 0)


async def _spend_budget(budgets: Collection, pod: Object, write: Write) -> None:
    meta = pod["metadata"]
    page = await budgets.storage.page(Selection(budgets.resource.rules, meta["namespace"]), ListOptions())
    covering = [record for record in page.records if _covers(record.decode(), meta.get("labels"))]
    if len(covering) > 1:
        why = "which the eviction subresource does not support"
        raise status.StatusError(500, "", f"This pod has more than one PodDisruptionBudget, {why}.")

    def spend(budget: Object) -> None:
        state = budget["status"]
        name = budget["metadata"]["name"]
        always_lets_unready_go = budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        is_met = state["currentHealthy"] >= state["desiredHealthy"] > 0
        if not condition_is_true(pod, "Ready") and (always_lets_unready_go or is_met):
            return
        if state.get("observedGeneration", 0) < budget["metadata"]["generation"]:
            raise _violation(name, "is still being processed by the server.", retryAfterSeconds=10)
        if len(state.get("disruptedPods", ())) > _MOST_DISRUPTED_PODS:
            why = "DisruptedPods map too big - too many evictions not confirmed by PDB controller"
            raise status.forbidden(budgets.resource, name, why)
        if state["disruptionsAllowed"] <= 0:
            why = f"needs {state['desiredHealthy']} healthy pods and has {state['currentHealthy']} currently"
            raise _violation(name, why)
        set_allowance(budget, state["disruptionsAllowed"] - 1)
        # The entry keeps the controller from counting the pod as healthy before it is deleted.
        state.setdefault("disruptedPods", {})[meta["name"]] = timestamp()

    for record in covering:
        await budgets.edit(record.namespace, record.name, spend, write)


def _covers(budget: Object, labels: dict[str, str] | None) -> bool:
    selector = budget["spec"].get("selector")
    return selector is not None and selectors.all_hold(selectors.from_label_selector(selector), labels)


def _violation(budget: str, why: str, **details: int) -> status.StatusError:
    cause = {"reason": "DisruptionBudget", "message": f"The disruption budget {budget} {why}"}
    message = "Cannot evict pod as it would violate the pod's disruption budget."
    return status.StatusError(429, "TooManyRequests", message, {"causes": [cause], **details})
