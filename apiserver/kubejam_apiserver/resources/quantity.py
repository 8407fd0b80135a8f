"""Quantities are defined in `kubejam_apiserver.quantity`."""

from kubejam_apiserver.quantity import canonical_quantity, parse_quantity

__all__ = ["canonical_quantity", "parse_quantity"]
