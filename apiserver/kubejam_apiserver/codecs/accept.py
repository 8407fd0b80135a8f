"""Reads an Accept header, and chooses the encoding and the form of a reply as the real server does."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from kubejam_apiserver.codecs import encodings
from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.codecs.media import JSON, PROTOBUF, YAML
from kubejam_apiserver.status import StatusError


class Form(NamedTuple):
    """A kind that a client asks for in place of the object's own, such as a Table."""

    kind: str = ""
    group: str = ""
    version: str = ""


class Offer(NamedTuple):
    """What a route can answer with."""

    media_types: tuple[str, ...] = (JSON, YAML, PROTOBUF)
    forms: frozenset[Form] = frozenset()
    stream: bool = False


TEXT_ONLY = (JSON, YAML)


def choose(accept: str, offer: Offer, *, pretty: bool) -> tuple[Encoding, Form]:
    """Return the client's best choice among what is offered, or raise 406."""
    if (choice := best_choice(accept, offer, pretty)) is None:
        accepted = ", ".join(name + (";stream=watch" if offer.stream else "") for name in offer.media_types)
        raise not_acceptable(f"only the following media types are accepted: {accepted}")
    return choice


def not_acceptable(message: str) -> StatusError:
    return StatusError(406, "NotAcceptable", message)


@lru_cache(maxsize=256)
def best_choice(accept: str, offer: Offer, pretty: bool) -> tuple[Encoding, Form] | None:
    for wanted, parameters in _by_preference(accept or JSON):
        form = Form(parameters.get("as", ""), parameters.get("g", ""), parameters.get("v", ""))
        if (any(form) and form not in offer.forms) or parameters.get("stream", "watch") != "watch":
            continue
        for media_type in offer.media_types:
            fits = wanted in (media_type, "application/*", "*/*")
            if fits and (media_type != PROTOBUF or form.kind != "Table"):
                indented = (pretty or parameters.get("pretty") == "1") and not offer.stream
                return encodings.for_media_type(media_type, pretty=indented), form
    return None


def _by_preference(accept: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each media type with its parameters: by falling q, and a wildcard after an exact type."""
    ranked = []
    for clause in accept.split(","):
        media_type, *rest = (part.strip() for part in clause.split(";"))
        parameters = {key.strip(): value.strip() for key, _, value in (part.partition("=") for part in rest)}
        quality = 0.0
        with suppress(ValueError):
            quality = float(parameters.get("q", 1))
        ranked.append(((-quality, media_type.count("*")), media_type, parameters))
    for _, media_type, parameters in sorted(ranked, key=lambda entry: entry[0]):
        yield media_type, parameters
