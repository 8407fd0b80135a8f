"""etcd's protobuf messages, built from a table of their field numbers."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError as DecodeError

from kubejam_etcdshim.api import Event, KeyValue

Message = Any

COMPARE_TARGETS = ("version", "create_revision", "mod_revision", "value", "lease")
"""These are in the order of their enum. Each is also the name of the field that holds its operand."""

_HEADER = "1 header Header"
# Number, name and type; * marks a repeated field. Enums are read as integers, and text as bytes.
_TABLE = {
    "Empty": "",
    "Header": "1 cluster_id int, 2 member_id int, 3 revision int, 4 raft_term int",
    "HeaderOnly": _HEADER,
    "KeyValue": "1 key bytes, 2 create_revision int, 3 mod_revision int, 4 version int, 5 value bytes, "
    "6 lease int",
    "Event": "1 deleted bool, 2 kv KeyValue, 3 prev_kv KeyValue",
    "RangeRequest": "1 key bytes, 2 range_end bytes, 3 limit int, 4 revision int, 5 sort_order int, "
    "6 sort_target int, 8 keys_only bool, 9 count_only bool, 10 min_mod_revision int, "
    "11 max_mod_revision int, 12 min_create_revision int, 13 max_create_revision int",
    "RangeResponse": f"{_HEADER}, 2 kvs *KeyValue, 3 more bool, 4 count int",
    "PutRequest": "1 key bytes, 2 value bytes, 3 lease int, 4 prev_kv bool, 5 ignore_value bool, "
    "6 ignore_lease bool",
    "PutResponse": f"{_HEADER}, 2 prev_kv KeyValue",
    "DeleteRequest": "1 key bytes, 2 range_end bytes, 3 prev_kv bool",
    "DeleteResponse": f"{_HEADER}, 2 deleted int, 3 prev_kvs *KeyValue",
    "RequestOp": "1 range RangeRequest, 2 put PutRequest, 3 delete DeleteRequest",
    "ResponseOp": "1 range RangeResponse, 2 put PutResponse, 3 delete DeleteResponse",
    "Compare": "1 result int, 2 target int, 3 key bytes, 4 version int, 5 create_revision int, "
    "6 mod_revision int, 7 value bytes, 8 lease int, 64 range_end bytes",
    "TxnRequest": "1 compare *Compare, 2 success *RequestOp, 3 failure *RequestOp",
    "TxnResponse": f"{_HEADER}, 2 succeeded bool, 3 responses *ResponseOp",
    "CompactRequest": "1 revision int",
    "WatchCreate": "1 key bytes, 2 range_end bytes, 3 start_revision int, 4 progress_notify bool, "
    "5 filters *int, 6 prev_kv bool, 7 watch_id int",
    "WatchCancel": "1 watch_id int",
    "WatchRequest": "1 create WatchCreate, 2 cancel WatchCancel, 3 progress Empty",
    "WatchResponse": f"{_HEADER}, 2 watch_id int, 3 created bool, 4 canceled bool, 5 compact_revision int, "
    "6 cancel_reason bytes, 11 events *Event",
    "GrantRequest": "1 ttl int, 2 id int",
    "LeaseRequest": "1 id int, 2 keys bool",
    "LeaseResponse": f"{_HEADER}, 2 id int, 3 ttl int",
    "TimeToLiveResponse": f"{_HEADER}, 2 id int, 3 ttl int, 4 granted_ttl int, 5 keys *bytes",
    "LeasesResponse": f"{_HEADER}, 2 leases *LeaseRequest",
    "StatusResponse": f"{_HEADER}, 2 version bytes, 3 db_size int, 4 leader int, 5 raft_index int, "
    "6 raft_term int, 9 db_size_in_use int",
}


def _build() -> dict[str, Any]:
    field = descriptor_pb2.FieldDescriptorProto
    scalars = {"int": field.TYPE_INT64, "bool": field.TYPE_BOOL, "bytes": field.TYPE_BYTES}
    file = descriptor_pb2.FileDescriptorProto(name="etcd.proto")
    for name, fields in _TABLE.items():
        message = file.message_type.add(name=name)
        for number, field_name, spelling in map(str.split, filter(None, fields.split(","))):
            kind = spelling.removeprefix("*")
            message.field.add(
                name=field_name,
                number=int(number),
                label=field.LABEL_OPTIONAL if kind == spelling else field.LABEL_REPEATED,
                type=scalars.get(kind, field.TYPE_MESSAGE),
                type_name=None if kind in scalars else f".{kind}",
            )
    pool = descriptor_pool.DescriptorPool()  # Not the default one, which users' own code shares.
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _TABLE}


_CLASSES = _build()


def new(name: str, /, **fields: Any) -> bytes:
    """Encode a message. A nested message is given as a dict."""
    return bytes(_CLASSES[name](**fields).SerializeToString())


def parse(name: str, data: bytes) -> Message:
    return _CLASSES[name].FromString(data)


def key_range(key: bytes, end: bytes) -> dict[str, Any]:
    """Return a range's fields. An empty end is left out, or etcd would read every later key."""
    return {"key": key, "range_end": end or None}


def read_kv(kv: Message) -> KeyValue:
    return KeyValue(kv.key, kv.value, kv.create_revision, kv.mod_revision, kv.version, kv.lease)


def read_event(event: Message) -> Event:
    return Event(read_kv(event.kv), read_kv(event.prev_kv) if event.HasField("prev_kv") else None)


def event_fields(event: Event, *, with_previous: bool) -> dict[str, Any]:
    previous = event.previous._asdict() if with_previous and event.previous else None
    return {"deleted": event.deleted, "kv": event.kv._asdict(), "prev_kv": previous}
