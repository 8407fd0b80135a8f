"""Write the apiserver's tables of built-in resources and types from a real kube-apiserver.

    python scripts/generate_types.py KUBECONFIG PATH/TO/kube-apiserver

The running server gives discovery and OpenAPI. Its binary gives what OpenAPI leaves out: protobuf
field numbers, which fields are pointers, and which are written even when empty. The tables hold
facts only, so descriptions are dropped.
"""

import asyncio
import json
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto

from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import version_path

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "apiserver/kubejam_apiserver/resources/generated"
MESSAGES = ROOT / "wire/kubejam_wire/kube/protobuf/messages.json"
GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff"
NOT_NULLABLE = b"\xc8\xde\x1f\x00"  # The field option 65001, gogoproto.nullable, set to false.
STRUCT_TAG = re.compile(rb'json:"([\w$-]+)([,\w]*)"[ -~]{0,120}?protobuf:"\w+,(\d+)')

SCALARS = {"byte": "bytes", "boolean": "bool", "integer": "int", "number": "double", "string": "string"}
# The types whose JSON does not have the fields of their message, and the codec's name for each.
SPECIAL = {
    **{name: name for name in ("Time", "MicroTime", "Quantity", "IntOrString")},
    **dict.fromkeys(("FieldsV1", "JSON", "RawExtension"), "JSON"),
    **{f"JSONSchemaPropsOr{other}": f"SchemaOr{other}" for other in ("Array", "Bool", "StringArray")},
    "CustomResourceSubresourceStatus": "Empty",
}
# OpenAPI does not describe these two, which only the Accept header can ask for.
METADATA_MESSAGES = {
    "meta.v1.PartialObjectMetadata": {"metadata": [[1], "meta.v1.ObjectMeta", False]},
    "meta.v1.PartialObjectMetadataList": {
        "metadata": [[1], "meta.v1.ListMeta", False],
        "items": [[2], "[]meta.v1.PartialObjectMetadata", False],
    },
}

# Neither the struct tags nor OpenAPI show this of these fields.
ALSO_WRITTEN_WHEN_EMPTY = {
    ("AllocatedDeviceStatus", "conditions"),
    ("DeviceClaim", "requests"),
    ("EndpointSlice", "ports"),
    ("TypedLocalObjectReference", "apiGroup"),
    ("TypedObjectReference", "apiGroup"),
}


async def ask_server(kubeconfig: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    resources, schemas = {}, {}
    async with connect(load_access(kubeconfig)) as client:
        groups = (await client.get("/apis"))["groups"]
        for version in ["v1", *(v["groupVersion"] for group in groups for v in group["versions"])]:
            path = version_path(version)
            resources[version] = (await client.get(path))["resources"]
            schemas |= (await client.get(f"/openapi/v3{path}"))["components"]["schemas"]
    return resources, {name: facts(schema) for name, schema in sorted(schemas.items())}


def facts(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in kept:
        kept["properties"] = {name: facts(field) for name, field in kept["properties"].items()}
    for key in kept.keys() & {"items", "additionalProperties"}:
        kept[key] = facts(kept[key])
    return kept


def read_messages(binary: bytes) -> dict[str, DescriptorProto]:
    messages = {}
    for found in re.finditer(re.escape(GZIP_HEADER), binary):
        data = zlib.decompressobj(31).decompress(binary[found.start() : found.start() + 200_000])
        if b"k8s.io" in data[:100]:
            file = FileDescriptorProto.FromString(data)
            messages |= {f".{file.package}.{message.name}": message for message in file.message_type}
    return messages


def read_omitted(binary: bytes) -> dict[tuple[str, int], set[bool]]:
    """Whether the Go fields with a JSON name and a field number are left out when empty."""
    omitted = defaultdict(set)
    for name, options, number in STRUCT_TAG.findall(binary):
        omitted[name.decode(), int(number)].add(b"omit" in options)
    return omitted


def fold(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def locate(
    names: dict[str, str], message: DescriptorProto, messages: dict[str, DescriptorProto]
) -> Iterator[tuple[str, list[int], bool]]:
    """Each JSON field's path of field numbers, through inlined structs, and if it is a pointer."""
    for field in message.field:
        if name := names.get(fold(field.name)):
            yield name, [field.number], NOT_NULLABLE not in field.options.SerializeToString()
        elif field.type_name in messages:
            for name, path, pointer in locate(names, messages[field.type_name], messages):
                yield name, [field.number, *path], pointer


def go_fields(
    schema: dict[str, Any],
    message: DescriptorProto,
    messages: dict[str, DescriptorProto],
    omitted: dict[tuple[str, int], set[bool]],
) -> dict[str, Any]:
    properties, fields = schema["properties"], {}
    for name, path, pointer in locate({fold(p): p for p in properties}, message, messages):
        tags = omitted.get((name, path[-1]), set())
        if len(tags) == 1:
            always = tags == {False}
        else:  # Several types have such a field, and they differ: OpenAPI has to tell.
            zero_default = properties[name].get("default") in ("", 0, False)
            always = name in schema.get("required", ()) or (zero_default and name != "name")
        always = always or (message.name, name) in ALSO_WRITTEN_WHEN_EMPTY
        fields[name] = {"protobuf": path} | {"pointer": pointer, "always": always}
    return {name: {k: v for k, v in field.items() if v} for name, field in fields.items()}


def short(type_name: str) -> str:
    return ".".join(type_name.split(".")[-3:])


def protobuf_type(described: dict[str, Any]) -> str:
    if reference := described.get("allOf", [described])[0].get("$ref"):
        return SPECIAL.get(reference.rpartition(".")[2]) or short(reference)
    if described["type"] == "array":
        return "[]" + protobuf_type(described["items"])
    if described["type"] == "object":
        return "{}" + protobuf_type(described["additionalProperties"])
    return SCALARS.get(described.get("format", "")) or SCALARS[described["type"]]


def protobuf_messages(schemas: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """Return the codec's table. It takes the field numbers out of `fields`."""
    messages = {
        short(type_name): {
            name: [go.pop("protobuf"), protobuf_type(schemas[type_name]["properties"][name]), bool(go)]
            for name, go in own.items()
        }
        for type_name, own in fields.items()
    }
    return messages | METADATA_MESSAGES


def rows(table: dict[str, Any]) -> str:
    """One entry a line, so that a new release gives a readable diff."""
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in table.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def write(name: str, table: dict[str, Any]) -> None:
    (OUTPUT / name).write_text(rows(table) + "\n")


def write_messages(messages: dict[str, Any], types: dict[tuple[str, str], str]) -> None:
    """A kind of the meta group, such as Status, is the same in every group version. Discovery is left out."""
    kinds = {name.rpartition(".")[2]: name for name in METADATA_MESSAGES}
    for (version, kind), type_name in sorted(types.items()):
        if (name := short(type_name)) in messages and not name.startswith("meta.v1.API"):
            kinds[kind if name.startswith("meta.") else f"{version} {kind}"] = name
    MESSAGES.write_text(f'{{"kinds":{rows(kinds)},\n"messages":{rows(messages)}}}\n')


def main(kubeconfig: str, program: str) -> None:
    resources, schemas = asyncio.run(ask_server(Path(kubeconfig)))
    binary = Path(program).read_bytes()
    messages, omitted = read_messages(binary), read_omitted(binary)
    fields, types = {}, {}
    for name, schema in schemas.items():
        message = messages.get(".k8s.io." + name.removeprefix("io.k8s.").replace("-", "_"))
        if message is not None and "properties" in schema:
            fields[name] = go_fields(schema, message, messages, omitted)
            if lost := schema["properties"].keys() - fields[name].keys() - {"apiVersion", "kind"}:
                print(f"{name}: no protobuf field for {', '.join(sorted(lost))}")
        for kind in schema.get("x-kubernetes-group-version-kind", ()):
            types[f"{kind['group']}/{kind['version']}".lstrip("/"), kind["kind"]] = name
    for version, entries in resources.items():
        for entry in entries:
            own = f"{entry['group']}/{entry['version']}" if "version" in entry else version
            if (own, entry["kind"]) in types:
                entry["schema"] = types[own, entry["kind"]]
    write_messages(protobuf_messages(schemas, fields), types)
    write("resources.json", resources)
    write("schemas.json", schemas)
    write("fields.json", fields)


if __name__ == "__main__":
    main(*sys.argv[1:])
