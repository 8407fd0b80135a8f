import pytest

from tests.contract.probe import BAD_REQUEST, INVALID, blames, has
from tests.objects import (
    configmap,
    container,
    deployment,
    event,
    in_template,
    job,
    manifest,
    node,
    pod,
    secret,
    service,
    workload,
)


def test_validate_names(t):
    for name in "Upper", "under_score", "-dash", "x" * 254, None:
        blames(t.post(t.cms, configmap(name), want=INVALID), "metadata.name")
    t.post(t.cms, configmap("dots.are.fine"))


def test_validate_json_syntax_and_types(t):
    t.post(t.cms, b'{"metadata": {', want=BAD_REQUEST)
    t.post(t.cms, configmap(data={"k": 1}), want=BAD_REQUEST)


def test_validate_immutable_configmap(t):
    t.post(t.cms, {**configmap(), "immutable": True})
    blames(t.merge(f"{t.cms}/a", {"data": {"k": "2"}}, want=INVALID), "data")
    t.merge(f"{t.cms}/a", {"immutable": False}, want=INVALID)
    t.merge(f"{t.cms}/a", {"metadata": {"labels": {"x": "y"}}})


def test_validate_deployment_selector(t):
    blames(
        t.post(t.deploys, deployment(selector={"matchLabels": {"app": "b"}}), want=INVALID),
        "spec.template.metadata.labels",
    )
    t.post(t.deploys, deployment())
    labels = {"app": "b"}
    change = {"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}
    blames(t.merge(f"{t.deploys}/a", change, want=INVALID), "spec.selector")


def test_validate_configmap_size_limit(t):
    t.post(t.cms, configmap(data={"k": "x" * (2**20 + 1)}), want=INVALID)
    t.post(t.cms, configmap(data={"k": "x" * 900_000}), dryRun="All")


def test_default_secret_string_data(t):
    made = t.post(t.secrets, {**secret(), "data": {"x": "b2xk", "y": "b2xk"}, "stringData": {"x": "new"}})
    has(made, {"data": {"x": "bmV3", "y": "b2xk"}, "stringData": None, "type": "Opaque"})


def test_default_pod_fields(t):
    made = t.post(
        t.pods, pod(containers=[container(ports=[{"containerPort": 80}]), container("b", image="app")])
    )
    has(
        made["spec"],
        {"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "terminationGracePeriodSeconds": 30},
    )
    has(
        made["spec"]["containers"],
        {"0.ports.0.protocol": "TCP", "0.imagePullPolicy": "IfNotPresent", "1.imagePullPolicy": "Always"},
    )
    has(made["status"], {"phase": "Pending", "qosClass": "BestEffort"})


def test_default_service_fields(t):
    spec = t.post(t.services, manifest("v1", "Service", "a", spec={"ports": [{"port": 80}]}))["spec"]
    t.delete(f"{t.services}/a")
    has(
        spec,
        {"type": "ClusterIP", "sessionAffinity": "None", "ports.0.targetPort": 80, "ports.0.protocol": "TCP"},
    )
    assert spec.get("clusterIP") and spec.get("clusterIPs") == [spec["clusterIP"]]


def probing(**probe):
    return pod(containers=[container(livenessProbe=probe)])


def cronjob(name="a", schedule="* * * * *", **spec):
    return manifest(
        "batch/v1",
        "CronJob",
        name,
        spec={"schedule": schedule, "jobTemplate": {"spec": job()["spec"]}, **spec},
    )


def lease(**spec):
    return manifest("coordination.k8s.io/v1", "Lease", "a", spec=spec)


def requiring_nodes(*terms):
    return pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})


C0 = "spec.containers[0]"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODE_TERMS = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"
BROKEN = [
    ("metadata.labels", configmap(labels={"a": "no spaces"})),
    ("metadata.labels", configmap(labels={"a": "x" * 64})),
    ("metadata.annotations", configmap(annotations={"a": "x" * (256 << 10)})),
    ("metadata.finalizers[0]", pod(meta={"finalizers": ["plain"]})),
    (
        "metadata.ownerReferences.uid",
        configmap(ownerReferences=[{"apiVersion": "v1", "kind": "Pod", "name": "p"}]),
    ),
    ("metadata.generateName", configmap(None, generateName="No-")),
    ("data[a/b]", configmap(data={"a/b": ""})),
    ("data[k]", configmap() | {"binaryData": {"k": "MQ=="}}),
    ("data[tls.key]", secret() | {"type": "kubernetes.io/tls", "data": {"tls.crt": ""}}),
    (
        "data[.dockerconfigjson]",
        secret() | {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "x"}},
    ),
    ("metadata.name", manifest("v1", "Namespace", "no.dots")),
    ("spec.containers", pod(containers=[])),
    (f"{C0}.image", pod(containers=[{"name": "c"}])),
    (f"{C0}.name", pod(containers=[container("Upper")])),
    ("spec.containers[1].name", pod(containers=[container(), container()])),
    ("spec.initContainers[0].name", pod(initContainers=[container()])),
    (f"{C0}.ports[0].containerPort", pod(containers=[container(ports=[{"containerPort": 70000}])])),
    (f"{C0}.ports[0].protocol", pod(containers=[container(ports=[{"containerPort": 1, "protocol": "tcp"}])])),
    (f"{C0}.env[0].name", pod(containers=[container(env=[{"name": "A=B"}])])),
    (
        f"{C0}.volumeMounts[0].name",
        pod(containers=[container(volumeMounts=[{"name": "v", "mountPath": "/v"}])]),
    ),
    (
        f"{C0}.resources.requests",
        pod(containers=[container(resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}})]),
    ),
    (f"{C0}.resources.limits[cpu]", pod(containers=[container(resources={"limits": {"cpu": -1}})])),
    (f"{C0}.imagePullPolicy", pod(containers=[container(imagePullPolicy="Sometimes")])),
    (f"{C0}.livenessProbe", probing(periodSeconds=1)),
    (f"{C0}.livenessProbe.successThreshold", probing(tcpSocket={"port": 1}, successThreshold=2)),
    (f"{C0}.livenessProbe.httpGet.scheme", probing(httpGet={"port": 1, "scheme": "http"})),
    (f"{C0}.image", pod(containers=[container(image=" a")])),
    (f"{C0}.resources.limits", pod(containers=[container(resources={"requests": {"example.com/gpu": 1}})])),
    (
        f"{C0}.ports[1].hostPort",
        pod(containers=[container(ports=[{"containerPort": n, "hostPort": 1} for n in (1, 2)])]),
    ),
    (f"{C0}.securityContext.runAsUser", pod(containers=[container(securityContext={"runAsUser": -1})])),
    (
        "spec.initContainers[0].readinessProbe",
        pod(initContainers=[container("i", readinessProbe={"tcpSocket": {"port": 1}})]),
    ),
    (f"{NODE_TERMS}", requiring_nodes()),
    (
        f"{NODE_TERMS}[0].matchExpressions[0].values",
        requiring_nodes({"matchExpressions": [{"key": "a", "operator": "In"}]}),
    ),
    (
        f"spec.affinity.podAntiAffinity.{REQUIRED}[0].topologyKey",
        pod(affinity={"podAntiAffinity": {REQUIRED: [{}]}}),
    ),
    ("spec.topologySpreadConstraints[0].maxSkew", pod(topologySpreadConstraints=[{"topologyKey": "a"}])),
    ("spec.volumes[0].hostPath.type", pod(volumes=[{"name": "v", "hostPath": {"path": "/a", "type": "X"}}])),
    ("spec.hostAliases[0].ip", pod(hostAliases=[{"ip": "x"}])),
    (
        "spec.volumeClaimTemplates[0].spec.accessModes",
        workload("StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "d"}}]),
    ),
    ("spec.ipFamilies[0]", service(ipFamilies=["IPv6"])),
    ("spec.loadBalancerClass", service(loadBalancerClass="example.com/x")),
    ("spec.podCIDRs[0]", node("broken", podCIDR="x")),
    ("spec.finalizers", manifest("v1", "Namespace", "broken", spec={"finalizers": ["x"]})),
    ("spec.restartPolicy", pod(restartPolicy="Sometimes")),
    ("spec.volumes[1].name", pod(volumes=[{"name": "v"}, {"name": "v"}])),
    ("spec.volumes[0].configMap.name", pod(volumes=[{"name": "v", "configMap": {}}])),
    ("spec.tolerations[0].operator", pod(tolerations=[{"value": "x"}])),
    ("metadata.name", service("1st")),
    ("spec.ports", service(ports=[])),
    ("spec.ports[0].port", service(ports=[{"port": 0}])),
    ("spec.ports[1].name", service(ports=[{"port": 1, "name": "a"}, {"port": 2}])),
    ("spec.ports[0].nodePort", service(ports=[{"port": 1, "nodePort": 30001}])),
    ("spec.ports[0].nodePort", service(type="NodePort", ports=[{"port": 1, "nodePort": 80}])),
    ("spec.clusterIPs", service(clusterIP="192.0.2.1")),
    ("spec.type", service(type="Other")),
    ("spec.externalName", service(type="ExternalName")),
    ("metadata.taints[0].effect", node("broken", taints=[{"key": "k", "effect": "Never"}])),
    ("spec.leaseDurationSeconds", lease(leaseDurationSeconds=0)),
    ("involvedObject.namespace", event("elsewhere", "a", about="x")),
    ("spec.replicas", deployment(replicas=-1)),
    ("spec.selector", deployment(selector={})),
    ("spec.strategy.rollingUpdate", deployment(strategy={"type": "Recreate", "rollingUpdate": {}})),
    (
        "spec.strategy.rollingUpdate.maxUnavailable",
        deployment(strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}),
    ),
    ("spec.progressDeadlineSeconds", deployment(minReadySeconds=700)),
    ("spec.template.spec.containers[0].image", workload("ReplicaSet", {"name": "c"})),
    (
        "spec.updateStrategy.rollingUpdate.maxSurge",
        workload("DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": 1}}),
    ),
    ("spec.podManagementPolicy", workload("StatefulSet", podManagementPolicy="Random")),
    ("spec.template.spec.restartPolicy", job(restart="Always")),
    ("spec.backoffLimit", job(backoffLimit=-1)),
    ("spec.completions", job(completionMode="Indexed", parallelism=1)),
    ("spec.template.labels", job("x" * 64)),
    ("spec.schedule", cronjob(schedule="* * *")),
    ("spec.schedule", cronjob(schedule="* 24 * * *")),
    ("spec.concurrencyPolicy", cronjob(concurrencyPolicy="Maybe")),
    ("metadata.name", cronjob("x" * 53)),
]


@pytest.mark.parametrize(("field", "obj"), BROKEN, ids=[f"{o['kind']}-{f}" for f, o in BROKEN])
def test_an_invalid_object_names_its_field(t, field, obj):
    blames(t.post(t.path_for(obj), obj, want=INVALID), field)


@pytest.mark.parametrize(
    "obj",
    [
        secret() | {"data": {"k": "not base64"}},
        pod(containers=[container(resources={"limits": {"cpu": "lots"}})]),
        deployment(replicas="2"),
        deployment(replicas=2**31),
        lease(renewTime="yesterday"),
        lease(renewTime="2030-01-01T00:00:00Z"),
    ],
)
def test_a_value_of_the_wrong_type_is_a_bad_request(t, obj):
    t.post(t.path_for(obj), obj, want=BAD_REQUEST)


@pytest.mark.parametrize(
    ("obj", "patch", "field"),
    [
        (secret(), {"type": "example.com/other"}, "type"),
        (secret() | {"immutable": True}, {"stringData": {"k": "2"}}, "data"),
        (pod(), {"spec": {"nodeName": "n"}}, "spec"),
        (pod(), {"spec": {"containers": [container(), container("b")]}}, "spec.containers"),
        (
            service(clusterIP="None", selector={"a": "b"}),
            {"spec": {"clusterIP": "10.96.0.77"}},
            "spec.clusterIPs[0]",
        ),
        (
            workload("DaemonSet"),
            {"spec": {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}},
            "spec.selector",
        ),
        (workload("StatefulSet"), {"spec": {"serviceName": "other"}}, "spec"),
        (job(), in_template(hostname="h"), "spec.template"),
        (job(), {"spec": {"completions": 2}}, "spec.completions"),
    ],
)
def test_what_cannot_change(t, obj, patch, field):
    t.post(t.path_for(obj), obj)
    blames(t.merge(t.path_for(obj) + "/a", patch, want=INVALID), field)


def test_a_pods_image_can_change(t):
    t.post(t.pods, pod())
    has(
        t.strategic(f"{t.pods}/a", {"spec": {"containers": [{"name": "main", "image": "b"}]}}),
        {"metadata.generation": 2},
    )


GUARANTEED = container(resources={"limits": {"cpu": 1, "memory": "1Gi"}})
DEFAULTS = [
    (
        pod(containers=[GUARANTEED]),
        {"spec.containers.0.resources.requests.cpu": "1", "status.qosClass": "Guaranteed"},
    ),
    (pod(containers=[GUARANTEED, container("b")]), {"status.qosClass": "Burstable", "spec.priority": 0}),
    (
        pod(),
        {
            "spec.serviceAccountName": "default",
            "spec.tolerations.1.tolerationSeconds": 300,
            "spec.volumes.0.projected.sources.1.configMap.name": "kube-root-ca.crt",
        },
    ),
    (
        probing(httpGet={"port": 1}),
        {
            "spec.containers.0.livenessProbe.httpGet.path": "/",
            "spec.containers.0.livenessProbe.failureThreshold": 3,
        },
    ),
    (
        pod(volumes=[{"name": "v"}, {"name": "w", "secret": {"secretName": "s"}}]),
        {"spec.volumes.0.emptyDir": {}, "spec.volumes.1.secret.defaultMode": 420},
    ),
    (
        service(type="LoadBalancer"),
        {
            "spec.externalTrafficPolicy": "Cluster",
            "spec.allocateLoadBalancerNodePorts": True,
            "status": {"loadBalancer": {}},
        },
    ),
    (service(clusterIP="None"), {"spec.clusterIPs": ["None"], "spec.ipFamilyPolicy": "RequireDualStack"}),
    (
        service(type="ExternalName", externalName="example.com"),
        {"spec.clusterIP": None, "spec.internalTrafficPolicy": None},
    ),
    (
        deployment(),
        {
            "spec.strategy.rollingUpdate.maxSurge": "25%",
            "spec.revisionHistoryLimit": 10,
            "spec.progressDeadlineSeconds": 600,
        },
    ),
    (
        workload("DaemonSet"),
        {"spec.updateStrategy.rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}, "status.numberReady": 0},
    ),
    (
        workload(
            "StatefulSet",
            volumeClaimTemplates=[
                {
                    "metadata": {"name": "d"},
                    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
                }
            ],
        ),
        {
            "spec.podManagementPolicy": "OrderedReady",
            "spec.updateStrategy.rollingUpdate.partition": 0,
            "spec.volumeClaimTemplates.0.status.phase": "Pending",
        },
    ),
    (
        job(),
        {
            "spec.completions": 1,
            "spec.backoffLimit": 6,
            "spec.template.metadata.labels.job-name": "a",
            "metadata.labels.job-name": "a",
        },
    ),
    (job(parallelism=2), {"spec.completions": None}),
    (
        cronjob(),
        {
            "spec.concurrencyPolicy": "Allow",
            "spec.suspend": False,
            "spec.jobTemplate.spec.backoffLimit": None,
        },
    ),
]


@pytest.mark.parametrize(("obj", "wanted"), DEFAULTS, ids=[obj["kind"] for obj, _ in DEFAULTS])
def test_defaults(t, obj, wanted):
    has(t.post(t.path_for(obj), obj), wanted)


def test_a_service_keeps_its_address_and_ports_through_a_put_and_nobody_else_gets_them(t):
    spec = t.post(t.services, service(type="NodePort"))["spec"]
    assert t.put(f"{t.services}/a", service(type="NodePort"))["spec"] == spec
    t.post(t.services, service("b", clusterIP=spec["clusterIP"]), want=INVALID)
    t.post(t.services, service("b", type="NodePort", ports=spec["ports"]), want=INVALID)
    has(t.merge(f"{t.services}/a", {"spec": {"type": "ClusterIP"}}), {"spec.ports.0.nodePort": None})
    t.post(t.services, service("b", type="NodePort", ports=spec["ports"]))


@pytest.mark.parametrize(
    ("obj", "status", "field"),
    [
        (job(), {"active": -1}, "status.active"),
        (job(), {"conditions": [{"type": "Complete", "status": "True"}]}, "status.completionTime"),
        (pod(), {"qosClass": "Guaranteed"}, "status.qosClass"),
        (pod(), {"podIPs": [{"ip": "x"}]}, "status.podIPs[0]"),
        (service(), {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}, "status.loadBalancer.ingress"),
        (deployment(), {"readyReplicas": 1}, "status.readyReplicas"),
    ],
)
def test_an_invalid_status_names_its_field(t, obj, status, field):
    t.post(t.path_for(obj), obj)
    blames(t.merge(t.path_for(obj) + "/a/status", {"status": status}, want=INVALID), field)


def test_a_local_load_balancer_gets_a_health_check_port(t):
    made = t.post(t.services, service(type="LoadBalancer", externalTrafficPolicy="Local"))
    assert 30000 <= made["spec"]["healthCheckNodePort"] != made["spec"]["ports"][0]["nodePort"]
    has(
        t.merge(f"{t.services}/a", {"spec": {"externalTrafficPolicy": "Cluster"}}),
        {"spec.healthCheckNodePort": None},
    )
