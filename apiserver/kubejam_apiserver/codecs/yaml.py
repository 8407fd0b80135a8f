"""Writes a JSON value as YAML that every parser reads back with the same types."""

import re
from typing import Any

import yaml

# PyYAML would leave these bare, but Go and YAML 1.2 read them as booleans and numbers.
_READ_OTHERWISE = re.compile(r"[yYnN]|[-+]?\.?[0-9][0-9a-fA-FoOxX_.+-]*")


class _Dumper(yaml.CSafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else '"' if _READ_OTHERWISE.fullmatch(text) else ""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(value: Any) -> bytes:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, encoding="utf-8")
