"""Compacts etcd as kube-apiserver does: at each interval, up to the revision of the interval before."""

import asyncio
from contextlib import suppress

from kubejam_etcdshim import api as etcd


async def compact_periodically(client: etcd.Client, interval: float) -> None:
    revision = 0
    while True:
        with suppress(etcd.EtcdError):  # Someone else has compacted, or the next round will.
            if revision:
                await client.compact(revision)
        with suppress(etcd.EtcdError):
            revision = (await client.range(etcd.Range(b"/"))).revision
        await asyncio.sleep(interval)
