"""Evaluates the JSONPath that printer columns use: `.a.b`, `[0]`, `[*]` and `[?(@.k=="v")]`."""

import re
from typing import Any

from kubejam_apiserver.resources.kinds.base import field_text

_STEP = re.compile(
    r"""\.(?P<key>(?:\\.|[^.\[\\])+)
      | \.?\[(?:
            ['"](?P<quoted>[^'"]*)['"]
          | (?P<index>-?[0-9]{1,9})(?P<onward>:)?
          | (?P<all>\*|:)
          | \?\(\s*@(?P<field>[^\s=!)]*)\s*
            (?:(?P<operator>==|!=)\s*['"]?(?P<value>[^'")]*)['"]?\s*)?\)
        )\]""",
    re.VERBOSE,
)


class JsonPath:
    """A path that cannot be parsed finds nothing."""

    def __init__(self, text: str) -> None:
        steps = list(_STEP.finditer(text))
        whole = sum(len(step[0]) for step in steps) == len(text)
        self._steps = steps if whole else None
        names = [_key(step) for step in steps]
        self.keys = [name for name in names if name] if whole and all(names) else None
        """The names of the path's fields, or None if the path has any other kind of step."""

    def first(self, value: Any) -> Any:
        if self._steps is None:
            return None
        found = [value]
        for step in self._steps:
            found = [child for parent in found for child in _children(parent, step)]
        return found[0] if found else None


def _key(step: re.Match[str]) -> str | None:
    return step["quoted"] or (step["key"] and step["key"].replace("\\", ""))


def _children(value: Any, step: re.Match[str]) -> list[Any]:
    if key := _key(step):
        return [value[key]] if isinstance(value, dict) and key in value else []
    if not isinstance(value, list):
        return list(value.values()) if step["all"] and isinstance(value, dict) else []
    if step["index"]:
        return value[int(step["index"]) :][: None if step["onward"] else 1]
    return value if step["all"] else [item for item in value if _passes(item, step)]


def _passes(item: Any, step: re.Match[str]) -> bool:
    found = JsonPath(step["field"] or "").first(item)
    if found is None or not step["operator"]:
        return found is not None
    return (field_text(found) == step["value"].strip()) == (step["operator"] == "==")
