from kubejam_kubelet.objects.references import Reference, ReferenceCounts, uses
from tests.objects import container, pod

A, B, C = (Reference("configmap", "ns", name) for name in "abc")


def environment(prefix):
    return container(
        envFrom=[{"configMapRef": {"name": f"c-{prefix}-all"}}, {"secretRef": {"name": f"s-{prefix}-all"}}],
        env=[
            {"name": "PLAIN", "value": "1"},
            {"name": "C", "valueFrom": {"configMapKeyRef": {"name": f"c-{prefix}-key"}}},
            {"name": "S", "valueFrom": {"secretKeyRef": {"name": f"s-{prefix}-key"}}},
        ],
    )


def test_every_field_that_names_an_object_counts():
    storage = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
    projected = [{"configMap": {"name": "c-projected"}}, {"secret": {"name": "s-projected"}}]
    sources = [
        {"configMap": {"name": "c-volume", "optional": True}},
        {"secret": {"secretName": "s-volume"}},
        {"projected": {"sources": [*projected, {"downwardAPI": {}}]}},
        {"azureFile": {"secretName": "s-azure"}},
        {"csi": {"nodePublishSecretRef": {"name": "s-csi"}}},
        *({kind: {"secretRef": {"name": f"s-{kind}"}}} for kind in storage),
        {"rbd": {}},
        {"emptyDir": {}},
    ]
    everything = pod(
        meta={"namespace": "ns"},
        volumes=[{"name": f"v{index}", **source} for index, source in enumerate(sources)],
        imagePullSecrets=[{"name": "s-pull"}, {"name": ""}, {}],
        initContainers=[environment("init")],
        containers=[environment("main")],
        ephemeralContainers=[environment("debug")],
    )
    both = ["volume", "projected", *(f"{c}-{w}" for c in ("init", "main", "debug") for w in ("all", "key"))]
    assert {use.reference for use in uses(everything)} == {
        *(Reference("configmap", "ns", f"c-{name}") for name in both),
        *(Reference("secret", "ns", f"s-{name}") for name in (*both, *storage, "azure", "csi", "pull")),
    }


def test_an_object_is_held_from_its_first_pod_to_its_last():
    counts = ReferenceCounts()
    assert counts.hold("one", frozenset({A, B})) == ([A, B], [A, B], [])
    assert counts.hold("one", frozenset({A, B})) == ([], [], [])
    assert counts.hold("two", frozenset({B})) == ([], [B], [])
    assert counts.hold("one", frozenset({B, C})) == ([C], [C], [A])
    assert counts.hold("one", frozenset()) == ([], [], [C])
    assert counts.hold("one", frozenset()) == ([], [], [])
    assert counts.hold("two", frozenset()) == ([], [], [B])
