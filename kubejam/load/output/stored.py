"""Reads back the parts of a result.json that a comparison needs, from any release that wrote format 1."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kubejam.load.measure.histogram import Histogram
from kubejam.load.measure.server import ServerCost
from kubejam.load.output.result import FORMAT
from kubejam_base.checking.errors import shown
from kubejam_base.documents import read_text
from kubejam_base.errors import BadInput

Count = Annotated[int, Meta(ge=0, le=2**53)]


class StoredTiming(Struct):
    never_ended: Count
    histogram: Histogram
    slices: dict[str, list[float]] = {}


class StoredOperation(Struct):
    source: str
    verb: str
    resource: str
    variant: str
    total: Count
    errors: dict[str, Count]
    latency: StoredTiming
    open_before: Count = 0


class StoredMeasurements(Struct):
    operations: list[StoredOperation]
    stream_wait: StoredTiming
    watch_delay: StoredTiming
    pod_start: StoredTiming
    heartbeat_gap: StoredTiming
    server: ServerCost = msgspec.field(default_factory=ServerCost)


class StoredResult(Struct):
    settings: dict[str, Any]
    server: str
    verdict: str
    explanation: str
    measured: StoredMeasurements
    search: dict[str, Any] | None = None


def read_result(path: Path) -> StoredResult:
    """`path` is a result.json, or the folder that holds one."""
    file = path / "result.json" if path.is_dir() else path
    try:
        document = msgspec.json.decode(read_text(file), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{file} is not a result of kubejam load: {error}") from None
    return parse_result(document, str(file))


def parse_result(document: dict[str, Any], source: str) -> StoredResult:
    if document.get("format", FORMAT) != FORMAT:
        raise BadInput(f"{source} has format {shown(document['format'])}; this kubejam reads format {FORMAT}")
    if "scenario" in document:
        raise BadInput(f"{source} is a result of kubejam repro, whose report compares its variants already")
    if "variants" in document:
        raise BadInput(f"{source} holds several variants; name the folder of one of them")
    try:
        return msgspec.convert(document, StoredResult, dec_hook=_parse_histogram)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source} is not a result of kubejam load: {error}") from None


def _parse_histogram(_: type, text: Any) -> Histogram:
    try:
        return Histogram.parse(text)
    except Exception:  # The library has no common class for its errors.
        raise ValueError("the histogram cannot be decoded") from None
