"""One client's process: list the ConfigMaps, then watch from there with the helper's defaults.

It prints a line of JSON whenever its copy changes, and one when the helper ends or raises.
"""

import asyncio
import json
import os
import sys
import threading
import time

NAMESPACE = "default"
copy = {}


def tell(**news):
    print(json.dumps(news), flush=True)


def note(event_type, name, data):
    if event_type == "DELETED":
        copy.pop(name, None)
    else:
        copy[name] = dict(data)
    tell(copy=copy)


def note_model(event_type, item):
    note(event_type, item.metadata.name, item.data)


def kubernetes():
    from kubernetes import client, config, watch

    config.load_kube_config()
    lister = client.CoreV1Api().list_namespaced_config_map
    for event in watch.Watch().stream(lister, NAMESPACE, resource_version=_note_listing(lister(NAMESPACE))):
        note_model(event["type"], event["object"])


async def kubernetes_asyncio():
    from kubernetes_asyncio import client, config, watch

    await config.load_kube_config()
    async with client.ApiClient() as api, watch.Watch() as watcher:
        lister = client.CoreV1Api(api).list_namespaced_config_map
        version = _note_listing(await lister(NAMESPACE))
        async for event in watcher.stream(lister, NAMESPACE, resource_version=version):
            note_model(event["type"], event["object"])


def _note_listing(listing):
    for item in listing.items:
        note_model("ADDED", item)
    return listing.metadata.resource_version


async def kr8s():
    import kr8s.asyncio

    # Its `get` does not give the list's version. Here that is the newest item's.
    items = [item async for item in kr8s.asyncio.get("configmaps", namespace=NAMESPACE)]
    for item in items:
        note_model("ADDED", item)
    since = max((item.metadata.resourceVersion for item in items), key=int)
    async for event_type, item in kr8s.asyncio.watch("configmaps", namespace=NAMESPACE, since=since):
        note_model(event_type, item)


def lightkube():
    from lightkube import Client
    from lightkube.resources.core_v1 import ConfigMap

    client = Client(namespace=NAMESPACE)
    listing = client.list(ConfigMap)
    for item in listing:
        note_model("ADDED", item)
    for event_type, item in client.watch(ConfigMap, resource_version=listing.resourceVersion):
        note_model(event_type, item)


def kopf():
    import kopf

    @kopf.on.event("", "v1", "configmaps")
    async def seen(event, name, body, **_):
        note(event["type"], name, body["data"])

    kopf.run(standalone=True, namespaces=[NAMESPACE])


def control():
    """A loop that is known to be right. If it does not recover, the trial is at fault."""
    from examples.watch_loop.mirror import Mirror

    mirror = Mirror(os.environ["KUBECONFIG"], NAMESPACE)
    mirror.start()
    while mirror.is_alive():
        tell(copy=dict(mirror.data))
        time.sleep(0.1)


WATCHERS = {each.__name__: each for each in (kubernetes, kubernetes_asyncio, kr8s, lightkube, kopf, control)}


def _end_with_the_survey():
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_survey, daemon=True).start()
    try:
        if work := WATCHERS[sys.argv[1]]():
            asyncio.run(work)
    except Exception as error:
        tell(raised=type(error).__name__, message=str(error))
    else:
        tell(ended=True)
