"""Containers whose behaviour is set by rules."""

import pytest

from kubejam_base.checking.errors import Invalid
from kubejam_base.checking.sections import read
from kubejam_kubelet.behaviour.matching import Match, Target, command_fits
from kubejam_kubelet.behaviour.rule import Rule
from kubejam_kubelet.behaviour.rules import Rules, read_rules
from kubejam_wire.kube.objects import condition, condition_is_true, dig
from tests.objects import container, pod

SIDECAR = {"restartPolicy": "Always"}


class Node:
    """A kubelet whose one pod is called `a`."""

    def __init__(self, rig, kubelet):
        self.rig = rig
        self.kubelet = kubelet
        self.rules = kubelet.pods._context.rules

    def add(self, **rule):
        self.rules.add(added := read(Rule, rule))
        return added

    @property
    def worker(self):
        return self.kubelet.pods.find("default", "a")

    async def statuses(self):
        status = (await self.rig.get("pods", "a"))["status"]
        return {entry["name"]: entry for key in status if key.endswith("Statuses") for entry in status[key]}

    async def until(self, path, wanted, within=30):
        """`path` starts with a container's name. Returns that container's status."""

        async def holds():
            statuses = await self.statuses()
            return dig(statuses, *path.split(".")) == wanted and statuses[path.partition(".")[0]]

        return await self.rig.until(holds, within)

    async def events(self):
        await self.rig.clock.sleep(0.5)
        events = await self.rig.items("events", fieldSelector="involvedObject.kind=Pod,source=kubelet")
        return [(event["reason"], event["message"], event["count"]) for event in events]

    async def delete(self, **options):
        """Return the emulated seconds that the deletion takes, and the containers."""
        began, worker = self.rig.clock.now(), self.worker
        await self.rig.delete("pods", "a", **options)
        await self.rig.until(lambda: worker.finished, within=60)
        took = self.rig.clock.now() - began
        await self.rig.until_gone("pods", "a")
        return took, {each.spec.name: each.run for each in worker.containers}


@pytest.fixture
async def node(start_rig):
    rig = await start_rig(speed=1)
    return Node(rig, await rig.kubelet())


@pytest.mark.parametrize(
    ("match", "image", "regular", "covered"),
    [
        ({"image": "postgres:*"}, "postgres:16", True, True),
        ({"image": "postgres:*"}, "docker.io/library/postgres", True, True),
        ({"image": "postgres"}, "postgres:16@sha256:00", True, True),
        ({"image": "host:5000/db"}, "host:5000/db:1", False, True),
        ({"image": "postgres:*"}, "example.com/postgres:16", True, False),
        ({"image": "a*a"}, "a", True, False),
        ({"labels": {"app": "d*"}, "namespace": "shop", "pod": "db-*"}, "x", True, True),
        ({"labels": {"app": "db", "tier": "*"}}, "x", True, False),
        ({"labels": {"app": "db"}}, "x", False, False),
        ({"container": "main"}, "x", False, True),
        ({"container": "main", "namespace": "other"}, "x", True, False),
    ],
)
def test_what_a_match_covers(match, image, regular, covered):
    assert Match(**match).covers(Target("shop", "db-0", {"app": "db"}, "main", image, regular)) == covered


@pytest.mark.parametrize(
    ("patterns", "command", "fits"),
    [("ls", "ls /", False), ("ls *", "ls /", True), ("ls ...", "ls", True), ("ls [a]?", "ls [a]?", True)],
)
def test_which_commands_a_pattern_fits(patterns, command, fits):
    assert command_fits(patterns.split(), command.split()) == fits


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"ports": {80: "web"}}, "ports must be a mapping from container ports to loopback ports"),
        ({"ports": {0: 80}}, "ports must be"),
        ({"exit_code": 256}, "from 0 to 255"),
        ({"oom_killed": True, "exit_code": 1}, "always exits with 137"),
        ({"crashes": 2}, "needs oom_killed, or an exit_code"),
        ({"ready": False, "ready_after": "1s"}, "never becomes ready"),
        ({"exec": [{"command": []}]}, r"exec\[0\].command: it is empty"),
        ({"exec": [{"reply": print, "stdout": "x"}]}, "only command goes with it"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(rule, problem):
    with pytest.raises(Invalid, match=problem):
        read(Rule, rule)


def test_the_earlier_rule_wins_key_by_key():
    rules = Rules(read(tuple[Rule, ...], [{"exit_code": 0}, {"exit_code": 2, "run_for": "1m"}]))
    behaviour = rules.behaviour(Target("n", "p", {}, "c", "i", True), None)
    assert (behaviour.exit_code, behaviour.run_for) == (0, 60)


async def test_a_crash_loop_has_the_kubelets_back_off_messages_and_events(node):
    node.add(exit_code=3, termination_message="no config", logs=["bye"])
    uid = (await node.rig.create(pod()))["metadata"]["uid"]
    message = f"back-off 20s restarting failed container=main pod=a_default({uid})"
    status = await node.until("main.state.waiting.message", message)
    assert 13 <= node.rig.clock.now() < 25 and status["restartCount"] == 2
    last = status["lastState"]["terminated"]
    assert (last["exitCode"], last["reason"], last["message"]) == (3, "Error", "no config")
    assert last["containerID"] == status["containerID"] and node.worker.phase == "Running"
    assert [text for _, text in node.worker.container("main").previous_run.log] == ["bye"]
    assert await node.events() == [
        ("Pulled", 'Container image "example.com/app:1" already present on machine', 3),
        ("Created", "Created container: main", 3),
        ("Started", "Started container main", 3),
        ("BackOff", f"Back-off restarting failed container main in pod a_default({uid})", 2),
    ]


async def test_a_container_recovers_after_its_crashes(node):
    node.add(oom_killed=True, crashes=2)
    await node.rig.create(pod())
    await node.rig.clock.sleep(100)
    status = await node.until("main.ready", True)
    last = status["lastState"]["terminated"]
    assert (status["restartCount"], last["reason"], last["exitCode"]) == (2, "OOMKilled", 137)


async def test_a_failed_pull_backs_off_until_the_image_is_changed(node):
    node.add(match={"image": "*:1"}, image_pull_error="not found")
    await node.rig.create(pod())
    assert (await node.until("main.state.waiting.reason", "ErrImagePull"))["imageID"] == ""
    message = 'Back-off pulling image "example.com/app:1": ErrImagePull: not found'
    await node.until("main.state.waiting.message", message)
    assert node.worker.phase == "Pending"
    assert [event[1] for event in await node.events()] == [
        'Pulling image "example.com/app:1"',
        'Failed to pull image "example.com/app:1": not found',
        "Error: ErrImagePull",
        'Back-off pulling image "example.com/app:1"',
        "Error: ImagePullBackOff",
    ]
    await node.rig.client.patch(
        node.rig.path("pods", "a"), {"spec": {"containers": [container(image="b:2")]}}
    )
    assert (await node.until("main.ready", True, within=2))["restartCount"] == 0


async def test_a_changed_image_restarts_only_its_container_whatever_the_policy(node):
    node.add(run_for="1h")
    await node.rig.create(pod(restartPolicy="Never", containers=[container(), container("other")]))
    await node.until("main.ready", True)
    await node.rig.client.patch(
        node.rig.path("pods", "a"), {"spec": {"containers": [container(image="b:2")]}}
    )
    assert (await node.until("main.image", "b:2"))["restartCount"] == 1
    assert (await node.until("other.ready", True))["restartCount"] == 0
    assert ("Killing", "Container main definition changed, will be restarted", 1) in await node.events()


async def test_delays_hold_back_the_start_the_log_and_the_readiness(node):
    node.add(start_after="5s", ready_after="10s", logs=[{"after": "5s", "text": "late"}, "one\ntwo\n"])
    await node.rig.create(pod())
    assert not (await node.until("main.started", True))["ready"] and node.rig.clock.now() >= 5
    run = node.worker.container("main").run
    assert [text for _, text in run.log] == ["one", "two"]
    await node.until("main.ready", True)
    assert node.rig.clock.now() >= 15 and run.log[-1][1] == "late"


async def test_init_containers_and_sidecars_start_in_order_and_sidecars_stop_last(node):
    node.add(match={"container": "migrate"}, run_for="5s")
    node.add(match={"container": "proxy"}, stop_after="3s")
    inits = [container("proxy", **SIDECAR), container("migrate"), container("logs", **SIDECAR)]
    await node.rig.create(pod(initContainers=inits, restartPolicy="Never"))
    await node.until("migrate.started", True)
    waiting = await node.rig.get("pods", "a")
    assert condition(waiting, "Initialized")["message"] == "containers with incomplete status: [migrate logs]"
    assert waiting["status"]["phase"] == "Pending"
    assert (await node.statuses())["main"]["state"] == {"waiting": {"reason": "PodInitializing"}}
    await node.until("logs.state.terminated.exitCode", 0)
    assert node.worker.phase == "Running"
    await node.rig.until_field("pods", "a", "status.phase", "Succeeded")
    steps = [message for reason, message, _ in await node.events() if reason in ("Started", "Killing")]
    assert [step.split()[-1] for step in steps] == ["proxy", "migrate", "logs", "main", "logs", "proxy"]


@pytest.mark.parametrize(("policy", "phase"), [("Never", "Failed"), ("Always", "Pending")])
async def test_a_failing_init_container_keeps_the_others_from_starting(node, policy, phase):
    node.add(match={"container": "setup"}, exit_code=1)
    await node.rig.create(pod(initContainers=[container("setup")], restartPolicy=policy))
    await node.rig.clock.sleep(5)
    statuses = await node.statuses()
    assert (await node.rig.get("pods", "a"))["status"]["phase"] == phase
    assert statuses["main"]["state"] == {"waiting": {"reason": "PodInitializing"}}
    assert statuses["setup"]["restartCount"] == (policy == "Always")


async def test_an_ephemeral_container_runs_once_and_leaves_the_pod_ready(node):
    node.add(match={"container": "debug"}, run_for="5s", exit_code=2)
    await node.rig.create(pod())
    await node.until("main.ready", True)
    added = {"spec": {"ephemeralContainers": [container("debug")]}}
    await node.rig.client.patch(node.rig.path("pods", "a") + "/ephemeralcontainers", added)
    await node.until("debug.state.terminated.exitCode", 2)
    assert condition_is_true(await node.rig.get("pods", "a"), "Ready")


@pytest.mark.parametrize(
    ("rule", "pre_stop", "seconds", "exit_code"),
    [
        ({}, None, 0, 0),
        ({}, {"exec": {"command": ["drain"]}}, 0, 0),
        ({}, {"sleep": {"seconds": 8}}, 8, 0),
        ({"stop_after": "5s"}, {"sleep": {"seconds": 8}}, 13, 0),
        ({"stop_after": "1h"}, None, 20, 137),
        ({"exec": [{"run_for": "1h"}], "stop_after": "1h"}, {"exec": {"command": ["drain"]}}, 22, 137),
    ],
)
async def test_the_pre_stop_hook_and_the_grace_period_set_the_time_to_stop(
    node, rule, pre_stop, seconds, exit_code
):
    node.add(**rule)
    main = container(lifecycle={"preStop": pre_stop})
    await node.rig.create(pod(containers=[main], terminationGracePeriodSeconds=20))
    await node.until("main.ready", True)
    took, runs = await node.delete()
    assert seconds <= took < seconds + 1.9 and runs["main"].exit_code == exit_code


async def test_a_second_deletion_shortens_the_grace_period_and_a_failed_hook_is_recorded(node):
    node.add(stop_after="1h", exec=[{"command": ["drain"], "exit_code": 1}])
    await node.rig.create(
        pod(containers=[container(lifecycle={"preStop": {"exec": {"command": ["drain"]}}})])
    )
    await node.until("main.ready", True)
    await node.rig.delete("pods", "a")
    assert ("FailedPreStopHook", "PreStopHook failed", 1) in await node.events()
    assert 4 <= (await node.delete(gracePeriodSeconds=4))[0] < 10


async def test_a_restarted_kubelet_carries_on_with_a_crash_loop(node):
    node.add(exit_code=1)
    await node.rig.create(pod())
    await node.until("main.state.waiting.reason", "CrashLoopBackOff")
    await node.kubelet.aclose()
    await node.rig.kubelet()
    status = await node.until("main.ready", True)
    assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (2, 1)


async def test_the_message_for_a_command_without_a_rule_holds_a_rule_that_works(node, tmp_path):
    node.add(ports={"80": 8080})
    await node.rig.create(pod())
    await node.until("main.ready", True)
    main, command = node.worker.container("main"), ["sh", "-c", 'echo "a: b"']
    missing = await main.execute(command)
    assert missing.exit_code == 127
    (path := tmp_path / "pods.yaml").write_text(missing.stderr.split("\n", 2)[2])
    node.rules.add(*read_rules(path))
    assert (await main.execute(command)).stdout == "ok\n"
    assert (node.worker.loopback_port(80), node.worker.loopback_port(81)) == (8080, None)
