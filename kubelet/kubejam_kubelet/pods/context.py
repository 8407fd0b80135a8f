"""What the pods of one node share."""

import random

import msgspec

from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks
from kubejam_kubelet.addresses import PodAddresses
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.events import EventRecorder
from kubejam_kubelet.objects.manager import Manager
from kubejam_kubelet.pods.status_manager import StatusManager
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.client import Client


class PodContext(msgspec.Struct, frozen=True):
    release: Release
    clock: Clock
    rng: random.Random
    tasks: Tasks
    client: Client
    objects: Manager
    statuses: StatusManager
    events: EventRecorder
    rules: Rules
    host_ip: str
    addresses: PodAddresses
