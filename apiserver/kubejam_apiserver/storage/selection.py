"""Which objects a list or a watch is about."""

import sys

from kubejam_apiserver import selectors
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.selectors import Requirements, all_hold
from kubejam_apiserver.storage.record import Record

IndexKey = tuple[str, ...]


class Selection:
    """Name and namespace are matched without decoding, and the narrowest equality is the index."""

    __slots__ = ("_fields", "_indexed", "_labels", "_rules", "index", "name", "namespace", "plain")

    def __init__(
        self, rules: Kind, namespace: str = "", labels: Requirements = (), fields: Requirements = ()
    ) -> None:
        self._rules = rules
        self._labels = labels
        self.namespace = namespace = sys.intern(namespace)
        self.name = ""
        self.index: IndexKey = ("namespace", namespace) if namespace else ()
        self._indexed: str | None = None
        rest = []
        for requirement in fields:
            equals = requirement.values[0] if requirement.operator == "In" else None
            if equals and requirement.key == "metadata.name" and not self.name:
                self.name = equals
                continue
            if equals is not None and requirement.key == rules.indexed_field and self._indexed is None:
                self._indexed = equals
                self.index = ("field", equals)
                continue
            rest.append(requirement)
        self._fields = tuple(rest)
        self.plain = not (labels or rest) and self._indexed is None
        """Whether it matches every object under its index key."""
        if self.name:
            self.index = ("name", namespace, self.name)

    @property
    def narrow(self) -> bool:
        """Whether the index finds its objects more cheaply than a range of keys would."""
        return self.index[:1] in (("name",), ("field",))

    @property
    def takes_whole_range(self) -> bool:
        return self.plain and not self.name

    def matches(self, record: Record) -> bool:
        if self.namespace and record.namespace != self.namespace:
            return False
        if self.name and record.name != self.name:
            return False
        if (
            self._indexed is not None
            and record.indexed_value(self._rules.indexed_field or "") != self._indexed
        ):
            return False
        if not self._labels and not self._fields:
            return True
        labels, fields = record.attributes(self._rules)
        return all_hold(self._labels, labels) and all_hold(self._fields, fields)


def group_keys(record: Record, rules: Kind) -> list[IndexKey]:
    """Return the index keys of the groups that a record is in: its namespace, and its indexed field."""
    keys: list[IndexKey] = [("namespace", record.namespace)] if record.namespace else []
    if rules.indexed_field:
        keys.append(("field", record.indexed_value(rules.indexed_field)))
    return keys


def fixed_keys(record: Record) -> list[IndexKey]:
    """Return the other index keys of the selections that could match a record."""
    keys: list[IndexKey] = [(), ("name", "", record.name)]
    if record.namespace:
        keys.append(("name", record.namespace, record.name))
    return keys


def parse_selection(rules: Kind, namespace: str, labels: str, fields: str, name: str = "") -> Selection:
    """Return the selection that a label selector and a field selector describe, or raise 400."""
    by_field = selectors.parse_fields(fields, ("metadata.name", "metadata.namespace", *rules.fields))
    if name:
        by_field = (selectors.Requirement("metadata.name", "In", (name,)), *by_field)
    return Selection(rules, namespace, selectors.parse_labels(labels) if labels else (), by_field)
