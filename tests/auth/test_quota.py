"""ResourceQuotas with their controller. tests/contract/auth/ has the rules of their admission."""

import asyncio

import pytest

from kubejam_wire.kube.client import ApiError
from tests.contract.widgets import crd, crd_version
from tests.objects import configmap, container, deployment, manifest, pod


def quota(hard, **spec):
    return manifest("v1", "ResourceQuota", "q", spec={"hard": hard, **spec})


def until_used(rig, used):
    return rig.until_field("resourcequotas", "q", "status.used", used)


async def test_usage_follows_objects_as_they_come_finish_and_go(rig):
    await rig.create(pod(containers=[container(resources={"requests": {"memory": "512Mi"}})]))
    await rig.create(quota({"pods": "5", "count/pods": "5", "memory": "2Gi", "secrets": "1"}))
    await until_used(rig, {"pods": "1", "count/pods": "1", "memory": "512Mi", "secrets": "0"})
    await rig.patch("pods", "a/status", {"status": {"phase": "Succeeded"}})
    await until_used(rig, {"pods": "0", "count/pods": "1", "memory": "0", "secrets": "0"})
    await rig.delete("pods", "a")
    await rig.patch("resourcequotas", "q", {"spec": {"hard": {"memory": None, "secrets": None}}})
    await until_used(rig, {"pods": "0", "count/pods": "0"})


async def test_concurrent_creates_cannot_overrun_a_quota(rig):
    await rig.create(quota({"pods": "3"}))
    await rig.settle()
    results = await asyncio.gather(*(rig.create(pod(f"p{n}")) for n in range(10)), return_exceptions=True)
    assert sorted(getattr(result, "code", 201) for result in results) == [201] * 3 + [403] * 7


async def test_a_create_that_fails_after_admission_is_taken_off_again(rig):
    await rig.create(configmap())
    await rig.create(quota({"configmaps": "9"}))
    await until_used(rig, {"configmaps": "2"})
    with pytest.raises(ApiError, match="already exists"):
        await rig.create(configmap())
    await until_used(rig, {"configmaps": "2"})


async def test_a_deployment_gets_its_pods_once_the_quota_grows(rig):
    await rig.create(quota({"pods": "1"}))
    await rig.settle()
    await rig.create(deployment(replicas=3))
    await rig.settle()
    assert len(await rig.items("pods")) == 1
    await rig.patch("resourcequotas", "q", {"spec": {"hard": {"pods": "3"}}})
    await rig.until_count("pods", 3)


async def test_a_custom_resource_is_counted_once_it_is_defined(rig):
    await rig.create(quota({"count/widgets.example.com": "1"}))
    await rig.create(crd("example.com", crd_version()))
    await until_used(rig, {"count/widgets.example.com": "0"})
    await rig.create(manifest("example.com/v1", "Widget", "a"))
    with pytest.raises(ApiError, match="exceeded quota: q"):
        await rig.create(manifest("example.com/v1", "Widget", "b"))
