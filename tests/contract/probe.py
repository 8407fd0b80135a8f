"""What a contract test works with: a namespace of its own, requests, and watches."""

import json
import re
import uuid
from functools import cached_property, partialmethod

from tests.contract.widgets import WIDGET_V1, WIDGET_V2, crd
from tests.objects import manifest
from tests.waiting import wait_for

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io,{JSON}"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
HOLD = "example.com/hold"

BAD_REQUEST = 400, "BadRequest"
NOT_FOUND = 404, "NotFound"
CONFLICT = 409, "Conflict"
INVALID = 422, "Invalid"


def dig(value, path):
    """Follow a dotted path through dicts and lists; None if it leads nowhere."""
    for key in path.split("."):
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return value


def has(value, expected):
    """Compare values at dotted paths. None means absent."""
    seen = {path: dig(value, path) for path in expected}
    assert seen == expected, f"wanted {expected}, saw {seen}"


def rv(value):
    version = value["metadata"]["resourceVersion"]
    assert re.fullmatch("[0-9]+", version), version
    return version


def blames(status, field):
    fields = [cause.get("field") for cause in dig(status, "details.causes") or []]
    assert field in fields, f"wanted a cause for {field}, saw {status}"


def owners(obj):
    return {entry["manager"]: entry["fieldsV1"] for entry in obj["metadata"].get("managedFields", ())}


class Watch:
    def __init__(self, response):
        self._lines = response.iter_lines()

    def next(self, bookmarks=False):
        """The next event, or None once the server has ended the stream."""
        events = (json.loads(line) for line in self._lines if line.strip())
        return next((event for event in events if bookmarks or event["type"] != "BOOKMARK"), None)

    def expect(self, *wanted):
        """Match the next events against strings like "ADDED a", and return their objects."""
        objects = []
        for summary in wanted:
            event = self.next()
            assert f"{dig(event, 'type')} {dig(event, 'object.metadata.name')}" == summary, event
            objects.append(event["object"])
        return objects


class Probe:
    def __init__(self, credentials, stack, namespace=None):
        self.credentials, self.stack = credentials, stack
        self.http = stack.enter_context(credentials.client(http2=True))
        self.ns = self.namespace(namespace)
        self.cms, self.secrets, self.pods, self.services, self.events = (
            self.path("v1", plural) for plural in ("configmaps", "secrets", "pods", "services", "events")
        )
        self.deploys = self.path("apps/v1", "deployments")
        self.group = "shared.example.com"

    def path(self, version, plural):
        return f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{self.ns}/{plural}"

    def path_for(self, obj):
        """The collection of an object, found through discovery."""
        version = obj["apiVersion"]
        root = f"/{'apis' if '/' in version else 'api'}/{version}"
        listed = self.get(root)["resources"]
        entry = next(r for r in listed if r["kind"] == obj["kind"] and "/" not in r["name"])
        return self.path(version, entry["name"]) if entry["namespaced"] else f"{root}/{entry['name']}"

    def send(self, method, path, body=None, *, ctype=JSON, accept=JSON, http=None, **params):
        """Send a request and return the response. Other keywords become query parameters."""
        headers = {"Accept": accept}
        if body is not None:
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            if ctype:
                headers["Content-Type"] = ctype
        return (http or self.http).request(method, path, content=body, headers=headers, params=params)

    def call(self, method, path, body=None, *, want=None, **options):
        """The decoded reply. `want` is a code, a (code, reason) Status, or None for any 2xx."""
        response = self.send(method, path, body, **options)
        code, reason = want if isinstance(want, tuple) else (want, None)
        good = response.status_code == code if code else response.is_success
        assert good, f"{method} {path} gave {response.status_code} {response.text[:600]}"
        if response.headers.get("Content-Type", "").startswith(PROTOBUF):
            return None
        if reason:
            has(response.json(), {"kind": "Status", "status": "Failure", "code": code, "reason": reason})
        return response.json()

    get = partialmethod(call, "GET")
    post = partialmethod(call, "POST")
    put = partialmethod(call, "PUT")
    delete = partialmethod(call, "DELETE")
    merge = partialmethod(call, "PATCH", ctype="application/merge-patch+json")
    strategic = partialmethod(call, "PATCH", ctype="application/strategic-merge-patch+json")
    json_patch = partialmethod(call, "PATCH", ctype="application/json-patch+json")
    apply = partialmethod(call, "PATCH", ctype="application/apply-patch+yaml", fieldManager="one")

    def watch(self, path, *, accept=JSON, http2=True, **params):
        """Open a watch on a connection of its own."""
        http = self.stack.enter_context(self.credentials.client(http2=http2))
        request = http.stream("GET", path, params={"watch": "true", **params}, headers={"Accept": accept})
        response = self.stack.enter_context(request)
        assert response.status_code == 200, response.read()
        return Watch(response)

    def watch_from_now(self, path, **options):
        return self.watch(path, resourceVersion=rv(self.get(path)), **options)

    def namespace(self, name=None, **meta):
        name = name or f"probe-{uuid.uuid4().hex[:10]}"
        self.post("/api/v1/namespaces", manifest("v1", "Namespace", name, meta))
        self.post(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name

    def establish(self, definition):
        """Install a definition, unless an earlier test has."""
        spec = definition["spec"]
        assert self.send("POST", CRDS, definition).status_code in (201, 409)
        root = f"/apis/{spec['group']}/{spec['versions'][0]['name']}"
        wait_for(lambda: self.send("GET", f"{root}/{spec['names']['plural']}").is_success)
        wait_for(lambda: self.send("GET", root).is_success)

    def own_crd(self, *versions, **options):
        """Install a Widget definition for this test alone, and return its group."""
        group = f"{self.ns}.example.com"
        self.stack.callback(self.send, "DELETE", f"{CRDS}/widgets.{group}")
        self.establish(crd(group, *versions, **options))
        return group

    @cached_property
    def widgets(self):
        """The collection of the Widget definition that tests share."""
        self.establish(crd(self.group, WIDGET_V1, WIDGET_V2))
        return self.path(f"{self.group}/v1", "widgets")

    def widget(self, name="a", **spec):
        return manifest(f"{self.group}/v1", "Widget", name, spec={"size": 1, **spec})
