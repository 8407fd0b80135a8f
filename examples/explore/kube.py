"""Just enough of a Kubernetes client for the example controller."""

import http.client
import json
import os
import re
import ssl
from base64 import b64decode
from pathlib import Path

CONFIG = dict(re.findall(r'([\w-]+): "?([^"\n]+)', Path(os.environ["KUBECONFIG"]).read_text()))
TLS = ssl.create_default_context(cadata=b64decode(CONFIG["certificate-authority-data"]).decode())
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class ApiError(Exception):
    pass


def send(method, path, body=None):
    connection = http.client.HTTPSConnection(CONFIG["server"].removeprefix("https://"), context=TLS)
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {CONFIG['token']}", "Content-Type": content_type}
    connection.request(method, path, body and json.dumps(body), headers)
    return connection.getresponse()


def call(method, path, body=None):
    """Return the reply, or None for a 404."""
    with send(method, path, body) as response:
        reply = json.load(response)
    if response.status >= 400 and response.status != 404:
        raise ApiError(f"{method} {path}: {reply['message']}")
    return None if response.status == 404 else reply


def watch(path, version):
    """Yield each changed object. The watch ends when the server ends it, or when it has expired."""
    with send("GET", f"{path}?watch=true&resourceVersion={version}") as response:
        for event in map(json.loads, response):
            if event["type"] == "ERROR":
                return
            yield event["type"], event["object"]
