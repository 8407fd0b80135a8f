"""The shard inside a pod of the Job."""

import asyncio
from contextlib import suppress

from kubejam.load.shards.job import ABANDONED_AFTER, Mailbox, mailbox_name
from kubejam.load.shards.messages import Command, Order, Progress, Reply, Stopped
from kubejam.load.shards.service import serve
from kubejam.stage.protocol import Failure, decode, encode
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import Tasks, together
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import connect

_REQUEST_TIMEOUT = 15.0


async def run_in_pod(access: Access, namespace: str, run: str, index: int) -> None:
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        pod = _Pod(
            Mailbox(client, namespace, mailbox_name(run)),
            Mailbox(client, namespace, mailbox_name(run, index)),
        )
        tasks = Tasks()
        reflector = pod.orders.read(tasks, pod.receive)
        try:
            await pod.work(access, index)
        except Exception as error:
            with suppress(CannotRun):
                await pod.report.write({"reply": encode(Failure.of(error)).decode()})
            raise
        finally:
            reflector.stop()
            await tasks.aclose()


class _Pod:
    def __init__(self, orders: Mailbox, report: Mailbox) -> None:
        self.orders = orders
        self.report = report
        self._commands = asyncio.Queue[Command]()
        self._received = asyncio.Event()
        self._unsent = {"started": "true"}
        self._has_unsent = asyncio.Event()
        self._stopped = False
        self._gone = False

    def receive(self, key: str, text: str) -> None:
        self._gone |= not key
        self._received.set()
        if key == "command":
            self._commands.put_nowait(decode(text.encode(), Command))

    async def work(self, access: Access, index: int) -> None:
        await self._wait_for_message()
        plan = decode(self.orders.data["order"].encode(), Order).plan()
        await together(
            [serve(access, plan, index, self._commands.get, self._reply), self._send(), self._listen()]
        )

    def _reply(self, reply: Reply) -> None:
        self._unsent["progress" if isinstance(reply, Progress) else "reply"] = encode(reply).decode()
        self._has_unsent.set()
        if isinstance(reply, Stopped):
            self._stopped = True
            self._received.set()

    async def _send(self) -> None:
        while self._unsent or not self._stopped:
            if not self._unsent:
                self._has_unsent.clear()
                await self._has_unsent.wait()
            data = self._unsent
            self._unsent = {}
            await self.report.write(data)

    async def _listen(self) -> None:
        while not self._stopped:
            await self._wait_for_message()

    async def _wait_for_message(self) -> None:
        try:
            await asyncio.wait_for(self._received.wait(), ABANDONED_AFTER)
        except TimeoutError:
            raise CannotRun(f"the run has sent nothing for {ABANDONED_AFTER:g} s") from None
        self._received.clear()
        if self._gone and not self._stopped:
            raise CannotRun("the run has been cleaned up")
