"""`kubejam fault`: a client of /kubejam/v1/faults."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from kubejam.cli.control import call_control_route
from kubejam.terminal import counted, printable
from kubejam_apiserver.front.faults.text import parse_rules
from kubejam_base.documents import DocumentError, decode_text, read_text
from kubejam_base.errors import BadInput
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import Object

_PATH = "/kubejam/v1/faults"
_KEYS_SHOWN = 200


def add(file: str, kubeconfig: Path | None, context: str | None) -> None:
    source = "standard input" if file == "-" else file
    text = decode_text(sys.stdin.buffer.read(), source) if file == "-" else read_text(Path(file))
    rules, _ = parse_rules(text, source)
    access = load_access(kubeconfig, context)
    try:
        added = _call(access, "POST", _PATH, [rule.value for rule in rules])["items"]
    except BadInput as error:
        numbered = re.fullmatch(r"rule (\d+): (.*)", str(error), re.DOTALL)
        index, problem = (int(numbered[1]) - 1, numbered[2]) if numbered else (0, str(error))
        raise DocumentError(source, rules[index].line, f"{problem}; no rule was added") from None
    for rule in added:
        token = f"; the token is now {rule['token']}" if "token" in rule else ""
        print(printable(f"added rule {rule['id']}: {rule['fault']}{token}"))


def list_rules(kubeconfig: Path | None, context: str | None) -> None:
    rules = _call(load_access(kubeconfig, context), "GET", _PATH)["items"]
    if not rules:
        print("no rules", file=sys.stderr)
        return
    rows = [("ID", "FAULT", "FIRED", "ACTIVE", "KEYS"), *map(_row, rules)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def clear(rule: int | None, kubeconfig: Path | None, context: str | None) -> None:
    answer = _call(load_access(kubeconfig, context), "DELETE", _PATH if rule is None else f"{_PATH}/{rule}")
    print(f"removed {counted(len(answer['items']) if rule is None else 1, 'rule')}")


def _row(rule: Object) -> tuple[str, str, str, str, str]:
    keys = json.dumps(
        {key: value for key, value in rule["rule"].items() if key != "fault"}, ensure_ascii=False
    )
    shown = keys if len(keys) <= _KEYS_SHOWN else keys[:_KEYS_SHOWN] + "..."
    return str(rule["id"]), rule["fault"], str(rule["fired"]), "yes" if rule["active"] else "no", shown


def _call(access: Access, method: str, path: str, body: Any = None) -> Object:
    return call_control_route(access, method, path, body=body, lacks="takes no fault rules")
