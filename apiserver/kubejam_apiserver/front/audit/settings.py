"""The `--audit-*` flags, with the defaults of Kubernetes 1.34. Waits and rates are in emulated time."""

from pathlib import Path
from typing import Literal

import msgspec

API_VERSION = "audit.k8s.io/v1"

Mode = Literal["batch", "blocking", "blocking-strict"]


class BackendSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A field is named as its flag is, after `--audit-log-` or `--audit-webhook-`."""

    mode: Mode = "blocking"
    batch_buffer_size: int = 10_000
    batch_max_size: int = 1
    batch_max_wait: float = 0
    batch_throttle_enable: bool = False
    batch_throttle_qps: float = 0
    batch_throttle_burst: int = 0
    truncate_enabled: bool = False
    truncate_max_batch_size: int = 10 << 20
    truncate_max_event_size: int = 100 << 10
    version: str = API_VERSION


class LogSettings(BackendSettings, frozen=True, kw_only=True):
    path: str = ""
    """The path `-` is standard output. Without a path, this backend is off."""
    format: Literal["json", "legacy"] = "json"
    maxsize: int = 0
    """The size is in mebibytes, and 0 means 100."""
    maxbackup: int = 0
    maxage: int = 0
    """The age is in days."""
    compress: bool = False


class WebhookSettings(BackendSettings, frozen=True, kw_only=True):
    config_file: str = ""
    """Without a file, this backend is off."""
    initial_backoff: float = 10
    mode: Mode = "batch"
    batch_max_size: int = 400
    batch_max_wait: float = 30
    batch_throttle_enable: bool = True
    batch_throttle_qps: float = 10
    batch_throttle_burst: int = 15


class AuditSettings(msgspec.Struct, frozen=True, kw_only=True):
    policy_file: Path
    log: LogSettings = LogSettings()
    webhook: WebhookSettings = WebhookSettings()
