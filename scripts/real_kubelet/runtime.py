"""A CRI v1 runtime that runs nothing. It remembers sandboxes and containers, and has every image.

    python runtime.py KUBELET SOCKET IMAGE_FOLDER

The message types are read out of the KUBELET executable, so they always suit it.
kubelets.py starts this file with the Python of the kubelet's environment, which has grpcio.
Containers stop at once, so a pod has no Pulling Event and uses none of its grace period.
"""

import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool, message_factory

DIGEST = "sha256:" + "0" * 64
POD_ADDRESS = "198.51.100.2"


def described_in(kubelet):
    """Go keeps a .proto file's descriptor as one string, from the file's name to its syntax."""
    program = Path(kubelet).read_bytes()
    name, syntax = b"staging/src/k8s.io/cri-api/pkg/apis/runtime/v1/api.proto", b"b\x06proto3"
    start = program.index(b"\n" + bytes([len(name)]) + name + b"\x12")
    end = program.index(syntax, start) + len(syntax)
    return descriptor_pool.DescriptorPool().AddSerializedFile(program[start:end])


def pick(record, *fields):
    return {field: record[field] for field in fields}


def selected(records, request, ids=("id",)):
    wanted = request.filter
    for record in records.values():
        states = wanted.state.DESCRIPTOR.fields_by_name["state"].enum_type.values_by_number
        if (
            all(getattr(wanted, field) in ("", record[field]) for field in ids)
            and (not wanted.HasField("state") or states[wanted.state.state].name == record["state"])
            and all(record["labels"].get(key) == value for key, value in wanted.label_selector.items())
        ):
            yield record


def record_of(config, state):
    return {
        "id": secrets.token_hex(32),
        "metadata": config.metadata,
        "state": state,
        "created_at": time.time_ns(),
        "labels": dict(config.labels),
        "annotations": dict(config.annotations),
    }


class Runtime:
    """Each method has the name of a CRI call, and returns the fields of its reply."""

    def __init__(self, image_folder):
        self.sandboxes, self.containers, self.image_folder = {}, {}, image_folder

    def Version(self, request):
        return {
            "version": "0.1.0",
            "runtime_name": "stub",
            "runtime_version": "1.0.0",
            "runtime_api_version": "v1",
        }

    def Status(self, request):
        return {
            "status": {"conditions": [{"type": t, "status": True} for t in ("RuntimeReady", "NetworkReady")]}
        }

    def RuntimeConfig(self, request):
        return {"linux": {"cgroup_driver": "CGROUPFS"}}

    def RunPodSandbox(self, request):
        sandbox = record_of(request.config, "SANDBOX_READY")
        self.sandboxes[sandbox["id"]] = sandbox
        return {"pod_sandbox_id": sandbox["id"]}

    def StopPodSandbox(self, request):
        self.sandboxes.get(request.pod_sandbox_id, {})["state"] = "SANDBOX_NOTREADY"

    def RemovePodSandbox(self, request):
        self.sandboxes.pop(request.pod_sandbox_id, None)

    def PodSandboxStatus(self, request):
        sandbox = self.sandboxes[request.pod_sandbox_id]
        address = POD_ADDRESS if sandbox["state"] == "SANDBOX_READY" else ""
        return {"status": {**sandbox, "network": {"ip": address}, "linux": {"namespaces": {"options": {}}}}}

    def ListPodSandbox(self, request):
        return {"items": list(selected(self.sandboxes, request))}

    def CreateContainer(self, request):
        container = record_of(request.config, "CONTAINER_CREATED")
        container.update(pod_sandbox_id=request.pod_sandbox_id, image=request.config.image, image_ref=DIGEST)
        # The kubelet deletes all that matches this path and "*" when it removes the container.
        # If the path were empty, it would delete the files in its own working folder.
        container["log_path"] = f"{request.sandbox_config.log_directory}/{request.config.log_path}"
        Path(container["log_path"]).touch()
        self.containers[container["id"]] = container
        return {"container_id": container["id"]}

    def StartContainer(self, request):
        self.containers[request.container_id].update(state="CONTAINER_RUNNING", started_at=time.time_ns())

    def StopContainer(self, request):
        container = self.containers.get(request.container_id)
        if container and container["state"] == "CONTAINER_RUNNING":
            container.update(state="CONTAINER_EXITED", finished_at=time.time_ns(), reason="Completed")

    def RemoveContainer(self, request):
        self.containers.pop(request.container_id, None)

    def ContainerStatus(self, request):
        container = self.containers[request.container_id]
        return {"status": {field: value for field, value in container.items() if field != "pod_sandbox_id"}}

    def ListContainers(self, request):
        fields = "id pod_sandbox_id metadata image image_ref state created_at labels annotations".split()  # noqa: SIM905
        found = selected(self.containers, request, ids=("id", "pod_sandbox_id"))
        return {"containers": [pick(container, *fields) for container in found]}

    def ImageStatus(self, request):
        return {"image": {"id": DIGEST, "repo_tags": [request.image.image], "size": 1}}

    def PullImage(self, request):
        return {"image_ref": DIGEST}

    def ImageFsInfo(self, request):
        usage = {"timestamp": time.time_ns(), "fs_id": {"mountpoint": self.image_folder}}
        usage.update(used_bytes={"value": 1}, inodes_used={"value": 1})
        return {"image_filesystems": [usage], "container_filesystems": [usage]}

    def nothing(self, request):
        pass

    ListImages = ListContainerStats = ListPodSandboxStats = UpdateRuntimeConfig = ReopenContainerLog = nothing


def handler(call, method):
    request_type, reply_type = map(message_factory.GetMessageClass, (method.input_type, method.output_type))

    def answer(request, context):
        try:
            return reply_type(**call(request) or {})
        except KeyError as missing:
            context.abort(grpc.StatusCode.NOT_FOUND, f"{missing} not found")

    return grpc.unary_unary_rpc_method_handler(answer, request_type.FromString, reply_type.SerializeToString)


def main(kubelet, socket, image_folder):
    runtime = Runtime(image_folder)
    server = grpc.server(ThreadPoolExecutor(1))  # With one worker, the records need no lock.
    for service in described_in(kubelet).services_by_name.values():
        calls = {
            m.name: handler(getattr(runtime, m.name), m) for m in service.methods if hasattr(runtime, m.name)
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, calls)])
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
