"""A kopf operator that gives each Widget a Secret, and a ConfigMap with its size.

It is correct, unless the variable BUG is set. Then its handler is not idempotent, although kopf
runs a handler again whenever it could not record that the handler had succeeded.
"""

import os
import secrets

import kopf
from kube import call

BUG = os.environ.get("BUG")


@kopf.on.startup()
def configure(settings, **_):
    settings.execution.default_backoff = 2  # kopf's own default is a minute, and so would each retry take.


@kopf.on.create("widgets")
def password(name, namespace, **_):
    path = f"/api/v1/namespaces/{namespace}/secrets"
    if BUG or not call("GET", f"{path}?labelSelector=widget%3D{name}")["items"]:
        metadata = {"generateName": f"{name}-password-", "labels": {"widget": name}}
        secret = {"metadata": metadata, "stringData": {"password": secrets.token_urlsafe()}}
        kopf.append_owner_reference(secret)
        call("POST", path, secret)


@kopf.on.create("widgets")
@kopf.on.update("widgets")
def config(name, namespace, spec, **_):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    config_map = {"metadata": {"name": f"{name}-config"}, "data": {"size": str(spec["size"])}}
    kopf.append_owner_reference(config_map)
    if call("PATCH", f"{path}/{name}-config", config_map) is None:
        call("POST", path, config_map)
