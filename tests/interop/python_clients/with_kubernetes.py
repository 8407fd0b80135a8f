from kubernetes import client, config, dynamic, watch

config.load_kube_config()
core = client.CoreV1Api()
assert client.VersionApi().get_code().minor == "34"
assert len(core.list_node().items) == 2
container = client.V1Container(name="main", image="app")
pod = client.V1Pod(metadata=client.V1ObjectMeta(name="a"), spec=client.V1PodSpec(containers=[container]))
core.create_namespaced_pod("default", pod)
events = watch.Watch().stream(core.list_namespaced_pod, "default", timeout_seconds=20)
assert any(event["object"].status.phase == "Running" for event in events)
core.patch_namespaced_pod("a", "default", {"metadata": {"labels": {"x": "1"}}})
added = [{"op": "add", "path": "/metadata/labels/y", "value": "2"}]
assert core.patch_namespaced_pod("a", "default", added).metadata.labels == {"x": "1", "y": "2"}
pods = dynamic.DynamicClient(client.ApiClient()).resources.get(api_version="v1", kind="Pod")
assert pods.get(name="a", namespace="default").spec.nodeName.startswith("node-")
assert core.delete_namespaced_pod("a", "default").metadata.deletion_timestamp
