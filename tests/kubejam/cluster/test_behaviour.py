import threading

import pytest

from kubejam import Cluster
from kubejam_wire.kube.objects import condition_is_true
from tests.clients import Credentials
from tests.commands import KUBEJAM, Background, Serve, kubejam
from tests.objects import container, job, pod, secret

FILE = """format: 1
pods:
  - match: {image: "postgres:*"}
    logs: ["ready to accept connections"]
    exec: [{command: [pg_isready], stdout: "ok\\n", exit_code: 0}]
    ports: {5432: 15432}          # container port: port on loopback
  - {match: {labels: {app: broken}}, run_for: 1s, exit_code: 1}
"""
BROKEN = pod(meta={"labels": {"app": "broken"}}, restartPolicy="Never")
FAILING = {"match": {"labels": {"app": "broken"}}, "run_for": 0, "exit_code": 1}


@pytest.fixture
def cluster():
    with Cluster(speed=20) as running:
        yield running


def main_status(cluster):
    return cluster.get("pod/a")["status"]["containerStatuses"][0]


def execute(cluster, *command, stdin=b""):
    async def read_stdin():
        return stdin

    emulated = cluster.container("pod/a")._container
    reply = cluster._call(lambda _: emulated.execute(command, read_stdin))
    return reply.stdout, reply.exit_code


@pytest.mark.parametrize("form", ["file", "content", "rule", "list"])
def test_rules_come_in_every_form(form, tmp_path):
    (path := tmp_path / "pods.yaml").write_text(FILE, encoding="utf-16")
    forms = {"file": path, "content": {"format": 1, "pods": [FAILING]}, "rule": FAILING, "list": [FAILING]}
    with Cluster(speed=20, pod_behaviour=forms[form]) as cluster:
        cluster.apply(BROKEN)
        cluster.wait("pod/a", "Failed")


def test_a_wrong_rule_is_refused_by_name():
    with pytest.raises(ValueError, match=r'pod_behaviour\[0\]: there is no key "exitcode" \(did you mean'):
        Cluster(pod_behaviour=[{"exitcode": 1}])
    with pytest.raises(TypeError, match="on_start must be a Python function"):
        Cluster(pod_behaviour={"on_start": "print"})


def test_a_rule_applies_until_it_is_removed(cluster):
    with cluster.pod_behaviour(**FAILING):
        cluster.apply(BROKEN)
        cluster.wait("pod/a", "Failed")
    cluster.apply(BROKEN | {"metadata": BROKEN["metadata"] | {"name": "b"}})
    cluster.wait("pod/b", "Succeeded")


def test_the_status_shows_a_crash_or_an_unready_container_on_return(cluster):
    cluster.apply(pod(containers=[container(), container("other")]))
    cluster.wait("pod/a", "Ready")
    main = cluster.container("pod/a")
    main.set_ready(False)
    assert not condition_is_true(cluster.get("pod/a"), "Ready")
    main.crash(oom_killed=True)
    status = main_status(cluster)
    assert (status["restartCount"], status["ready"]) == (1, True)
    assert status["lastState"]["terminated"]["reason"] == "OOMKilled"
    main.crash(3)
    assert main_status(cluster)["lastState"]["terminated"]["exitCode"] == 3
    with pytest.raises(ValueError, match='has no container "x"; it has: main, other'):
        cluster.container("pod/a", "x")
    cluster.delete("pod/a")
    cluster.wait("pod/a", "deleted")
    with pytest.raises(RuntimeError, match='container "main" of pod default/a is not running'):
        main.crash()


def test_a_job_completes_only_after_its_callback_has_used_a_client(cluster):
    def create_secret(started):
        assert threading.current_thread().name == "kubejam-callback"
        name = started.pod["metadata"]["labels"]["job-name"]
        with started.cluster.client() as http:
            http.post("/api/v1/namespaces/default/secrets", json=secret(name)).raise_for_status()

    cluster.pod_behaviour(match={"container": "main"}, run_for=0, on_start=create_secret)
    cluster.apply(job("backup"))
    cluster.wait("job/backup", "Complete")
    assert cluster.get("secret/backup")


def test_an_exception_in_a_callback_fails_the_container_and_ends_a_wait(cluster):
    async def fail(started):
        raise KeyError("lost")

    cluster.pod_behaviour(on_start=fail)
    cluster.apply(pod(restartPolicy="Never"))
    with pytest.raises(KeyError, match='raised by on_start of container "main" of pod default/a'):
        cluster.wait("pod/a", "Succeeded")
    cluster.wait("pod/a", "Failed")


def test_an_exception_that_no_wait_has_raised_comes_at_the_stop():
    with pytest.raises(ZeroDivisionError), Cluster() as cluster:
        cluster.apply(pod())
        cluster.wait("pod/a", "Ready")
        cluster.pod_behaviour(exec=[{"reply": lambda call: 1 / 0}])
        answer = execute(cluster, "date")
    assert answer == ("", 1)


def test_a_function_answers_commands_in_a_container_that_runs_already(cluster):
    cluster.apply(pod())
    cluster.wait("pod/a", "Ready")
    cluster.pod_behaviour(
        exec=[
            {"command": ["rev"], "reply": lambda call: call.stdin[::-1]},
            {"reply": lambda call: {"stdout": call.container.name, "exit_code": len(call.command)}},
        ]
    )
    assert execute(cluster, "rev", stdin=b"abc") == ("cba", 0)
    assert execute(cluster, "x", "y") == ("main", 2)


def test_serve_and_kubelet_take_a_file(tmp_path):
    (path := tmp_path / "pods.yaml").write_text(FILE)
    with (
        Serve(tmp_path, "--speed", "20", "--pod-behaviour", str(path)) as serve,
        Background(KUBEJAM, "kubelet", "--kubeconfig", serve.kubeconfig, "--pod-behaviour", path) as kubelet,
        Credentials(serve.kubeconfig).client() as http,
    ):
        pods = "/api/v1/namespaces/default/pods"
        for node in ("node-0", "node-1"):
            http.post(
                pods, json=pod(node, {"labels": {"app": "broken"}}, restartPolicy="Never", nodeName=node)
            )
        kubelet.wait_for(
            lambda: [p["status"]["phase"] for p in http.get(pods).json()["items"]] == ["Failed"] * 2
        )


def test_a_mistake_in_the_file_is_named_with_its_line(tmp_path):
    (path := tmp_path / "pods.yaml").write_text(FILE.replace("1s", "soon"))
    result = kubejam("serve", "--kubeconfig", tmp_path / "kubeconfig", "--pod-behaviour", path)
    assert result.returncode == 2 and "line 7: pods[1].run_for must be a duration" in result.stderr
