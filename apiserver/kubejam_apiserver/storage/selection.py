"""Which objects a list or a watch is about."""

from collections.abc import Iterator

from kubejam_apiserver import selectors
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.selectors import Requirements, all_hold
from kubejam_apiserver.storage.record import Record

IndexKey = tuple[str, ...]


class Selection:
    """Name and namespace are matched without decoding, and the narrowest equality is the index."""

    __slots__ = ("_fields", "_labels", "_rules", "index", "name", "namespace", "plain")

    def __init__(
        self, rules: Kind, namespace: str = "", labels: Requirements = (), fields: Requirements = ()
    ) -> None:
        self._rules = rules
        self._labels = labels
        self.namespace = namespace
        self.name = ""
        self.index: IndexKey = ("namespace", namespace) if namespace else ()
        rest = []
        for requirement in fields:
            equals = requirement.values[0] if requirement.operator == "In" else None
            if equals and requirement.key == "metadata.name" and not self.name:
                self.name = equals
                continue
            if equals is not None and requirement.key == rules.indexed_field:
                self.index = ("field", equals)
            rest.append(requirement)
        self._fields = tuple(rest)
        self.plain = not (labels or rest)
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
        if self.plain:
            return True
        labels, fields = record.attributes(self._rules)
        return all_hold(self._labels, labels) and all_hold(self._fields, fields)


def index_keys(record: Record, rules: Kind) -> Iterator[IndexKey]:
    """Return the index keys of all the selections that could match a record."""
    yield ()
    yield ("name", "", record.name)
    if record.namespace:
        yield ("namespace", record.namespace)
        yield ("name", record.namespace, record.name)
    if rules.indexed_field:
        yield ("field", record.attributes(rules).fields[rules.indexed_field])


def parse_selection(rules: Kind, namespace: str, labels: str, fields: str, name: str = "") -> Selection:
    """Return the selection that a label selector and a field selector describe, or raise 400."""
    by_field = selectors.parse_fields(fields, ("metadata.name", "metadata.namespace", *rules.fields))
    if name:
        by_field = (selectors.Requirement("metadata.name", "In", (name,)), *by_field)
    return Selection(rules, namespace, selectors.parse_labels(labels), by_field)
