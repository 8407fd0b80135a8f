"""Bounds etcd's history as kube-apiserver does: every five minutes, to where it was five before."""

import asyncio
from contextlib import suppress

from kubejam_etcdshim import api as etcd

INTERVAL = 300.0


async def compact_periodically(client: etcd.Client, interval: float = INTERVAL) -> None:
    while True:
        revision = (await client.range(etcd.Range(b"/"))).revision
        await asyncio.sleep(interval)
        with suppress(etcd.Compacted):
            await client.compact(revision)
