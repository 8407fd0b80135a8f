"""What kubejam keeps under its prefix in etcd, and the version of that layout.

PREFIX/format                       {"format":1}
PREFIX/RESOURCE/[NAMESPACE/]NAME    the object, as `record.py` describes it
"""

import msgspec

from kubejam_base.errors import CannotRun
from kubejam_etcdshim import api as etcd

FORMAT = 1


class _Marker(msgspec.Struct):
    format: int


def marker(prefix: str) -> etcd.Put:
    return etcd.Put(f"{prefix}/format".encode(), msgspec.json.encode(_Marker(FORMAT)))


def everything_in(prefix: str, limit: int = 0) -> etcd.Range:
    start = f"{prefix}/".encode()
    return etcd.Range(start, etcd.prefix_end(start), limit)


async def claim(client: etcd.Client, prefix: str) -> bool:
    """Mark an empty prefix as ours, and say whether it was empty. Other data is left as it is."""
    put = marker(prefix)
    try:
        if not (await client.range(everything_in(prefix, limit=1))).total:
            await client.txn([etcd.Compare(put.key, "version", 0)], [put])
            return True
        found = msgspec.json.decode((await client.range(etcd.Range(put.key))).kvs[0].value, type=_Marker)
    except (IndexError, msgspec.DecodeError):
        raise CannotRun(
            f"etcd holds keys under {prefix}/ that kubejam did not write; pass another --etcd-prefix"
        ) from None
    except etcd.EtcdError as error:
        raise CannotRun(f"cannot use etcd: {error}") from None
    if found.format != FORMAT:
        raise CannotRun(
            f"the data under {prefix}/ in etcd has format {found.format}, and this kubejam reads "
            f"format {FORMAT}; upgrade kubejam, or pass another --etcd-prefix"
        )
    return False
