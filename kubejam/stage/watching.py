"""Watches through which a scenario sees the cluster, as a user would."""

import random
from collections.abc import Mapping
from contextlib import AsyncExitStack

from kubejam_base.tasks import Tasks
from kubejam_wire.kube.client import Client
from kubejam_wire.kube.reflector import Reflector, ReflectorContext, ReflectorSettings, Store


def watch(stack: AsyncExitStack, user: Client, stores: Mapping[str, Store]) -> list[Reflector]:
    """Feed each store from the collection at its path, until the stack ends."""
    tasks = Tasks()
    stack.push_async_callback(tasks.aclose)
    context = ReflectorContext(user, ReflectorSettings(), tasks, random.Random())
    reflectors = [Reflector(context, path, "", store) for path, store in stores.items()]
    for reflector in reflectors:
        stack.callback(reflector.stop)
        reflector.start()
    return reflectors
