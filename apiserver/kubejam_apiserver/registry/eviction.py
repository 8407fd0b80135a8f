"""Deleting a pod only if its disruption budget can spare it."""

from dataclasses import replace

from kubejam_apiserver import selectors, status
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.deletion import check_preconditions
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.objects import Object, condition_is_true

BUDGETS = "poddisruptionbudgets.policy"


def covers(budget: Object, labels: dict[str, str] | None) -> bool:
    selector = budget["spec"].get("selector")
    return selector is not None and selectors.all_hold(selectors.from_label_selector(selector), labels)


async def evict(registry: Registry, namespace: str, name: str, deletion: Deletion) -> None:
    pods, write = await registry.named("pods"), Write(None, "status", deletion.dry_run)
    pod = pods.load(await pods.get(namespace, name))
    if pod["status"].get("phase") == "Running" and "deletionTimestamp" not in pod["metadata"]:
        await _spend_budget(await registry.named(BUDGETS), pod, write)

    def mark(current: Object) -> None:
        check_preconditions(pods.resource, current["metadata"], deletion)
        why = {"reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
        set_condition(current["status"], "DisruptionTarget", "True", **why)

    await pods.edit(namespace, name, mark, write)
    await pods.delete(namespace, name, replace(deletion, resource_version=None))


async def _spend_budget(budgets: Collection, pod: Object, write: Write) -> None:
    meta = pod["metadata"]
    page = await budgets.storage.page(Selection(budgets.resource.rules, meta["namespace"]), ListOptions())

    def spend(budget: Object) -> None:
        state = budget["status"]
        current = state.get("observedGeneration", 0) >= budget["metadata"]["generation"]
        lenient = budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        met = state["currentHealthy"] >= state["desiredHealthy"] > 0
        if not condition_is_true(pod, "Ready") and (lenient or met):
            return
        if not current or state["disruptionsAllowed"] <= 0:
            raise _violation(budget["metadata"]["name"], state if current else None)
        state["disruptionsAllowed"] -= 1

    for record in page.records:
        if covers(record.decode(), meta.get("labels")):
            await budgets.edit(record.namespace, record.name, spend, write)


def _violation(name: str, state: Object | None) -> status.StatusError:
    why = "is still being processed by the server."
    if state is not None:
        why = "needs {desiredHealthy} healthy pods and has {currentHealthy} currently".format(**state)
    details: Object = {
        "causes": [{"reason": "DisruptionBudget", "message": f"The disruption budget {name} {why}"}]
    }
    if state is None:
        details["retryAfterSeconds"] = 10
    message = "Cannot evict pod as it would violate the pod's disruption budget."
    return status.StatusError(429, "TooManyRequests", message, details)
