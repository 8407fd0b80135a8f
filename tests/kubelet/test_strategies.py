import pytest

from kubejam_kubelet.objects.manager import ReadError
from kubejam_kubelet.objects.references import Reference
from kubejam_kubelet.releases import Strategy
from kubejam_wire.kube.objects import TTL_ANNOTATION
from tests.objects import configmap, container, mounting, pod

A = Reference("configmap", "default", "a")
GET_A = "GET /api/v1/namespaces/default/configmaps/a"


def reads(rig):
    return [request for request in rig.requests if request.startswith(GET_A)]


async def run(rig, name, *configmaps, phase="Running", **spec):
    await rig.create(pod(name, **mounting(*configmaps), **spec))
    await rig.until_field("pods", name, "status.phase", phase)


async def test_pods_share_one_watch_per_object_until_the_last_one_goes(rig):
    await rig.kubelet()
    for name in "ab":
        await rig.create(configmap(name))
    await run(rig, "one", "a", "b")
    await run(rig, "two", "b")
    assert rig.watched_names() == ["a", "b"]
    await rig.delete("pods", "one")
    await rig.until(lambda: rig.watched_names() == ["b"])
    assert sum("name%3Db&" in request for request in rig.requests) == 2, "one list and one watch"


@pytest.mark.parametrize(("release", "kept"), [("1.13.3", ["a"]), ("1.15", []), ("1.34", [])])
async def test_whether_a_finished_pod_keeps_its_watch(rig, release, kept):
    await rig.kubelet(release)
    await rig.create(configmap())
    await run(rig, "one", "a", phase="Succeeded", restartPolicy="Never")
    assert rig.watched_names() == kept
    await rig.delete("pods", "one")
    await rig.until(lambda: not rig.watched_names())


@pytest.mark.parametrize(("release", "standing"), [("1.11", 3), ("1.13.3", 3), ("1.15", 5), ("1.34", 5)])
async def test_the_standing_watches_share_one_connection(rig, release, standing):
    kubelet = await rig.kubelet(release)
    await rig.until(lambda: len(rig.server.watches) == standing)
    await rig.clock.sleep(15)
    assert (len(rig.server.watches), kubelet.pool.dialled) == (standing, 1)
    assert rig.watches("pods")[0]["fieldSelector"] == "spec.nodeName=node-0"


@pytest.mark.parametrize(
    ("token_secrets", "plural", "prefix"),
    [(True, "secrets", "default-token-"), (False, "configmaps", "kube-root-ca.crt")],
)
async def test_admission_gives_all_pods_one_shared_reference(start_rig, token_secrets, plural, prefix):
    rig = await start_rig(token_secrets=token_secrets)
    await rig.kubelet()
    for name in "ab":
        await rig.create(pod(name))
        await rig.until_field("pods", name, "status.phase", "Running")
    (watched,) = rig.watched_names(plural)
    assert watched.startswith(prefix)


@pytest.mark.parametrize(("release", "kept"), [("1.15", ["a"]), ("1.34", [])])
async def test_an_immutable_object_needs_no_watch(rig, release, kept):
    await rig.kubelet(release)
    await rig.create(configmap() | {"immutable": True})
    await run(rig, "one", "a")
    await rig.clock.sleep(200)
    assert rig.watched_names() == kept


async def test_a_watch_that_nothing_reads_stops_and_a_read_restarts_it(rig):
    kubelet = await rig.kubelet()
    for name in "ab":
        await rig.create(configmap(name))
    await run(rig, "one", "b", containers=[container(envFrom=[{"configMapRef": {"name": "a"}}])])
    assert rig.watched_names() == ["a", "b"]
    await rig.until(lambda: rig.watched_names() == ["b"], within=400)
    assert rig.clock.now() > 300
    newer = await rig.patch("configmaps", "a", {"data": {"k": "2"}})
    version = await kubelet.objects.read(A)
    assert str(version.resource_version) == newer["metadata"]["resourceVersion"]
    await rig.until(lambda: rig.watched_names() == ["a", "b"])


@pytest.mark.parametrize(
    ("release", "text"),
    [("1.13.3", "couldn't propagate object cache"), ("1.34", "failed to sync configmap cache")],
)
async def test_a_list_held_up_for_a_second_fails_the_mount_until_it_comes(rig, release, text):
    await rig.kubelet(release, qps=0.2, burst=1)
    await rig.create(configmap())
    await rig.create(pod("one", **mounting("a")))
    (event,) = await rig.until_count("events", 1, within=90, fieldSelector="reason=FailedMount")
    assert event["message"] == (
        f'MountVolume.SetUp failed for volume "a" : {text}: timed out waiting for the condition'
    )
    await rig.until_field("pods", "one", "status.phase", "Running", within=200)


@pytest.mark.parametrize("strategy", Strategy)
async def test_a_missing_configmap_holds_the_pod_with_doubling_retries(rig, strategy):
    await rig.kubelet(strategy=strategy)
    await rig.create(pod("one", **mounting("a")))
    await rig.clock.sleep(45)  # Attempts at 0, 0.5, 1.5, 3.5, 7.5, 15.5 and 31.5 s.
    (event,) = await rig.items("events", fieldSelector="reason=FailedMount")
    assert (event["count"], event["type"]) == (7, "Warning")
    assert event["message"] == 'MountVolume.SetUp failed for volume "a" : configmap "a" not found'
    await rig.until_field("pods", "one", "status.phase", "Pending")
    await rig.create(configmap())
    await rig.until_field("pods", "one", "status.phase", "Running", within=40)


async def test_an_optional_object_may_be_missing_and_is_watched_all_the_same(rig):
    await rig.kubelet()
    volume = {"name": "v", "secret": {"secretName": "maybe", "optional": True}}
    await rig.create(pod(volumes=[volume], imagePullSecrets=[{"name": "pull"}]))
    await rig.until_field("pods", "a", "status.phase", "Running")
    assert rig.watched_names("secrets") == ["maybe", "pull"]


async def test_the_get_strategy_fetches_on_every_read(rig):
    kubelet = await rig.kubelet(strategy=Strategy.GET)
    await rig.create(configmap())
    await run(rig, "one", "a")
    await kubelet.objects.read(A)
    assert (reads(rig), rig.watched_names()) == ([GET_A, GET_A], [])


@pytest.mark.parametrize(("ttl", "fetches"), [("0", 3), ("30", 2), (None, 1)])
async def test_the_cache_strategy_fetches_again_after_the_nodes_ttl(start_rig, ttl, fetches):
    rig = await start_rig(controllers=("-ttl",))
    kubelet = await rig.kubelet("1.13.5")
    await rig.create(configmap())
    await rig.patch("nodes", "node-0", {"metadata": {"annotations": {TTL_ANNOTATION: ttl}}})
    kubelet.objects.register("pod", frozenset({A}))
    for _ in range(3):
        await rig.clock.sleep(20)
        assert await kubelet.objects.read(A)
    assert reads(rig) == [GET_A] + [f"{GET_A}?resourceVersion=0"] * (fetches - 1)


async def test_the_cache_serves_what_it_has_through_a_failure_but_not_after_a_delete(rig):
    kubelet = await rig.kubelet("1.13.5")
    b = A._replace(name="b")
    for name in "ab":
        await rig.create(configmap(name))
    kubelet.objects.register("pod", frozenset({A, b}))
    known, _ = await kubelet.objects.read(A), await kubelet.objects.read(b)
    await rig.delete("configmaps", "b")
    await rig.clock.sleep(1)
    assert await kubelet.objects.read(b) is None
    await rig.server.listener.aclose()
    assert await kubelet.objects.read(A) == known
    kubelet.objects.unregister("pod")
    with pytest.raises(ReadError, match='object "default"/"a" not registered'):
        await kubelet.objects.read(A)
