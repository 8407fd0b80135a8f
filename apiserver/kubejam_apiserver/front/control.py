"""The control routes under /kubejam/v1/. Faults, the journal and the audit log ignore these requests."""

import re
from typing import Any
from urllib.parse import parse_qs

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.front.backend import Emulation
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.faults.engine import Faults
from kubejam_apiserver.front.faults.rule import RuleStatus
from kubejam_apiserver.front.journal.journal import Journal
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.users import MASTERS
from kubejam_base.errors import BadInput

_PREFIX = "/kubejam/v1/"
_FORMAT = 1


class ControlRoutes:
    def __init__(self, journal: Journal, faults: Faults, emulation: Emulation | None) -> None:
        self._journal = journal
        self._faults = faults
        self._emulation = emulation
        self._routes: dict[str, dict[str, Handler]] = {
            "clock": {"get": self._clock},
            "connections": {"get": self._connections},
            "faults": {"get": self._list_faults, "create": self._add_faults, "delete": self._clear_faults},
            "faults/ID": {"get": self._get_fault, "delete": self._remove_fault},
            "journal": {"get": self._read_journal, "delete": self._clear_journal},
            "rbac": {"get": self._rbac},
        }

    async def __call__(self, request: Request) -> None:
        verbs = self._routes.get(re.sub(r"/.*", "/ID", request.path.removeprefix(_PREFIX)))
        if verbs is None:
            known = ", ".join(_PREFIX + name for name in self._routes)
            raise status.StatusError(404, "NotFound", f"there is no such control route; choose from: {known}")
        if request.verb not in verbs:
            raise status.method_not_allowed()
        if request.verb != "get":
            _require_administrator(request)
        try:
            await verbs[request.verb](request)
        except BadInput as error:
            raise status.bad_request(str(error)) from None

    async def _clock(self, request: Request) -> None:
        """Only `emulated` lets a command change the cluster without asking first."""
        emulation = self._emulation
        request.reply_json({"speed": emulation.speed if emulation else 1, "emulated": emulation is not None})

    async def _connections(self, request: Request) -> None:
        streams = "streams" not in request.query or request.flag("streams")
        _reply_items(request, self._journal.connections(streams=streams))

    async def _list_faults(self, request: Request) -> None:
        _reply_items(request, self._faults.rules())

    async def _add_faults(self, request: Request) -> None:
        given = _read_rules(await request.body())

        def announce(added: list[RuleStatus]) -> None:
            request.reply_json(
                {"format": _FORMAT, "items": added} if isinstance(given, list) else added[0], 201
            )

        await self._faults.add_all(given if isinstance(given, list) else [given], announce)

    async def _clear_faults(self, request: Request) -> None:
        _reply_items(request, self._faults.clear())

    async def _get_fault(self, request: Request) -> None:
        request.reply_json(self._faults.get(self._rule_id(request)))

    async def _remove_fault(self, request: Request) -> None:
        request.reply_json(self._faults.remove(self._rule_id(request)))

    def _rule_id(self, request: Request) -> int:
        text = request.path.removeprefix(f"{_PREFIX}faults/")
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) not in self._faults:
            raise status.StatusError(404, "NotFound", f'there is no fault rule "{text}"')
        return int(text)

    async def _read_journal(self, request: Request) -> None:
        filters: dict[str, Any] = {}
        for key, values in parse_qs(request.exchange.target.partition("?")[2], True).items():
            if key == "query":
                raise BadInput("name the query's parameter, as in query.resourceVersion=0")
            if key.startswith("query."):
                filters.setdefault("query", {})[key.removeprefix("query.")] = values
            elif key != "timeout":  # Clients add `timeout` to any request.
                filters[key] = values if len(values) > 1 else values[0]
        _reply_items(request, self._journal.entries(**filters), dropped=self._journal.dropped)

    async def _rbac(self, request: Request) -> None:
        if self._emulation is None:
            raise BadInput("only an emulated cluster keeps a record of each ServiceAccount's requests")
        report = self._emulation.rbac_report(request.query.get("serviceAccount", ""))
        request.reply_json({"format": _FORMAT, **msgspec.structs.asdict(report)})

    async def _clear_journal(self, request: Request) -> None:
        self._journal.clear()
        request.reply_json(status.success())


def _require_administrator(request: Request) -> None:
    for user in (request.caller, request.user):
        if MASTERS not in user.groups:
            problem = f'User "{user.name}" cannot change {request.path}: only the group {MASTERS} may'
            raise status.StatusError(403, "Forbidden", problem)


def _read_rules(body: bytes) -> Any:
    """Read JSON or YAML. The Content-Type is ignored, because curl and kubectl each set their own."""
    try:
        return msgspec.json.decode(body)
    except RecursionError:
        raise BadInput("the body nests too deeply") from None
    except (msgspec.DecodeError, UnicodeError):
        from kubejam_apiserver.front.faults.text import parse_rules
        from kubejam_base.documents import decode_text

        rules, is_list = parse_rules(decode_text(body, "the body"), "the body")
    values = [rule.value for rule in rules]
    return values if is_list else values[0]


def _reply_items(request: Request, items: list[Any], **more: Any) -> None:
    request.reply_json({"format": _FORMAT, "items": items, **more})
