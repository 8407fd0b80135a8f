"""etcd's Lease service."""

from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.kv_service import Fields
from kubejam_etcdshim.grpc.messages import Message
from kubejam_etcdshim.grpc.protocol import Code, GrpcError

_SHORTEST = 1
_LONGEST = 9_000_000_000


class LeaseService:
    def __init__(self, etcd: EmbeddedEtcd) -> None:
        self._leases = etcd.leases
        self._store = etcd.store

    def grant(self, request: Message) -> Fields:
        if request.ttl > _LONGEST:
            raise GrpcError(Code.OUT_OF_RANGE, "etcdserver: too large lease TTL")
        if request.id in self._leases.ttls:
            raise GrpcError(Code.FAILED_PRECONDITION, "etcdserver: lease already exists")
        ttl = max(_SHORTEST, request.ttl)
        return {"id": self._leases.grant(ttl, request.id), "ttl": ttl}

    def revoke(self, request: Message) -> Fields:
        self._leases.revoke(request.id)
        return {}

    def keep_alive(self, request: Message) -> Fields:
        if request.id in self._leases.ttls:
            self._leases.renew(request.id)
        return {"id": request.id, "ttl": int(self._leases.ttls.get(request.id, 0))}

    def time_to_live(self, request: Message) -> Fields:
        if request.id not in self._leases.ttls:
            return {"id": request.id, "ttl": -1}
        return {
            "id": request.id,
            "ttl": int(self._leases.remaining(request.id)),
            "granted_ttl": int(self._leases.ttls[request.id]),
            "keys": sorted(self._store.leased_keys(request.id)) if request.keys else (),
        }

    def leases(self, request: Message) -> Fields:
        return {"leases": [{"id": lease} for lease in self._leases.ttls]}
