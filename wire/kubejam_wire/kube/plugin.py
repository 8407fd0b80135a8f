"""Credentials from an exec plugin, renewed before they expire and when the server refuses them.

A renewal runs on a thread. A slow plugin therefore delays no request while the old credential is
valid, and the credentials can be used by one event loop after another.
"""

import asyncio
import logging
import math
import os
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube.access import Credential, Credentials, bearer

log = logging.getLogger(__name__)

_TIMEOUT_AT_START = 600.0  # Someone may be logging in through a browser.
_TIMEOUT = 60.0
_EARLIEST_RENEWAL = 60.0
_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 8.0


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    status: _Status


@dataclass(frozen=True, slots=True)
class Command:
    words: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    api_version: str
    interactive: bool
    cluster: dict[str, Any] | None
    """The facts about the cluster that `provideClusterInfo` passes to the plugin."""
    install_hint: str

    def failure(self, problem: str) -> CannotRun:
        return CannotRun(f"the exec plugin {self.words[0]} {problem}")

    def run(self, timeout: float) -> _Status:
        """Run the plugin. Its standard error goes to the user, and its output is never shown."""
        spec = {"interactive": self.interactive} | ({"cluster": self.cluster} if self.cluster else {})
        info = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec})
        try:
            result = subprocess.run(
                self.words,
                env={**os.environ, **self.environment, "KUBERNETES_EXEC_INFO": info.decode()},
                stdin=None if self.interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=timeout,
                check=False,
            )
        except FileNotFoundError:
            raise self.failure(f"was not found. {self.install_hint}".strip(". ")) from None
        except (OSError, ValueError) as error:
            raise self.failure(f"cannot be run: {getattr(error, 'strerror', error)}") from None
        except subprocess.TimeoutExpired:
            raise self.failure(f"gave no answer in {timeout:g} s") from None
        if result.returncode:
            raise self.failure(f"failed with status {result.returncode}")
        try:
            answer = msgspec.json.decode(result.stdout, type=_ExecCredential)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise self.failure(f"printed no ExecCredential: {error}") from None
        if (answer.kind, answer.api_version) != ("ExecCredential", self.api_version):
            found = f"{answer.kind} of {answer.api_version}"
            raise self.failure(f"printed {found}, but the kubeconfig asks for {self.api_version}")
        return answer.status


class Plugin(Credentials):
    def __init__(self, command: Command, tls_with: Callable[[str], ssl.SSLContext]) -> None:
        """Run the plugin once. `tls_with` makes a TLS context for a client certificate, or for none."""
        super().__init__()
        self._command = command
        self._tls_with = tls_with
        self._tls = tls_with("")
        self._renewal: Future[None] | None = None
        self._pause = 0.0
        self._ran_at = 0.0
        self._obtain(_TIMEOUT_AT_START)

    def tls(self) -> ssl.SSLContext:
        """Return the TLS context, which is a new object whenever the client certificate has changed."""
        return self._tls

    def current(self) -> Credential:
        if time.time() >= self._renew_at:
            self._start_renewal()
        return self._held

    async def ready(self) -> Credential:
        if time.time() >= self._expires:
            await asyncio.wrap_future(self._start_renewal())
        return self.current()

    def rejected(self) -> None:
        self._expires = 0.0
        self._start_renewal()

    def _start_renewal(self) -> Future[None]:
        if self._renewal is None or self._renewal.done():
            self._renewal = Future()
            self._renewal.set_running_or_notify_cancel()  # One waiter cannot cancel it for the rest.
            threading.Thread(target=self._renew, args=(self._renewal,), daemon=True).start()
        return self._renewal

    def _renew(self, renewal: Future[None]) -> None:
        time.sleep(max(0.0, self._ran_at + self._pause - time.monotonic()))
        try:
            self._obtain(_TIMEOUT)
            self._pause = _SHORTEST_PAUSE
        except CannotRun as error:
            log.warning("%s; keeping the credentials that it gave before", error)
            self._pause = min(max(2 * self._pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            self._ran_at = time.monotonic()
            self._renew_at = 0.0
            self._expires = math.inf
        finally:
            renewal.set_result(None)

    def _obtain(self, timeout: float) -> None:
        status = self._command.run(timeout)
        pair = (status.client_certificate_data or "", status.client_key_data or "")
        if not (status.token or any(pair)):
            raise self._command.failure("gave neither a token nor a client certificate")
        try:
            fresh = Credential(bearer(status.token) if status.token else (), "\n".join(pair).strip())
            if fresh.identity != self._held.identity:
                self._tls = self._tls_with(fresh.identity)
        except (BadInput, OSError) as error:
            raise self._command.failure(f"gave credentials that cannot be used: {error}") from None
        now = time.time()
        expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
        self._held = fresh
        self._ran_at = time.monotonic()
        self._renew_at = expires - min((expires - now) / 5, _EARLIEST_RENEWAL)
        # If the plugin gives a credential that has expired already, requests use it without waiting.
        self._expires = expires if expires > now else math.inf
