"""Finds the objects that a selector matches, and the selectors that match an object, without a scan.

An object is indexed under its namespace and under each of its labels. A selector is indexed under
one label that it requires, or under its namespace if it requires none.
"""

from collections.abc import Hashable

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.informer import Index, Informer, S
from kubejam_apiserver.controllers.summaries import Key, Meta, Part, Summary
from kubejam_apiserver.selectors import Requirements
from kubejam_wire.kube.objects import Object


class _SelectorSpec(Part, frozen=True):
    selector: Object | None = None


class Selecting(Summary, frozen=True):
    """The summary of an object that has a `spec.selector`."""

    spec: _SelectorSpec = _SelectorSpec()

    @property
    def requirements(self) -> Requirements:
        selector = self.spec.selector or {}
        if any(isinstance(value, str) for value in selector.values()):
            selector = {"matchLabels": selector}  # Services and ReplicationControllers have a plain map.
        return selectors.from_label_selector(selector)

    def selects(self, meta: Meta) -> bool:
        return self.spec.selector is not None and selectors.all_hold(self.requirements, meta.labels)


def by_label(summary: Summary) -> list[Hashable]:
    return _label_terms(summary.metadata)


def selected(index: Index[S], selecting: Selecting) -> list[S]:
    """Return the objects that a selector matches, from an index that uses `by_label`."""
    if selecting.spec.selector is None:
        return []
    requirements = selecting.requirements
    candidates = min((index[term] for term in _required_terms(selecting)), key=len)
    return [each for each in candidates.values() if selectors.all_hold(requirements, each.metadata.labels)]


def selecting(informer: Informer[Selecting], meta: Meta) -> list[Key]:
    """Return the keys of the objects whose selector matches this object."""
    index = informer.index(_by_selector)
    return [key for term in _label_terms(meta) for key, each in index[term].items() if each.selects(meta)]


def _label_terms(meta: Meta) -> list[Hashable]:
    return [meta.namespace, *((meta.namespace, *label) for label in meta.labels.items())]


def _required_terms(selecting: Selecting) -> list[Hashable]:
    namespace = selecting.metadata.namespace
    equalities = (r for r in selecting.requirements if r.operator == "In" and len(r.values) == 1)
    return [(namespace, r.key, r.values[0]) for r in equalities] or [namespace]


def _by_selector(selecting: Selecting) -> list[Hashable]:
    return [] if selecting.spec.selector is None else _required_terms(selecting)[-1:]
