"""A fleet whose nodes run in worker processes, so that they take no time from the process that owns them.

Each worker runs an ordinary `Fleet`, which serves the logs and commands of its own nodes. Messages are
pickled, because both ends are this program and they talk over a private pipe.
"""

import asyncio
import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from typing import NamedTuple, NoReturn, Self

from kubejam.process import collect_garbage
from kubejam.stage.worker import Channel
from kubejam.stage.workers import Worker, start_worker
from kubejam.terminal import describe_crash
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.metrics import Family, merged
from kubejam_base.tasks import Tasks, first_to_finish, together
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.readings import log_waits
from kubejam_kubelet.releases import Release
from kubejam_wire.client.endpoint import Endpoint
from kubejam_wire.kube.access import Access, Credential, Credentials, bearer
from kubejam_wire.tls import client_context

log = logging.getLogger(__name__)

_METRICS_TIMEOUT = 5.0
_STARTED = "started"
_SERVER_MAY_HAVE_CHANGED = "the server may have changed"
_READ_METRICS = "read the metrics"


class FleetPlan(NamedTuple):
    """What is needed to make a fleet, in this process or in another."""

    speed: float
    release: Release
    behaviour: Rules
    own_names: bool = False

    def fleet(self, access: Access) -> Fleet:
        return Fleet(
            access, Clock(self.speed), self.release, behaviour=self.behaviour, own_names=self.own_names
        )


class _NewToken(NamedTuple):
    value: str


class _Logged(NamedTuple):
    level: int
    text: str


class _ReplaceableToken(Credentials):
    def set(self, token: str) -> None:
        self._held = Credential(bearer(token))


def access_by_token(host: str, port: int, authority: str, token: str) -> Access:
    """Return an access whose token `WorkerFleet.replace_token` can replace."""
    return Access(Endpoint(host, port, client_context(authority)), _ReplaceableToken(bearer(token)))


class _Share:
    """What the parent knows of one worker."""

    def __init__(self, name: str, worker: Worker) -> None:
        self.name = name
        self.worker = worker
        self.started = asyncio.Event()
        self.families: list[Family] = []
        self.answered = asyncio.Event()

    def send(self, message: object) -> None:
        self.worker.send(pickle.dumps(message))


class WorkerFleet:
    """Use it with `async with`, which ends the workers at its end."""

    def __init__(self, plan: FleetPlan, load_access: Callable[[], Access], workers: int) -> None:
        """Each worker calls `load_access`, which must therefore be picklable."""
        self.server_may_have_changed = asyncio.Event()
        self._plan = plan
        self._load_access = load_access
        self._workers = workers
        self._shares: list[_Share] = []
        self._failures = asyncio.Queue[Exception]()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.__aexit__(*exception)  # type: ignore[arg-type]

    async def start(self, identities: Sequence[Identity]) -> None:
        """Deal the nodes out to the workers, and return once all are registered."""
        count = min(self._workers, len(identities))
        for number in range(count):
            name = f"worker {number + 1}"
            share = _Share(name, await self._stack.enter_async_context(start_worker(name, _run_share)))
            listening = await self._stack.enter_async_context(aclosing(Tasks()))
            listening.spawn(self._listen(share))
            share.send((self._plan, self._load_access, identities[number::count]))
            self._shares.append(share)
        await first_to_finish(together(share.started.wait() for share in self._shares), self.failure())

    async def failure(self) -> NoReturn:
        """Wait until a worker has failed or died, and raise the reason."""
        raise await self._failures.get()

    def replace_token(self, token: str) -> None:
        for share in self._shares:
            share.send(_NewToken(token))

    async def refresh_metrics(self) -> None:
        """Ask the workers for their metrics. One that does not answer in time keeps its last ones."""
        for share in self._shares:
            share.answered.clear()
            share.send(_READ_METRICS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_METRICS_TIMEOUT):
                for share in self._shares:
                    await share.answered.wait()

    def metrics(self) -> Iterator[Family]:
        return merged(family for share in self._shares for family in share.families)

    async def _listen(self, share: _Share) -> None:
        try:
            while True:
                message = pickle.loads(await share.worker.receive(bytes))
                if isinstance(message, _Logged):
                    log.log(message.level, "%s: %s", share.name, message.text)
                elif message == _STARTED:
                    share.started.set()
                elif message == _SERVER_MAY_HAVE_CHANGED:
                    self.server_may_have_changed.set()
                else:
                    share.families = message
                    share.answered.set()
        except (BadInput, CannotRun) as error:
            self._failures.put_nowait(error)


# The rest runs in a worker.


class _LogToParent(logging.Handler):
    def __init__(self, send: Callable[[object], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        self._send(
            _Logged(record.levelno, record.getMessage() + (f": {describe_crash(error)}" if error else ""))
        )


async def _run_share(channel: Channel) -> None:
    send = partial(_send, channel)
    logging.basicConfig(level=logging.INFO, handlers=[_LogToParent(send)], force=True)
    plan, load_access, identities = pickle.loads(await channel.receive(bytes))
    access = load_access()
    async with plan.fleet(access) as fleet, aclosing(Tasks()) as tasks:
        tasks.spawn(collect_garbage())
        tasks.spawn(_answer(channel, fleet, access.credentials))
        await fleet.start(identities)
        tasks.spawn(log_waits(fleet.kubelets.values()))
        send(_STARTED)
        while True:
            await fleet.server_may_have_changed.wait()
            fleet.server_may_have_changed.clear()
            send(_SERVER_MAY_HAVE_CHANGED)


async def _answer(channel: Channel, fleet: Fleet, credentials: Credentials) -> None:
    while True:
        message = pickle.loads(await channel.receive(bytes))
        if message == _READ_METRICS:
            _send(channel, list(fleet.metrics()))
        elif isinstance(credentials, _ReplaceableToken):
            credentials.set(message.value)


def _send(channel: Channel, message: object) -> None:
    channel.send(pickle.dumps(message))
