"""What `--set` can change, the DaemonSet, and the patch that its scaler sends."""

from typing import Annotated

import msgspec
from msgspec import Meta

from kubejam_kubelet.behaviour.annotations import READY_AFTER
from kubejam_wire.kube.objects import Object

NAME = "log-agent"
RESOURCES = {"requests": {"cpu": "100m", "memory": "200Mi"}, "limits": {"memory": "300Mi"}}


class Settings(msgspec.Struct, frozen=True):
    nodes: Annotated[int, Meta(ge=1, le=200)] = 5
    max_unavailable: Annotated[int, Meta(ge=1, le=200)] = 1
    ready_seconds: Annotated[int, Meta(ge=0, le=600)] = 50
    patches: Annotated[int, Meta(ge=0, le=1000)] = 5
    patch_seconds: Annotated[int, Meta(ge=1, le=600)] = 60


def daemon_set(settings: Settings, resources: Object) -> Object:
    labels = {"app": NAME}
    return {
        "metadata": {"name": NAME},
        "spec": {
            "selector": {"matchLabels": labels},
            "updateStrategy": {"rollingUpdate": {"maxUnavailable": settings.max_unavailable}},
            "template": {
                "metadata": {"labels": labels, "annotations": {READY_AFTER: f"{settings.ready_seconds}s"}},
                "spec": {"containers": [{"name": NAME, "image": "fluentd:v1", "resources": resources}]},
            },
        },
    }


def scaler_patch(resources: Object) -> Object:
    """A strategic merge patch, as `kubectl set resources` sends."""
    return {"spec": {"template": {"spec": {"containers": [{"name": NAME, "resources": resources}]}}}}
