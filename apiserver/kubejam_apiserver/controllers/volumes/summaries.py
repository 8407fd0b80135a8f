"""What controllers keep in memory about volumes, claims and StorageClasses."""

from collections.abc import Hashable

from kubejam_apiserver.admission.storage import CLASS_ANNOTATION
from kubejam_apiserver.controllers.summaries import AnnotatedMeta, BasePod, Key, Part, Summary
from kubejam_apiserver.pod_resources import thousandths
from kubejam_wire.kube.objects import Object

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
PROVISIONER = "volume.kubernetes.io/storage-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


class _Status(Part, frozen=True):
    phase: str = ""


class _StorageSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"


class Storage(Summary, frozen=True):
    """What a volume and a claim have in common."""

    metadata: AnnotatedMeta
    spec: _StorageSpec
    status: _Status

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name or "")


class _Resources(Part, frozen=True):
    requests: dict[str, str] = {}


class _ClaimSpec(_StorageSpec, frozen=True):
    resources: _Resources = _Resources()
    selector: Object | None = None
    volume_name: str = ""


class Claim(Storage, frozen=True):
    spec: _ClaimSpec

    @property
    def size(self) -> int:
        return thousandths(self.spec.resources.requests.get("storage", "0"))

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations


class _ClaimReference(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> Key:
        return self.namespace, self.name


class _VolumeSpec(_StorageSpec, frozen=True):
    capacity: dict[str, str] = {}
    claim_ref: _ClaimReference | None = None
    node_affinity: Object | None = None
    persistent_volume_reclaim_policy: str = "Retain"


class Volume(Storage, frozen=True):
    spec: _VolumeSpec

    @property
    def size(self) -> int:
        return thousandths(self.spec.capacity.get("storage", "0"))

    @property
    def is_free(self) -> bool:
        is_available = self.status.phase == "Available" and self.metadata.deletion_timestamp is None
        return is_available and self.spec.claim_ref is None

    def is_reserved_for(self, claim: Claim) -> bool:
        reference = self.spec.claim_ref
        return bool(
            reference and reference.key == claim.metadata.key and reference.uid in ("", claim.metadata.uid)
        )


class StorageClass(Summary, frozen=True):
    provisioner: str = ""
    reclaim_policy: str = "Delete"
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Object, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"


class _ClaimSource(Part, frozen=True):
    claim_name: str = ""


class _PodVolume(Part, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Part | None = None


class _ConsumerSpec(Part, frozen=True):
    node_name: str = ""
    volumes: tuple[_PodVolume, ...] = ()


class Consumer(BasePod, frozen=True):
    """The summary of a pod as a user of claims."""

    spec: _ConsumerSpec

    @property
    def ephemeral_claims(self) -> list[str]:
        return [f"{self.metadata.name}-{v.name}" for v in self.spec.volumes if v.ephemeral is not None]

    @property
    def claims(self) -> list[str]:
        sources = (volume.persistent_volume_claim for volume in self.spec.volumes)
        return [source.claim_name for source in sources if source] + self.ephemeral_claims


def by_claim(pod: Consumer) -> list[Hashable]:
    """Index the pods that have a node by the key of each claim that they use."""
    return [(pod.metadata.namespace, name) for name in pod.claims] if pod.spec.node_name else []
