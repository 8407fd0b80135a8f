"""A controller that gives each Widget a ConfigMap, a Secret with a password, and `size` shards.

It is correct, unless the variable BUG names one of the five kinds of fault. Then it has a
well-known bug that a fault of that kind brings out.
"""

import os
import secrets
import time
from datetime import UTC, datetime

from kube import CONNECTION_ERRORS, ApiError, call, watch

BUG = os.environ.get("BUG")
WIDGETS = "/apis/example.com/v1/namespaces/default/widgets"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
SECRETS = "/api/v1/namespaces/default/secrets"


def names(path, widget):
    items = call("GET", f"{path}?labelSelector=widget%3D{widget}")["items"]
    return {item["metadata"]["name"] for item in items}


def create_secret(name):
    metadata = {"generateName": f"{name}-password-", "labels": {"widget": name}}
    secret = {"metadata": metadata, "stringData": {"password": secrets.token_urlsafe()}}
    try:
        call("POST", SECRETS, secret)
    except CONNECTION_ERRORS:
        if BUG != "lost-reply":
            raise
        call("POST", SECRETS, secret)  # The first request may well have succeeded.


def reconcile(name, cached):
    # With the bug, it deletes shards on the word of a cache, which may show the past.
    widget = cached if BUG == "stale-read" else call("GET", f"{WIDGETS}/{name}")
    existing = names(CONFIG_MAPS, name)
    passwords = names(SECRETS, name)
    wanted = []
    if widget is not None:
        wanted = [f"{name}-config", *(f"{name}-shard-{index}" for index in range(widget["spec"]["size"]))]
    for missing in (each for each in wanted if each not in existing):
        call("POST", CONFIG_MAPS, {"metadata": {"name": missing, "labels": {"widget": name}}})
    for extra in sorted(existing.difference(wanted)):
        call("DELETE", f"{CONFIG_MAPS}/{extra}")
    if widget is None:
        for password in passwords:
            call("DELETE", f"{SECRETS}/{password}")
        return
    # With the bug, it takes the first write as proof that all were made.
    if not (existing if BUG == "crash" else passwords):
        create_secret(name)
    if widget.get("status", {}).get("shards") != widget["spec"]["size"]:
        status = {"shards": widget["spec"]["size"], "updated": datetime.now(UTC).isoformat()}
        version = {"resourceVersion": widget["metadata"]["resourceVersion"]}
        call("PATCH", f"{WIDGETS}/{name}/status", {"metadata": version, "status": status})


def handle(name, cached):
    try:
        reconcile(name, cached)
    except ApiError as error:
        if BUG != "failed-write":
            raise
        print(error)  # Nothing will make it try again.


def list_and_watch():
    listed = call("GET", f"{WIDGETS}?resourceVersion=0")
    widgets = {widget["metadata"]["name"]: widget for widget in listed["items"]}
    if BUG != "missed-event":  # A Widget may have been deleted while nothing was watching.
        for path in (CONFIG_MAPS, SECRETS):
            for child in call("GET", f"{path}?labelSelector=widget")["items"]:
                widgets.setdefault(child["metadata"]["labels"]["widget"], None)
    for name, widget in widgets.items():
        handle(name, widget)
    for event_type, widget in watch(WIDGETS, listed["metadata"]["resourceVersion"]):
        handle(widget["metadata"]["name"], None if event_type == "DELETED" else widget)


while True:
    try:
        list_and_watch()
    except (ApiError, *CONNECTION_ERRORS) as error:
        print(f"starting over: {error!r}")
        time.sleep(0.2)
