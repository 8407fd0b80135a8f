"""What a user with `kubectl get -w` would see of the DaemonSet and of its pods."""

from kubejam_base.clock import Clock
from kubejam_wire.kube.objects import Object, condition_is_true


class Watched:
    """The objects of one watch, and how many events it has brought."""

    def __init__(self) -> None:
        self.objects: dict[str, Object] = {}
        self.events = 0

    def replace(self, items: list[Object]) -> None:
        self.objects = {obj["metadata"]["uid"]: obj for obj in items}

    def apply(self, event_type: str, obj: Object) -> None:
        self.events += 1
        if event_type == "DELETED":
            self.objects.pop(obj["metadata"]["uid"], None)
        else:
            self.objects[obj["metadata"]["uid"]] = obj


class Pods(Watched):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.deleted: list[float] = []
        self._clock = clock

    @property
    def ready(self) -> int:
        serving = (pod for pod in self.objects.values() if "deletionTimestamp" not in pod["metadata"])
        return sum(condition_is_true(pod, "Ready") for pod in serving)

    def apply(self, event_type: str, obj: Object) -> None:
        super().apply(event_type, obj)
        if event_type == "DELETED":
            self.deleted.append(self._clock.now())


class Nodes(Watched):
    def __init__(self) -> None:
        super().__init__()
        self.lost: set[str] = set()
        """The nodes that were Ready and then stopped being so."""

    def apply(self, event_type: str, obj: Object) -> None:
        before = self.objects.get(obj["metadata"]["uid"], {})
        if condition_is_true(before, "Ready") and not condition_is_true(obj, "Ready"):
            self.lost.add(obj["metadata"]["name"])
        super().apply(event_type, obj)
