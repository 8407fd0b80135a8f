"""Creates the scenario's Jobs, and logs what a user with `kubectl get -w` would see.

Whenever its connection is lost it starts over, because the server may have come back empty.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Any

from kubejam.manifests import Manifest
from kubejam.scenarios import stream_exhaustion
from kubejam.stage.observers import Completions
from kubejam.stage.watching import watch
from kubejam.stage.workload import create_workload, load_template
from kubejam.terminal import counted
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.client import REQUEST_ERRORS, ApiError, Client
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import Object, condition, condition_is_true
from kubejam_wire.kube.runs import describe_server

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.2
_LINE_EVERY = 5.0
_RETRY_AFTER = 1.0
_REQUEST_TIMEOUT = 30.0


class _RepeatingClient(Client):
    """A client that ignores AlreadyExists, because an earlier start may have created the object."""

    async def request(self, *args: Any, **options: Any) -> Object:
        try:
            return await super().request(*args, **options)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            return {}


class _Nodes:
    def __init__(self) -> None:
        self._ready: dict[str, bool] = {}

    def replace(self, items: list[Object]) -> None:
        for node in items:
            self.apply("MODIFIED", node)

    def apply(self, event_type: str, node: Object) -> None:
        name = node["metadata"]["name"]
        ready = condition_is_true(node, "Ready")
        if ready != self._ready.get(name):
            self._ready[name] = ready
            why = (condition(node, "Ready") or {}).get("message", "it has posted no status")
            log.info("%s is %s", name, "Ready" if ready else f"NotReady: {why}")


async def keep_workload(jobs: int) -> None:
    template = load_template(Path(stream_exhaustion.__file__).with_name("jobs.yaml"))
    last_problem = ""
    while True:
        access = load_access()
        try:
            async with aclosing(Pool(access.endpoint)) as pool:
                client = _RepeatingClient(access, pool, Clock(), timeout=_REQUEST_TIMEOUT)
                if not (await describe_server(client)).emulated:
                    break
                await _follow(client, template, jobs)
            last_problem = ""
        except (*REQUEST_ERRORS, BadInput, CannotRun) as error:
            if str(error) != last_problem:
                log.warning("%s; retrying", last_problem := str(error))
        await asyncio.sleep(_RETRY_AFTER)
    raise CannotRun(f"{access.server} does not say that its cluster is emulated, so nothing was created")


async def _follow(client: Client, template: list[Manifest], jobs: int) -> None:
    connection = client.pool.connections[0]
    completions = Completions(client.clock)
    async with AsyncExitStack() as stack:
        tasks = await stack.enter_async_context(aclosing(Tasks()))
        watch(stack, client, {"/api/v1/nodes": _Nodes(), "/apis/batch/v1/jobs": completions})
        log.info("creating %s, each with a ConfigMap of its own", counted(jobs, "Job"))
        tasks.spawn(_log_progress(completions, jobs))
        await create_workload(client, template, jobs)
        while not connection.closed:
            await asyncio.sleep(_LOOK_EVERY)
        log.warning("the connection to the server was lost")


async def _log_progress(completions: Completions, jobs: int) -> None:
    logged = time.monotonic()
    done = 0
    moved = logged
    while done < jobs:
        await asyncio.sleep(_LOOK_EVERY)
        now = time.monotonic()
        if len(completions.times) != done:
            done = len(completions.times)
            moved = now
        if done >= jobs or now - logged >= _LINE_EVERY:
            stalled = f", none in the last {now - moved:.0f} s" if moved <= logged else ""
            log.info("%d of %d Jobs finished%s", done, max(done, jobs), stalled)
            logged = now
