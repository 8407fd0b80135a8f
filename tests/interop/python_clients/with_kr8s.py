import kr8s
from kr8s.objects import Deployment, Pod

assert kr8s.whoami() == "admin" and kr8s.version()["minor"] == "34"
assert len(list(kr8s.get("nodes"))) == 2
labels = {"app": "a"}
template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "app"}]}}
app = Deployment(
    {"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
)
app.create()
app.wait("condition=Available", timeout=20)
app.scale(2)
pod = Pod.gen(name="b", image="app")
pod.create()
pod.wait("condition=Ready", timeout=20)
pod.label({"x": "1"})
assert [found.name for found in kr8s.get("pods", label_selector={"x": "1"})] == ["b"]
pod.delete()
pod.wait("delete", timeout=20)
