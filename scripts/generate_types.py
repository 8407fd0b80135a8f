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

OUTPUT = Path(__file__).parent.parent / "apiserver/kubejam_apiserver/resources/generated"
GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\xff"
NOT_NULLABLE = b"\xc8\xde\x1f\x00"  # The field option 65001, gogoproto.nullable, set to false.
STRUCT_TAG = re.compile(rb'json:"([\w$-]+)([,\w]*)"[ -~]{0,120}?protobuf:"\w+,(\d+)')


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
        fields[name] = {"protobuf": path} | {"pointer": pointer, "always": always}
    return {name: {k: v for k, v in field.items() if v} for name, field in fields.items()}


def write(name: str, table: dict[str, Any]) -> None:
    """One entry a line, so that a new release gives a readable diff."""
    rows = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in table.items())
    (OUTPUT / name).write_text("{\n" + ",\n".join(rows) + "\n}\n")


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
    write("resources.json", resources)
    write("schemas.json", schemas)
    write("fields.json", fields)


if __name__ == "__main__":
    main(*sys.argv[1:])
