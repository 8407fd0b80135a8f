"""kube-apiserver's `--audit-*` flags. Two backends share most of them, so they come from a table."""

import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from click import Command, Context, Option

from kubejam_apiserver.front.audit.settings import (
    API_VERSION,
    AuditSettings,
    BackendSettings,
    LogSettings,
    WebhookSettings,
)
from kubejam_base.durations import parse_duration
from kubejam_base.errors import BadInput

log = logging.getLogger(__name__)

Backend = TypeVar("Backend", bound=BackendSettings)


class _Kind(NamedTuple):
    metavar: str
    parse: Callable[[str], Any]
    wanted: str
    show: Callable[[Any], str] = str


def _choice(metavar: str, *choices: str) -> _Kind:
    return _Kind(metavar, {choice: choice for choice in choices}.__getitem__, " or ".join(choices))


def _not_negative(number: float) -> float:
    if not 0 <= number < 2**63:
        raise ValueError(number)
    return number


_TRUTH = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)
_FILE = _Kind("FILE", str, "a path")
_COUNT = _Kind("N", lambda text: _not_negative(int(text)), "a whole number from 0 up")
_RATE = _Kind("X", lambda text: _not_negative(float(text)), "a number from 0 up")
_DURATION = _Kind("D", parse_duration, "a duration such as 500ms, 10s or 1m30s", "{}s".format)
_SWITCH = _Kind("[=BOOL]", lambda text: _TRUTH[text.lower()], "true or false", lambda on: str(on).lower())

_FLAGS = {
    "path": (_FILE, "Write audit events here. - is standard output."),
    "format": (_choice("F", "json", "legacy"), "json or legacy."),
    "maxsize": (_COUNT, "Rotate the file at this many MiB. 0 means 100."),
    "maxbackup": (_COUNT, "Rotated files to keep. 0 keeps all."),
    "maxage": (_COUNT, "Days to keep rotated files. 0 keeps all."),
    "compress": (_SWITCH, "Gzip rotated files."),
    "config_file": (_FILE, "Post audit events to the server that this kubeconfig names."),
    "initial_backoff": (_DURATION, "The wait before the first retry."),
    "mode": (_choice("M", "batch", "blocking", "blocking-strict"), "batch, blocking or blocking-strict."),
    "batch_buffer_size": (_COUNT, "Events that may wait. More are dropped."),
    "batch_max_size": (_COUNT, "Events in a batch."),
    "batch_max_wait": (_DURATION, "The wait for a batch to fill."),
    "batch_throttle_enable": (_SWITCH, "Limit the rate of batches."),
    "batch_throttle_qps": (_RATE, "Batches a second."),
    "batch_throttle_burst": (_COUNT, "Batches at once."),
    "truncate_enabled": (_SWITCH, "Limit the size of events and batches."),
    "truncate_max_event_size": (_COUNT, "Bytes. A larger event loses its bodies."),
    "truncate_max_batch_size": (_COUNT, "Bytes. A larger batch is split."),
    "version": (_choice("V", API_VERSION), "The events' API version."),
}
_DEFAULTS = {"log": LogSettings(), "webhook": WebhookSettings()}


def _flag(backend: str, field: str) -> str:
    return f"--audit-{backend}-{field.replace('_', '-')}"


def _fields(backend: str) -> Iterator[tuple[str, _Kind, str]]:
    return ((field, *row) for field, row in _FLAGS.items() if hasattr(_DEFAULTS[backend], field))


class GoSwitches(Command):
    """As in Go, a switch is written `--name` or `--name=false`."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        switches = {_flag(b, field) for b in _DEFAULTS for field, kind, _ in _fields(b) if kind is _SWITCH}
        return super().parse_args(ctx, [f"{arg}=true" if arg in switches else arg for arg in args])


def audit_flags() -> Iterator[Option]:
    meaning = "An audit.k8s.io/v1 Policy. Without one nothing is audited."
    yield Option(["--audit-policy-file"], default="", metavar="FILE", help=meaning, show_default=False)
    for backend, defaults in _DEFAULTS.items():
        for field, kind, meaning in _fields(backend):
            default = kind.show(getattr(defaults, field))
            flag = _flag(backend, field)
            yield Option(
                [flag], default=default, metavar=kind.metavar, help=meaning, show_default=bool(default)
            )


def audit_settings(given: Mapping[str, str]) -> AuditSettings | None:
    to_log = _backend("log", LogSettings, given)
    to_webhook = _backend("webhook", WebhookSettings, given)
    policy_file = given["audit_policy_file"]
    destination = to_log.path or to_webhook.config_file
    if destination and not policy_file:
        log.warning("nothing is audited without --audit-policy-file")
    elif policy_file and not destination:
        log.warning("nothing is audited without --audit-log-path or --audit-webhook-config-file")
    return (
        AuditSettings(policy_file=Path(policy_file), log=to_log, webhook=to_webhook) if policy_file else None
    )


def _backend(backend: str, build: type[Backend], given: Mapping[str, str]) -> Backend:
    values = {}
    for field, kind, _ in _fields(backend):
        text = given[f"audit_{backend}_{field}"]
        try:
            values[field] = kind.parse(text)
        except (KeyError, ValueError):
            raise BadInput(f'{_flag(backend, field)} must be {kind.wanted}, not "{text}"') from None
    settings = build(**values)
    for field, why in _needed(settings):
        if not values[field]:
            raise BadInput(f"{_flag(backend, field)} must be more than 0 {why}")
    if settings.truncate_max_batch_size < settings.truncate_max_event_size:
        batch, event = (_flag(backend, f"truncate_max_{what}_size") for what in ("batch", "event"))
        raise BadInput(f"{batch} must be at least {event}")
    return settings


def _needed(settings: BackendSettings) -> Iterator[tuple[str, str]]:
    yield "truncate_max_event_size", "for any event to fit"
    if settings.mode == "batch":
        yield from ((field, "in batch mode") for field in ("batch_buffer_size", "batch_max_size"))
        if settings.batch_throttle_enable:
            yield from ((f"batch_throttle_{what}", "while the throttle is on") for what in ("qps", "burst"))
