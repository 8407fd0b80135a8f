from lightkube import ApiError, Client
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import ConfigMap, Node

client = Client(field_manager="test")
assert len(list(client.list(Node, chunk_size=1))) == 2
client.apply(ConfigMap(metadata=ObjectMeta(name="a"), data={"k": "1"}))
assert client.patch(ConfigMap, "a", {"data": {"p": "2"}}).data == {"k": "1", "p": "2"}
event, seen = next(iter(client.watch(ConfigMap, fields={"metadata.name": "a"})))
assert (event, seen.data["p"]) == ("ADDED", "2")
client.replace(seen)
client.delete(ConfigMap, "a")
try:
    client.get(ConfigMap, "a")
except ApiError as error:
    code = error.status.code
assert code == 404
