"""The observer that turns requests into audit events."""

from typing import Self

from kubejam_apiserver.audit.settings import AuditSettings
from kubejam_apiserver.filters.chain import Handler
from kubejam_apiserver.filters.request import Request
from kubejam_wire.clock import Clock


class Auditor:
    def __init__(self, settings: AuditSettings, clock: Clock | None = None) -> None:
        self.settings = settings

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def __call__(self, proceed: Handler, request: Request) -> None:
        await proceed(request)
