"""The names of hypercorn, h2 and hpack that those libraries do not promise to keep.

When an upgrade moves one, the failing case names it and the adapter to change.
"""

import ast
import inspect
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from unittest.mock import Mock

import h2.connection
import hpack
import pytest
from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.config import Config
from hypercorn.protocol.h2 import H2Protocol
from hypercorn.protocol.h11 import H11Protocol

import kubejam_wire

PACKAGE = Path(kubejam_wire.__file__).parent
ADAPTERS = {"hypercorn": "server/hypercorn_adapter.py", "h2": "h2_adapter.py", "hpack": "hpack_adapter.py"}
PROTOCOL_PARAMETERS = "app, config, context, task_group, connection_state, ssl, client, server, send"
OWNERS = {
    "TCPServer": lambda: TCPServer(*[Mock()] * 7),
    "H2Protocol": lambda: H2Protocol(Mock(), Config(), *[Mock()] * 7),
    "H11Protocol": lambda: H11Protocol(Mock(), Config(), *[Mock()] * 7),
    "H2Connection": h2.connection.H2Connection,
    "Encoder": hpack.Encoder,
    "Decoder": hpack.Decoder,
}
# The library, the class or module, the name, and the parameters if it is called or overridden.
NAMES = [
    ("hypercorn", "TCPServer", "__init__", "app, loop, config, context, state, reader, writer"),
    ("hypercorn", "TCPServer", "_read_data", ""),
    ("hypercorn", "TCPServer", "protocol_send", "event"),
    ("hypercorn", "H2Protocol", "__init__", PROTOCOL_PARAMETERS),
    ("hypercorn", "H2Protocol", "_handle_events", "events"),
    ("hypercorn", "H2Protocol", "_flush", ""),
    ("hypercorn", "H2Protocol", "connection", None),
    ("hypercorn", "H2Protocol", "closed", None),
    ("hypercorn", "H2Protocol", "priority", None),
    ("hypercorn", "H11Protocol", "__init__", PROTOCOL_PARAMETERS),
    ("hypercorn", "H11Protocol", "_check_protocol", "event"),
    ("hypercorn", "H11Protocol", "_create_stream", "request"),
    ("hypercorn", "H11Protocol", "_maybe_recycle", ""),
    ("hypercorn", "H11Protocol", "can_read", None),
    ("hypercorn", "H11Protocol", "connection", None),
    ("hypercorn", "H11Protocol", "stream", None),
    ("hypercorn", "hypercorn.protocol.h11", "H11WSConnection", "h11_connection"),
    ("h2", "H2Connection", "_data_to_send", None),
    ("h2", "H2Connection", "_frame_dispatch_table", None),
    ("h2", "H2Connection", "_inbound_flow_control_window_manager.window_consumed", "size"),
    ("h2", "H2Connection", "_inbound_flow_control_window_manager.process_bytes", "size"),
    ("h2", "H2Connection", "incoming_buffer._headers_buffer", None),
    ("h2", "H2Connection", "incoming_buffer._preamble_len", None),
    ("h2", "H2Connection", "incoming_buffer.add_data", "data"),
    ("h2", "H2Connection", "incoming_buffer.max_frame_size", None),
    ("h2", "H2Connection", "streams", None),
    ("hpack", "Encoder", "header_table.resized", None),
    ("hpack", "Decoder", "header_table.get_by_index", "index"),
    ("hpack", "Decoder", "header_table.add", "name, value"),
    ("hpack", "hpack.hpack", "decode_integer", "data, prefix_bits"),
    ("hpack", "hpack.hpack", "encode_integer", "integer, prefix_bits"),
    ("hpack", "hpack.huffman_constants", "REQUEST_CODES", None),
    ("hpack", "hpack.huffman_constants", "REQUEST_CODES_LENGTH", None),
]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def attributes_in(path):
    """Yield every attribute that a file uses, and every method that it defines."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ClassDef):
            yield from (getattr(member, "name", "") for member in node.body)


@pytest.mark.parametrize(("library", "owner", "name", "parameters"), NAMES)
def test_the_library_still_has_the_name(library, owner, name, parameters):
    moved = f"{library} has changed {owner}.{name}; adapt kubejam_wire/{ADAPTERS[library]}"
    try:
        found = attrgetter(name)(OWNERS[owner]() if owner in OWNERS else import_module(owner))
    except (AttributeError, ImportError, TypeError):
        pytest.fail(moved)
    if parameters is not None:
        assert ", ".join(inspect.signature(found).parameters) == parameters, moved


def test_private_names_are_used_only_by_the_adapters_and_are_all_listed():
    buffer = h2.connection.H2Connection().incoming_buffer
    theirs = {name for each in (buffer, *(make() for make in OWNERS.values())) for name in dir(each)}
    theirs = set(filter(is_private, theirs))
    listed = {
        (ADAPTERS[library], part)
        for library, _, name, _ in NAMES
        for part in name.split(".")
        if part in theirs
    }
    # Only these files hold objects of the three libraries. Elsewhere an equal name is a coincidence.
    files = [*PACKAGE.glob("*.py"), *PACKAGE.glob("server/*.py"), PACKAGE / "client/connection.py"]
    used = {
        (path.relative_to(PACKAGE).as_posix(), name)
        for path in files
        for name in theirs.intersection(attributes_in(path))
    }
    assert used == listed


@pytest.mark.parametrize(("prefix", "library"), [("hypercorn", "hypercorn"), ("hpack.", "hpack")])
def test_internal_modules_are_imported_only_by_the_adapter(prefix, library):
    importers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if any(f"{keyword} {prefix}" in path.read_text() for keyword in ("\nfrom", "\nimport"))
    }
    assert importers == {ADAPTERS[library]}
