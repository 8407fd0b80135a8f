"""Sends the same mutated objects to two servers, and compares the replies.

Each sample is stored once on each server. Every mutation after that is a dry run or is undone, so
mutations do not affect one another, and any one of them can be repeated from its seed and number.
"""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx
import yaml

from kubejam_apiserver.resources import builtin
from kubejam_wire.kube.objects import version_path
from tests.contract.probe import dig
from tests.mutations.edits import apply_edits, choose_edit, named_schema, walk

ALLOCATED = re.compile(
    r"[0-9a-f]{8}-[0-9a-f-]{27}|\b10\.96\.\d+\.\d+|(?<=kube-api-access-)\w{5}"
    r"|20(?!20-01-02|30-01-02|40-01-02)\d\d-\d\d-\d\dT[\d:.]+Z"
)
# A real server's own controllers write the status of these kinds whenever they like.
STATUS_WRITTEN_BY_SERVER = ("APIService", "FlowSchema")
WRITABLE_SUBRESOURCES = ("status", "approval", "ephemeralcontainers", "finalize", "resize")


class Sample:
    """A valid object, in a namespace of its own if its kind has namespaces."""

    def __init__(self, obj):
        self.obj = obj
        self.name = obj["metadata"]["name"]
        listed = builtin.discovery()[obj["apiVersion"]]
        entry = next(e for e in listed if e["kind"] == obj["kind"] and "/" not in e["name"])
        self.type_name = entry["schema"]
        self.namespace = f"sample-{self.name}" if entry["namespaced"] else None
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        self.collection = f"{version_path(obj['apiVersion'])}{scope}/{entry['name']}"
        self.path = f"{self.collection}/{self.name}"
        names = {e["name"] for e in listed}
        self.subresources = [name for name in WRITABLE_SUBRESOURCES if f"{entry['name']}/{name}" in names]
        self.weight = len(list(walk(obj, named_schema(self.type_name))))

    def __repr__(self):
        return f"{self.obj['kind']} {self.name}"

    def unstored(self):
        """Return the object under a name that is still free."""
        name = {"IPAddress": "192.0.2.101", "APIService": "v2.metrics.example.com"}.get(
            self.obj["kind"], "new"
        )
        obj = self.obj | {"metadata": self.obj["metadata"] | {"name": name}}
        return obj | {"spec": obj["spec"] | {"version": "v2"}} if obj["kind"] == "APIService" else obj


def load_samples():
    files = sorted(Path(__file__).with_name("samples").glob("*.yaml"))
    return [Sample(obj) for file in files for obj in yaml.load_all(file.read_text(), yaml.CSafeLoader)]


class Mutation(NamedTuple):
    sample: Sample
    action: str
    """`create`, `update`, or the name of a subresource."""
    edits: list


class Reply(NamedTuple):
    code: int
    body: dict
    warnings: list

    def causes(self, *keys):
        found = dig(self.body, "details.causes") or ()
        return sorted({tuple(without_allocations(c.get(key, "")) for key in keys) for c in found})

    def outcome(self):
        """Return the part of the reply on which the servers must agree."""
        if not 200 <= self.code < 300:
            return self.code, self.body.get("reason"), self.causes("field", "reason")
        body = without_allocations(self.body)
        if body.get("kind") == "CertificateSigningRequest":  # The two servers' admins have different UIDs.
            body["spec"].pop("uid", None)
        return self.code, body


class Server:
    def __init__(self, http):
        self.http = http
        self.stored = {}

    def store(self, sample):
        """Create the sample and write its status."""
        if sample.namespace:
            self.http.post("/api/v1/namespaces", json={"metadata": {"name": sample.namespace}})
            accounts = f"/api/v1/namespaces/{sample.namespace}/serviceaccounts"
            self.http.post(accounts, json={"metadata": {"name": "default"}})
        reply = self.send("POST", sample.collection, sample.obj)
        if reply.code == 201 and "status" in sample.obj:
            reply = self.send("PUT", f"{sample.path}/status", reply.body | {"status": sample.obj["status"]})
        assert reply.code < 300, f"{sample} was refused: {reply.body}"
        self.stored[sample] = reply.body

    def template(self, sample):
        """Return the stored object with placeholders, so that an edit means the same on either server."""
        obj = _substitute(self.stored[sample], _own_values(self.stored[sample]))
        if obj["kind"] in STATUS_WRITTEN_BY_SERVER:
            obj["status"] = {"conditions": [{"type": "Checked", "status": "True"}]}
        return obj

    def attempt(self, mutation):
        """Send the mutation, and return the reply. The stored objects stay as they were."""
        sample = mutation.sample
        # The real server tries every address in turn for a Service whose name is invalid.
        renamed = any(edit.path == ("metadata", "name") for edit in mutation.edits)
        if sample.obj["kind"] != "Service" or renamed:
            return self._write(mutation, dryRun="All")
        # A dry run skips some of the checks on addresses and node ports.
        reply = self._write(mutation)
        if reply.code in (200, 201):
            name = reply.body["metadata"]["name"]
            release = {"headers": {"Content-Type": "application/merge-patch+json"}}
            self.http.patch(f"{sample.collection}/{name}", json={"metadata": {"finalizers": None}}, **release)
            self.http.delete(f"{sample.collection}/{name}")
            if mutation.action != "create":
                self.store(sample)
        return reply

    def _write(self, mutation, **options):
        sample, action, edits = mutation
        if action == "create":
            return self.send("POST", sample.collection, apply_edits(sample.unstored(), edits), **options)
        own = {placeholder: value for value, placeholder in _own_values(self.stored[sample]).items()}
        try:
            body = _substitute(apply_edits(self.template(sample), edits), own)
        except LookupError as error:
            return Reply(0, {"message": f"the stored object lacks {error}"}, [])
        body["metadata"].pop("managedFields", None)
        path = sample.path if action == "update" else f"{sample.path}/{action}"
        if sample.obj["kind"] not in STATUS_WRITTEN_BY_SERVER:
            return self.send("PUT", path, body, **options)
        body["metadata"]["resourceVersion"] = self.http.get(sample.path).json()["metadata"]["resourceVersion"]
        reply = self.send("PUT", path, body, **options)
        if reply.code == 200:
            reply.body["metadata"].pop("managedFields", None)
            if action == "update":
                reply.body.pop("status")
        return reply

    def send(self, method, path, body, **params):
        try:
            response = self.http.request(method, path, json=body, params={"fieldManager": "test", **params})
        except httpx.RemoteProtocolError as error:  # The real server closes the connection when it panics.
            return Reply(0, {"message": str(error)}, [])
        warnings = [text for text in response.headers.get_list("Warning") if "kubejam" not in text]
        return Reply(response.status_code, response.json(), sorted(map(without_allocations, warnings)))


def _own_values(obj):
    """Return a placeholder for each value that the server picked for the object."""
    patterns = {"<cluster IP>": r"10\.96\.\d+\.\d+", "<token volume>": r"kube-api-access-\w{5}"}
    found = {match[0]: name for name, pattern in patterns.items() if (match := re.search(pattern, str(obj)))}
    return found | {obj["metadata"]["uid"]: "<uid>"}


def _substitute(obj, replacements):
    text = json.dumps(obj)
    for old, new in replacements.items():
        text = text.replace(old, new)
    return json.loads(text)


def without_allocations(value, key=None):
    """Replace what each server picks for itself, such as UIDs, times and addresses."""
    if key in ("resourceVersion", "nodePort", "healthCheckNodePort"):
        return "*"
    if key == "managedFields":  # The entries are ordered by their times.
        value = sorted(value, key=lambda entry: entry.get("subresource", ""))
    if isinstance(value, dict):
        return {without_allocations(name): without_allocations(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_allocations(item) for item in value]
    return ALLOCATED.sub("*", value) if isinstance(value, str) else value


def choose_mutation(rng, server):
    """Pick a sample, a request and one or two edits. Larger samples are picked more often."""
    (sample,) = rng.choices(list(server.stored), [sample.weight for sample in server.stored])
    action = rng.choice(["create"] * 4 + ["update"] * 3 + sample.subresources + sample.subresources[:1])
    obj = sample.unstored() if action == "create" else server.template(sample)
    edits = []
    for _ in range(rng.choice([1, 1, 1, 2])):
        in_status = action in ("status", "approval")
        edits.append(choose_edit(rng, apply_edits(obj, edits), sample.type_name, in_status=in_status))
    return Mutation(sample, action, edits)


def differences(wanted, seen, path=""):
    """Yield a line for each place at which two outcomes differ."""
    if isinstance(wanted, dict) and isinstance(seen, dict):
        for key in sorted(wanted.keys() | seen.keys()):
            yield from differences(wanted.get(key, "<absent>"), seen.get(key, "<absent>"), f"{path}.{key}")
    elif isinstance(wanted, list) and isinstance(seen, list) and len(wanted) == len(seen):
        for index, pair in enumerate(zip(wanted, seen, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif wanted != seen:
        yield f"{path}: real {str(wanted)[:200]}, ours {str(seen)[:200]}"


@dataclass
class Result:
    label: str
    mutation: Mutation
    real: Reply
    ours: Reply

    @property
    def agrees(self):
        return self.real.outcome() == self.ours.outcome()

    def __str__(self):
        sample, action, edits = self.mutation
        lines = [f"{self.label}: {action} of {sample}: {edits}"]
        if 200 <= self.real.code == self.ours.code < 300:
            lines += differences(self.real.outcome()[1], self.ours.outcome()[1])
        else:
            shared = set(self.real.causes("field", "reason")) & set(self.ours.causes("field", "reason"))
            for side, reply in ("real", self.real), ("ours", self.ours):
                own = [c for c in reply.causes("field", "reason", "message") if c[:2] not in shared]
                said = [f"{field}: {message[:200]}" for field, _, message in own[:4]]
                lines.append(
                    f"{side} {reply.code} {said if reply.causes() else reply.body.get('message', '')[:300]}"
                )
        return "\n    ".join(lines)


def compare(real, ours, seed, count):
    """Yield the result of each mutation. Both servers must hold the samples."""
    for number in range(count):
        mutation = choose_mutation(random.Random(f"{seed}/{number}"), real)
        yield Result(f"{seed}/{number}", mutation, real.attempt(mutation), ours.attempt(mutation))
