"""Addresses for nodes and pods, from reserved ranges, so that none leads to a real machine.

A node's address follows from its name, and its pods' block from its address. So kubelets in other
processes, and one that restarts, need not agree on anything.
"""

import zlib
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv4Network

_NODES = IPv4Network("198.18.0.0/15")
_PODS = IPv4Network("248.0.0.0/6")
_BLOCK = _PODS.num_addresses // _NODES.num_addresses


def with_addresses(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    taken = {0, _NODES.num_addresses - 1}
    for name in names:
        index = zlib.crc32(name.encode()) % _NODES.num_addresses
        while index in taken:
            index = (index + 1) % _NODES.num_addresses
        taken.add(index)
        yield name, str(_NODES[index])


class PodAddresses:
    def __init__(self, node_address: str) -> None:
        self._first = _PODS[(int(IPv4Address(node_address)) - int(_NODES[0])) * _BLOCK]
        self._last_offset = 0
        self.held: set[str] = set()

    def take(self) -> str:
        """Return the next free address. If every address is in use, pods share one."""
        for _ in range(_BLOCK):
            self._last_offset = self._last_offset % (_BLOCK - 2) + 1
            if (address := str(self._first + self._last_offset)) not in self.held:
                break
        self.held.add(address)
        return address
