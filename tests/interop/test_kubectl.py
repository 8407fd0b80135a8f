import re

import pytest

from tests.commands import Background
from tests.contract.widgets import WIDGET_V1, crd
from tests.interop.programs import program
from tests.objects import configmap, container, deployment, manifest, names, workload

pytestmark = pytest.mark.interop


def words(text, line=0):
    return re.split(r"\s{2,}", text.splitlines()[line].strip())


def images(shell):
    return {
        p["spec"]["containers"][0]["image"]
        for p in shell.get("pods")["items"]
        if "deletionTimestamp" not in p["metadata"]
    }


def test_the_create_subcommands(shell):
    for line in (
        "namespace team",
        "configmap c --from-literal=k=v",
        "secret generic s --from-literal=k=v",
        "secret docker-registry pull --docker-username=u --docker-password=p",
        "deployment d --image=app --replicas=2 --port=80",
        "job j --image=app",
        "cronjob cj --image=app --schedule=@daily",
        "job from-cron --from=cronjob/cj",
        "serviceaccount robot",
        "service clusterip one --tcp=80:8080",
        "service nodeport two --tcp=80:web",
        "role r --verb=get --resource=pods",
        "rolebinding rb --role=r --serviceaccount=default:robot",
        "clusterrole cr --verb=list --resource=nodes",
        "quota q --hard=cpu=1000m",
        "pdb budget --selector=app=d --min-available=50%",
        "priorityclass high --value=7",
        "ingress i --rule=example.com/=one:80",
    ):
        assert "created" in shell.kubectl(f"create {line}")
    assert shell.get("secret s")["data"] == {"k": "dg=="}
    assert shell.get("quota q")["spec"] == {"hard": {"cpu": "1"}}
    assert shell.get("service two")["spec"]["ports"][0]["targetPort"] == "web"
    assert shell.kubectl("create token robot").count(".") == 2
    assert "admin" in shell.kubectl("auth whoami") and shell.kubectl("auth can-i get pods") == "yes\n"
    shell.kubectl("wait --for=condition=complete job/j")
    assert "deployment.apps/d" in shell.kubectl("get all")
    everything = "all,cm,secret,sa,role,rolebinding,quota,pdb,ing,ns,lease"
    assert "Error" not in shell.kubectl(f"describe {everything}") + shell.kubectl(f"get {everything} -o wide")


def test_get_watch_describe_expose_scale_and_delete(shell):
    with Background(program("kubernetes", "kubectl"), "get", "pods", "-w", env=shell.env) as watch:
        shell.kubectl("create deployment web --image=app:1 --port=80")
        watch.wait_for_text("Running")
    shell.kubectl("scale deployment web --replicas=3")
    shell.kubectl("scale deployment web --current-replicas=3 --replicas=2")
    shell.kubectl("rollout status deployment/web")
    shell.kubectl("wait --for=condition=Available deployment/web")
    assert words(shell.kubectl("get deployments"), 1)[:4] == ["web", "2/2", "2", "2"]
    assert words(shell.kubectl("get pods -o wide"))[5:7] == ["IP", "NODE"]
    assert words(shell.kubectl("get nodes"), 1)[:2] == ["node-0", "Ready"]
    assert "Scaled up replica set" in shell.kubectl("describe deployment web")
    assert "Non-terminated Pods" in shell.kubectl("describe node node-0")
    assert "ScalingReplicaSet" in shell.kubectl("get events") + shell.kubectl("events")
    shell.kubectl("expose deployment web --type=NodePort")
    assert re.search(r"80:3\d{4}/TCP", shell.kubectl("get service web"))
    assert "no rule answers" in shell.kubectl("exec deployment/web -- ls", code=127)
    shell.kubectl("delete deployment web --cascade=foreground")
    assert shell.get("pods,replicasets")["items"] == []


@pytest.mark.parametrize("way", ["", "--server-side"])
def test_apply_diff_and_patch(shell, way):
    first, second = (deployment(container("x"), container("y")), deployment(container("y", args=["new"])))
    shell.kubectl(f"apply {way}", objects={"apiVersion": "v1", "kind": "List", "items": [first, configmap()]})
    assert shell.kubectl(f"diff {way}", objects=first) == ""
    assert "+        - new" in shell.kubectl(f"diff {way}", objects=second, code=1)
    shell.kubectl(f"apply {way}", objects=second)
    assert [c["name"] for c in shell.get("deployment a")["spec"]["template"]["spec"]["containers"]] == ["y"]
    assert "replicaz" in shell.kubectl(f"apply {way}", objects=deployment(replicaz=1), code=1)
    shell.kubectl("patch configmap a -p", '{"data":{"s":"1"}}')
    shell.kubectl("patch configmap a --type=merge -p", '{"data":{"k":null}}')
    shell.kubectl("patch configmap a --type=json -p", '[{"op":"add","path":"/data/j","value":"1"}]')
    assert shell.get("configmap a")["data"] == {"j": "1", "s": "1"}


def test_moving_from_client_side_to_server_side_apply(shell):
    shell.kubectl("apply", objects=configmap(data={"a": "1", "b": "1"}))
    assert "unchanged" in shell.kubectl("apply", objects=configmap(data={"a": "1", "b": "1"}))
    shell.kubectl("apply --server-side", objects=configmap(data={"a": "2"}))
    assert shell.get("configmap a")["data"] == {"a": "2"}


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
def test_rollout_status_history_and_undo(shell, kind):
    shell.kubectl("apply", objects=workload(kind, container(image="app:1")))
    shell.kubectl(f"rollout status {kind}/a")
    shell.kubectl(f"set image {kind}/a main=app:2")
    shell.kubectl(f"rollout status {kind}/a")
    assert images(shell) == {"app:2"}
    shell.kubectl(f"rollout undo {kind}/a")
    shell.kubectl(f"rollout status {kind}/a")
    assert images(shell) == {"app:1"}
    assert re.findall(r"^(\d) ", shell.kubectl(f"rollout history {kind}/a"), re.MULTILINE) == ["2", "3"]


def test_drain_moves_pods_within_their_budget(shell):
    shell.kubectl("create deployment web --image=app --replicas=4")
    shell.kubectl("create pdb web --selector=app=web --max-unavailable=2")
    shell.kubectl("apply", objects=workload("DaemonSet"))
    shell.kubectl("rollout status deployment/web")
    assert "drained" in shell.kubectl("drain node-0 --ignore-daemonsets")
    shell.kubectl("rollout status deployment/web")
    assert [p["spec"]["nodeName"] for p in shell.get("pods -l app=web")["items"]] == ["node-1"] * 4
    assert "SchedulingDisabled" in shell.kubectl("get node node-0")


def test_explain_and_custom_resources(shell):
    assert "containerPort" in shell.kubectl("explain deployment.spec.template.spec.containers.ports")
    shell.kubectl("apply", objects=crd("example.com", WIDGET_V1))
    shell.kubectl("wait --for=condition=Established crd/widgets.example.com")
    assert "-required-" in shell.kubectl("explain widgets.spec")
    for size in (1, 2):
        shell.kubectl("apply", objects=manifest("example.com/v1", "Widget", "w", spec={"size": size}))
    shell.kubectl("scale widget w --replicas=4")
    assert shell.kubectl("get wd").split() == ["NAME", "SIZE", "w", "4"]
    shell.kubectl("delete crd widgets.example.com")
    assert names(shell.get("crd")) == []
